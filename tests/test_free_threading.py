"""Python without its GIL: stopped worlds, object locks, and a GIL that an import turns on."""

import json
import re
import shutil

import pytest
from attach_support import recording
from background import Job, line_with
from scripted import scripted_report
from support import (
    FREE_THREADED,
    PROGRAMS,
    compiled,
    eventually,
    finding,
    record,
    report,
    script,
    thread_named,
    treadle,
)
from test_dump import by_name, dump_when, started

PROGRAM = PROGRAMS / "free_threads.py"
OWN_KINDS = {"world-stopped", "gil-enabled", "lock-contention"}


@pytest.fixture(params=["3.13t", "3.14t"])
def free(request):
    if request.param not in FREE_THREADED:
        pytest.skip(f"Python {request.param} is not installed")
    return FREE_THREADED[request.param]


def kinds(result):
    """Those about CPUs depend on what else the machine is doing."""
    return {each["kind"] for each in result["findings"]} & OWN_KINDS


def recorded(how, *command):
    if how == "launched":
        return record(*command)
    with Job(*command, "on cue") as job:
        job.expect("ready")
        with recording(job.process.pid, "out.treadle"):
            job.say("go")
            job.expect("done")
    return report("out.treadle")


def pauses_at(result, comment):
    line = line_with(PROGRAM, comment)
    return [pause for pause in result["pauses"] if pause["site"]["line"] == line]


def test_threads_have_names_and_lines_and_nothing_speaks_of_the_gil(free):
    result = record(free, PROGRAM, "private", "rest")

    assert kinds(result) == set()
    assert result["running"][0]["line"] == line_with(PROGRAM, "private")
    assert thread_named(result, "worker-1")["time"]["running_ns"] > 0
    text = treadle("report", "out.treadle").stdout
    assert "worker-" in text
    assert not re.search(r"\bGIL\b", text[text.index("Where the time went") :]), text


def test_a_thread_that_ends_at_once_keeps_its_name(free):
    app = script("""
        import threading
        for number in range(20):
            threading.Thread(target=int, name=f"brief-{number}").start()
    """)
    names = {thread["name"] for thread in record(free, app)["threads"]}
    # One that has ended before its creator runs again no longer shows its id.
    assert len({name for name in names if name.startswith("brief-")}) >= 1


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_the_collector_stops_the_world(free, how):
    result = recorded(how, free, PROGRAM, "private", "collect")
    pauses = pauses_at(result, "collect")

    assert len(pauses) >= 5
    assert (pauses[0]["thread"], pauses[0]["reason"]) == ("MainThread", "collector")
    lost = sum(thread_named(result, f"worker-{n}")["time"]["world_ns"] for n in range(2))
    assert lost > 0


def test_a_fork_stops_the_world(free):
    result = record(free, PROGRAM, "private", "fork")
    assert {pause["reason"] for pause in pauses_at(result, "fork")} == {"fork"}


def test_a_long_call_is_the_last_to_stop():
    if "3.14t" not in FREE_THREADED:
        pytest.skip("Python 3.14t is not installed")

    def slow_to_stop():
        """The last thread shows itself only if the one that asked is asleep at that moment."""
        result = record(FREE_THREADED["3.14t"], PROGRAM, "long_call", "change_type")
        slow = [pause for pause in pauses_at(result, "change") if pause["stopping_ns"] > 5e6]
        line = line_with(PROGRAM, "long call")
        return [pause for pause in slow if pause["last"] and pause["last"]["line"] == line]

    longest = eventually(slow_to_stop)[0]
    assert longest["reason"] == "type-change"
    assert longest["last"]["thread"].startswith("worker-")


@pytest.mark.two_cpus
@pytest.mark.parametrize("how", ["launched", "attached"])
def test_an_objects_lock_has_its_type_name_lines_and_spinning(free, how):
    def record_both():
        """On a busy machine, the threads may only park or only spin for a while."""
        result = recorded(how, free, PROGRAM, "one_list", "rest")
        waits = [row for row in result["waits"] if row["kind"] == "object-lock" and row["owner"]]
        waits = [row for row in waits if row["owner"]["line"] == line and row["object"] != "list"]
        return any(thread["time"]["spinning_ns"] for thread in result["threads"]) and waits

    line = line_with(PROGRAM, "shared")
    wait = eventually(record_both)[0]
    assert (wait["type"], wait["object"], wait["at"]["line"]) == ("list", "shared", line)


def test_a_dump_shows_who_has_stopped_the_world(free):
    app = script("""
        import gc, threading
        heap = [[] for _ in range(300_000)]
        def work():
            while True: pass
        threading.Thread(target=work, name="worker").start()
        print("ready", flush=True)
        while True: gc.collect()
    """)
    with started(free, app) as pid:
        result = dump_when(pid, lambda seen: by_name(seen)["worker"]["owner"])
    worker = by_name(result)["worker"]
    assert (worker["state"], worker["owner"]) == ("world", "MainThread")
    assert not any(thread["holds_gil"] for thread in result["threads"])


IMPORTER = """
    import sys, threading, time, warnings
    warnings.simplefilter("ignore")
    import json
    import needs_gil  # import
    if sys.argv[1:]:
        print("ready", flush=True)
        sys.stdin.readline()
    def work():
        while time.thread_time() < 0.1: pass
    workers = [threading.Thread(target=work) for _ in range(2)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    print("done", flush=True)
"""


@pytest.fixture
def importer(free):
    (include,) = free.parent.parent.glob("include/python3*")
    shutil.copy(compiled("needs_gil", "-shared", "-fPIC", f"-I{include}"), "needs_gil.so")
    return script(IMPORTER)


def test_the_import_that_turns_the_gil_on(free, importer):
    result = record(free, importer)
    found = finding(result, "gil-enabled")

    assert "needs_gil" in found["text"]
    assert found["site"]["line"] == line_with(importer, "import")
    assert "PYTHON_GIL=0" in found["advice"]
    assert not finding(result, "saturated")
    for choice in "-Xgil=0", "-Xgil=1":
        assert not finding(record(free, choice, importer), "gil-enabled")


def test_a_gil_that_was_turned_on_before_the_attach(free, importer):
    found = finding(recorded("attached", free, importer), "gil-enabled")
    assert "before the recording" in found["text"]
    assert not finding(recorded("attached", free, "-Xgil=1", importer), "gil-enabled")


WORLD = """
    resource world world
    resource stopping barrier type=stop-the-world
    stack asks "app.py:12:tidy:{source}"
    stack work app.py:7:work
"""


def pause(start, stopping, length, collecting=1):
    """`a` asks, `b` stops at once, and `c` is the last to stop."""
    stopped, end = start + stopping, start + length
    return f"""
        {start} a wait stopping asks
        {start} - holding world {start}
        {start} b wait world work
        {stopped} c wake stopping app.py:20:slow
        {stopped} a woken stopping c
        {stopped} c wait world app.py:20:slow
        {end} a holding world {end}
        {end} a hold_stack world asks
        {end} a collecting world {collecting}
        {end} a wake world asks
        {end} a drop world
        {end} b woken world a
        {end} c woken world a
    """


def paused(*pauses, source="gc.collect()", end="2s"):
    return scripted_report(WORLD.format(source=source) + "".join(pauses) + f"end {end}")


def test_a_pause_is_pieced_together():
    result = paused(pause(100, 2, 30), pause(131, 1, 10))
    first, second = result["pauses"]

    figures = [first[key] for key in ("start_ns", "duration_ns", "stopping_ns", "wait_ns")]
    assert figures == [100e6, 30e6, 2e6, 58e6]
    assert (first["thread"], first["stopped"], first["last"]["thread"]) == ("a", 2, "c")
    assert second["duration_ns"] == 10e6
    found = finding(result, "world-stopped")
    assert found["site"]["line"] == 12
    assert "garbage collector" in found["text"]
    assert "gc.collect() less often" in found["advice"]


def test_brief_pauses_count_only_when_they_add_up():
    pauses = [pause(start, 1, 19) for start in range(100, 700, 50)]
    assert kinds(paused(*pauses, end="3s")) == set()
    assert kinds(paused(*pauses, end="2s")) == {"world-stopped"}


def test_a_collection_that_no_line_asked_for():
    found = finding(paused(pause(100, 1, 30), source="rows.append({})"), "world-stopped")
    assert "gc.disable()" in found["advice"]


def test_the_line_to_change_is_the_one_that_was_slow_to_stop():
    result = paused(pause(100, 90, 91, collecting=0), source="shape.__class__ = Circle")
    found = finding(result, "world-stopped")

    assert (found["thread"], found["site"]["line"]) == ("c", 20)
    assert "change a type" in found["text"]


@pytest.mark.parametrize(("waited", "expected"), [(19, set()), (21, {"gil-enabled"})])
def test_only_waiting_since_the_import_is_its_cost(waited, expected):
    result = scripted_report(f"""
        resource gil gil flags=gil_by_import name=oldext
        0..15 a holds gil app.py:1
        0..15 b waits gil app.py:5
        15..16 b holds gil app.py:5
        100 a gil_on gil app.py:9
        200..210 a holds gil app.py:1
        200..210 b waits gil app.py:5
        210..211 b holds gil app.py:5
        300..{290 + waited} a holds gil app.py:1
        300..{290 + waited} b waits gil app.py:5
        {290 + waited}..320 b holds gil app.py:5
        end 1s
    """)
    assert kinds(result) == expected, json.dumps(result["findings"])
