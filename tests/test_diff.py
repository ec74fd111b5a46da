"""treadle diff: two runs side by side, and the check for a CI job."""

import functools
import json
from pathlib import Path

import pytest
from export_support import contended
from support import PYTHON, SCRATCH, report, treadle

PROGRAM = """\
import threading, time
END = time.monotonic() + {seconds}
{padding}
def crunch():
    while time.monotonic() < END: {work}
def handle():
    while time.monotonic() < END: time.sleep(0.002)
threads = [threading.Thread(target=crunch, name="crunch-{number}")]
threads += [threading.Thread(target=handle, name="handler") for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""


@functools.cache
def run(work, seconds=0.5, moved=0):
    """Each run has a folder of its own, as two checkouts would."""
    folder = Path(SCRATCH.name) / f"diff-{abs(hash((work, seconds, moved)))}"
    folder.mkdir()
    text = PROGRAM.format(work=work, seconds=seconds, padding="\n" * moved, number=moved)
    (folder / "app.py").write_text(text)
    treadle("record", "-o", folder / "t", "--", *PYTHON, folder / "app.py")
    return folder / "t"


def diff(*words, status=0):
    return json.loads(treadle("diff", "--json", *words, status=status).stdout)


def calm():
    return run("time.sleep(0.01)")


def busy(**changes):
    return run("pass", **changes)


@pytest.mark.sanitize
def test_figures_are_the_reports_and_rates_allow_for_length():
    result = diff(busy(), busy(seconds=1.2, moved=7))
    for side, trace in ("before", busy()), ("after", busy(seconds=1.2, moved=7)):
        whole = report(trace)
        assert result[side]["wait_ns"] == whole["gils"][0]["wait_ns"]
        rate = whole["gils"][0]["wait_ns"] / whole["duration_ns"]
        assert result[side]["wait_rate"] == pytest.approx(rate)
        sites = [pair[side] for pair in result["blame"] if pair[side]]
        assert sum(site["wait_ns"] for site in sites) + whole["handover_ns"] == pytest.approx(
            result[side]["wait_ns"]
        )
    assert {pool["name"] for pool in result["threads"]} == {"MainThread", "handler", "crunch-*"}


@pytest.mark.parametrize(
    "after, line",
    [
        (lambda: busy(seconds=1.2, moved=7), 12),
        (lambda: run("END"), 5),
        (lambda: run("END", moved=3), 8),
    ],
    ids=["moved", "edited", "both"],
)
def test_a_line_is_followed(after, line):
    pairs = [pair for pair in diff(busy(), after())["blame"] if pair["before"]]
    worst = max(pairs, key=lambda pair: pair["before"]["wait_ns"])
    assert (worst["before"]["line"], worst["after"]["line"]) == (5, line)


@pytest.mark.sanitize
def test_a_regression_fails_only_when_asked_and_only_in_one_direction():
    assert "check" not in diff(calm(), busy())
    worse = busy(seconds=1.2, moved=7)
    assert diff("--fail-on-regression", calm(), worse, status=3)["check"]["regressed"]
    assert not diff("--fail-on-regression", worse, calm())["check"]["regressed"]
    text = treadle("diff", "--fail-on-regression", calm(), worse, status=3).stdout
    assert "Regression" in text and "app.py:12" in text


def test_a_longer_run_of_the_same_program_passes():
    treadle("diff", "--fail-on-regression", busy(), busy(seconds=1.2, moved=7))
    treadle("diff", "--tolerance", "0%", busy(), busy())


@pytest.mark.sanitize
def test_findings_are_paired_by_kind():
    findings = {pair["kind"]: pair for pair in diff(busy(), calm())["findings"]}
    assert findings["convoy"]["before"]["text"] and findings["convoy"]["after"] is None


def test_only_the_named_threads_count():
    result = diff("--thread", "hand*", calm(), busy())
    assert [pool["name"] for pool in result["threads"]] == ["handler"]
    assert "no thread" in treadle("diff", "--thread", "typo", calm(), busy(), status=1).stderr


def test_a_trace_that_shows_too_little_does_not_pass():
    Path("cut").write_bytes(busy().read_bytes()[:-8])
    treadle("record", "-o", "empty", "--", "true")
    for name, complaint in ("cut", "missing"), ("empty", "nothing to judge"):
        assert complaint in treadle("diff", "--fail-on-regression", calm(), name, status=1).stderr
    assert not diff(calm(), "cut")["after"]["complete"]


@pytest.mark.sanitize
def test_logs_are_compared_in_ticks_and_never_with_times():
    Path("logs").write_text("take gil: 1 0\nbusy gil: 2 5 5000\ntake gil: 2 10\ndrop gil: 2 20\n")
    after = diff("logs", "logs")["after"]
    assert (after["wait_ticks"], after["wait_rate"]) == (5, 0.25)
    assert " ns" not in treadle("diff", "logs", "logs").stdout
    assert "no times" in treadle("diff", "logs", calm(), status=1).stderr


@pytest.mark.sanitize
def test_hostile_names_stay_text():
    text = treadle("diff", contended(), calm()).stdout
    assert "</text>" in text and "\x1b" not in text and "\u202e" not in text


@pytest.mark.parametrize("words", [["one"], ["--tolerance", "0.2", "a", "b"]])
def test_mistakes_are_usage_errors(words):
    assert "--help" in treadle("diff", *words, status=2).stderr
