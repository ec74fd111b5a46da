"""The report: its figures, its windows, and its manners on a terminal."""

import os
import pty
import re
import subprocess

import pytest
from support import BUILD, ON_A_TERMINAL, PYTHON, TREADLE, record, report, script, treadle

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Two million events by 30 threads, with a 40 ms hold in step_63."""
    path = tmp_path_factory.mktemp("report") / "crowded.treadle"
    subprocess.run([BUILD / "bench/synthesize", "2e6", "30", path], check=True)
    return path


def total(result, field):
    return sum(thread[field] for thread in result["threads"])


def on_terminal(*words, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen([TREADLE, *words], stdout=theirs, env=environment):
        os.close(theirs)
        return subprocess.run(["cat"], stdin=ours, capture_output=True).stdout


def test_the_figures_agree_with_each_other(crowded):
    result = report(crowded)
    (gil,) = result["gils"]
    for field in "takes", "held_ns", "wait_ns", "waits":
        assert total(result, field) == gil[field] > 0
    assert (
        sum(site["wait_ns"] for site in result["blame"]) + result["handover_ns"] == gil["wait_ns"]
    )
    for thread in result["threads"]:
        parts = thread["held_ns"] + thread["wait_ns"] + thread["released_ns"]
        assert parts == thread["duration_ns"]
    assert gil["hold_p50_ns"] == pytest.approx(5200, rel=0.05)
    assert result["stalls"][0]["culprit"]["function"] == "step_63"
    assert result["stalls"][0]["wait_ns"] == gil["max_wait_ns"]


def test_windows_add_up_to_the_whole(crowded):
    whole = report(crowded)
    # One cut falls inside the longest stall.
    stall = whole["stalls"][0]["start_ns"] + 20_000_001
    cuts = sorted([0, stall, whole["duration_ns"] // 2 + 1, whole["duration_ns"]])
    parts = [report(crowded, "--from", f"{a}ns", "--to", f"{b}ns") for a, b in zip(cuts, cuts[1:])]
    for field in "held_ns", "wait_ns":
        assert sum(total(part, field) for part in parts) == total(whole, field)
    for part in parts:
        assert part["complete"]
        assert sum(s["wait_ns"] for s in part["blame"]) + part["handover_ns"] == part["wait_ns"]
    assert parts[cuts.index(stall) - 1]["stalls"][0]["culprit"]["function"] == "step_63"
    assert "outside the trace" in treadle("report", "--from", "1h", crowded, status=2).stderr


def test_a_pattern_counts_only_those_threads_waits(crowded):
    whole, some = report(crowded), report(crowded, "--thread", "worker-1?")
    chosen = [each for each in whole["threads"] if each["name"][:-1] == "worker-1"]
    assert [each["name"] for each in some["threads"]] == [each["name"] for each in chosen]
    blamed = sum(site["wait_ns"] for site in some["blame"]) + some["handover_ns"]
    assert blamed == sum(each["wait_ns"] for each in chosen)
    assert "no thread" in treadle("report", "--thread", "nobody", crowded, status=1).stderr


def test_colour_is_for_terminals_that_want_it(crowded):
    assert b"\x1b[" in on_terminal("report", crowded)
    assert b"\x1b" not in on_terminal("report", crowded, NO_COLOR="1")
    assert "\x1b" not in treadle("report", crowded).stdout


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_hostile_names_stay_text_within_80_columns(locale):
    program = script(
        """
        import threading, time
        def spin():
            end = time.monotonic() + 0.2
            while time.monotonic() < end: pass  # \x1b[31m and a very long tail """
        + "word " * 40
        + """
        for name in "\\x1b]0;title\\x07\\nline", "w" * 200, "\\udcff\\u202e":
            threading.Thread(target=spin, name=name).start()
        """,
        "n" * 100 + "\x1b[2J.py",
    )
    result = record(*PYTHON, program)
    environment = {**os.environ, "LC_ALL": locale}
    words = "report", "--stacks", "--all", "out.treadle"
    text = treadle(*words, env={**environment, "NO_COLOR": "1"}, wrapper=ON_A_TERMINAL).stdout
    assert "\\x1b]0;" in text and "Timeline" in text
    for line in text.splitlines():
        assert line.isprintable() and len(line) <= 80, line
    piped = treadle(*words, env=environment).stdout
    assert all(line.isprintable() for line in (piped + result["stderr"]).splitlines())
    assert "w" * 200 in piped and "n" * 100 in piped
    assert "\x1b]0;title\x07\nline" in [thread["name"] for thread in result["threads"]]


@pytest.mark.sanitize
def test_a_long_default_name_keeps_its_number():
    program = script("""
        import threading
        for number in 1231, 1232:
            name = f"Thread-{number} (process_request_thread)"
            threading.Thread(target=sum, args=[range(10**6)], name=name).start()
    """)
    record(*PYTHON, program)
    text = treadle("report", "out.treadle").stdout
    picture = treadle("export", "--format", "svg", "-o", "-", "out.treadle").stdout
    rows = re.findall(r"^  (Thread\S*)", text[text.index("Timeline") :], re.M)
    assert set(rows) == {"Thread-1231", "Thread-1232"}
    assert '">Thread-1231<' in picture
