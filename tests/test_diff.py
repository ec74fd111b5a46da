"""treadle diff: two runs side by side, and the check for a CI job."""

import functools
import json
from pathlib import Path

import pytest
from export_support import contended
from pooled_services import serve, slow_line
from scripted import scripted_trace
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


def service(name, *, queueing=0, gil_wait=0, reading=1, kind="pool", flags="", line=9):
    """Three workers serve a request every 100 ms; two of them may queue behind the first."""
    lines = [
        f"resource gil flags={flags}",
        f"resource slots {kind} name=slots",
        "resource db socket",
        "resource work queue",
        "0 - interval gil 5000",
    ]
    for start in range(0, 2000, 100):
        lines += [f"{start}..{start + reading} w-0 waits db app.py:{line}:query:db.recv()"]
        lines += [f"{start + 90}..{start + 100} w-{n} waits work app.py:2" for n in range(3)]
        lines += [f"{start} w-{n} run - {n}" for n in range(3)]
        if queueing:
            lines += [f"{start + queueing} w-0 wake slots app.py:20"]
            lines += [f"{start}..{start + queueing} w-{n} waits slots app.py:7 w-0" for n in (1, 2)]
        if gil_wait:
            lines += [f"{start + 80 - gil_wait}..{start + 80} w-1 waits gil app.py:8"]
        if not flags:
            lines += [f"{start + 80}..{start + 81} w-{n} holds gil" for n in [1]]
    return scripted_trace(lines, name=name)


def failed_measures(before, after):
    done = treadle("diff", "--json", "--fail-on-regression", before, after, status=None)
    check = json.loads(done.stdout)["check"]
    assert done.returncode == 3 * check["regressed"]
    return [measure["measure"] for measure in check["measures"] if measure["regressed"]]


@pytest.mark.sanitize
def test_an_exhausted_pool_fails_and_is_laid_at_the_culprits_line():
    roomy, tight = service("roomy", reading=40), service("tight", reading=40, queueing=40)
    assert failed_measures(roomy, tight) == ["held_up_rate", "recurring_lock_wait_ns"]
    assert failed_measures(tight, roomy) == failed_measures(tight, tight) == []
    result = diff(roomy, tight)
    assert (result["after"]["lock_ns"], result["after"]["signal_ns"]) == (1600 * 10**6, 0)
    assert result["before"]["io_ns"] == result["after"]["io_ns"] == 800 * 10**6
    [culprit] = result["culprits"]
    assert (culprit["before"], culprit["after"]["line"]) == (None, 9)
    assert "app.py:9 query" in treadle("diff", roomy, tight).stdout


def test_a_culprits_line_is_followed():
    traces = (service(str(line), reading=40, queueing=40, line=line) for line in (9, 14))
    [culprit] = diff(*traces)["culprits"]
    assert (culprit["before"]["line"], culprit["after"]["line"]) == (9, 14)


def test_more_input_and_waiting_that_only_moves_pass():
    assert failed_measures(service("little", reading=1), service("much", reading=70)) == []
    queued = service("queued", reading=40, queueing=40)
    assert failed_measures(queued, service("freed", reading=40, gil_wait=10)) == []
    assert failed_measures(service("calm"), service("busy", gil_wait=10)) == ["wait_rate"]


@pytest.mark.sanitize
def test_without_a_gil_every_thread_counts_and_nothing_speaks_of_one():
    off = {"flags": "gil_free_threaded,gil_off", "kind": "object_lock"}
    private, shared = service("private", **off), service("shared", queueing=45, **off)
    assert "held_up_rate" in failed_measures(private, shared)
    assert diff(private, shared)["after"]["threads"] == 3
    text = treadle("diff", "--fail-on-regression", private, shared, status=3).stdout
    assert "w-* (3)" in text and "GIL" not in text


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


def test_a_real_service_fails_on_an_exhausted_pool():
    for name, pool in ("roomy", 8), ("tight", 1):
        serve("flask", pool=pool, clients=8, seconds=1)
        Path("service.treadle").rename(name)
    result = diff("--fail-on-regression", "roomy", "tight", status=3)
    assert result["culprits"][0]["after"]["line"] == slow_line("flask")
