"""Memory stays in bounds however many threads and stacks come and go."""

import json

from scripted import scripted_trace
from support import report, treadle

BRIEF = 10_500


def brief_threads():
    """Each lives 3 ms, in which it waits 1 ms for the GIL. A new one starts every 2 ms."""
    yield "0 main thread_start"
    for number in range(BRIEF):
        at, name = 2 * number, f"Thread-{number}"
        yield f"{at} {name} thread_start\n{at}..{at + 1} {name} waits gil app.py:3"
        yield f"{at + 1}..{at + 2} {name} holds gil\n{at + 3} {name} thread_end"


def test_very_many_brief_threads_are_folded_and_keep_their_totals():
    trace = scripted_trace(brief_threads())
    result = report(trace)
    folded = [thread for thread in result["threads"] if thread["name"] == "Thread-*"]
    assert len(folded) == len(result["threads"]) - 1 < 10
    assert sum(thread["threads"] for thread in folded) == BRIEF
    assert sum(thread["duration_ns"] for thread in folded) == BRIEF * 3_000_000
    assert sum(thread["time"]["gil_ns"] for thread in folded) == BRIEF * 1_000_000
    assert result["wait_ns"] == BRIEF * 1_000_000 and result["complete"]
    assert "10,500 Thread-*" in treadle("report", trace).stdout

    part = report(trace, "--from", "10s", "--to", "12s")["threads"]
    assert sum(thread["duration_ns"] for thread in part) == 2 * 10**9 + 3 * 10**9

    lines = treadle("export", "--format", "jsonl", "-o", "-", trace).stdout.splitlines()
    assert json.loads(lines[-1])["thread"] == f"Thread-{BRIEF - 1}"
