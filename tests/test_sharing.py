"""A second treadle on a process that already has one follows the first one's recording."""

import json
import os
import signal
import subprocess

import pytest
from attach_support import attached, recording, redirected_calls, running
from background import Job, Watch
from support import NOBODY, PYTHON, TREADLE, eventually, report, script, thread_named, treadle

SERVICE = """
    import os, sys, threading, time
    table_lock = threading.Lock()
    table_lock.acquire()
    def hog():
        while True:
            sum(range(1_000_000))
            time.sleep(0.005)
    def handle():
        while True:
            time.sleep(0.001)
    def want():
        with table_lock:
            pass
    if "fork" in sys.argv:
        os.fork()
    for body in hog, handle, want:
        threading.Thread(target=body, name=body.__name__, daemon=True).start()
    os.write(1, b"ready %d\\n" % os.getpid())
    sys.stdin.read()
    """
WAITS = "treadle_gil_wait_duration_seconds_count"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing user takes root")


def watched(*arguments):
    return Watch("--stall", "5s", "--", *PYTHON, script(SERVICE), *arguments)


def pid_of(watch, count=1):
    return int(watch.expect(r"ready (\d+)\n", count)[1])


def dumped(pid):
    return json.loads(treadle("dump", "--json", "-p", pid).stdout)


def blames_hog(pid):
    """Records until the culprit is there, which takes longer on a crowded machine."""

    def attempt():
        result = attached(pid, "300ms")
        return result if "hog" in [each["function"] for each in result["blame"]] else None

    return eventually(attempt)


@pytest.mark.sanitize
def test_record_top_and_dump_work_under_watch():
    with watched() as watch:
        pid = pid_of(watch)
        eventually(lambda: thread_named(dumped(pid), "want")["state"] == "lock")
        result = blames_hog(pid)
        shown = treadle("top", "--plain", "--interval", "250ms", "-d", "600ms", "-p", pid).stdout
        takes = watch.total(WAITS)
        eventually(lambda: watch.total(WAITS) > takes)
        assert watch.finish() == 0

    assert result["complete"] and 300e6 <= result["duration_ns"] < 10e9
    (gil,) = result["gils"]
    assert gil["takes"] > 0 and gil["switches"] == gil["interpreter_switches"]
    assert thread_named(result, "hog")["cpu_ns"] > 0
    assert thread_named(result, "want")["time"]["lock_ns"] > result["duration_ns"] / 2
    assert "with table_lock:" in [each["at"]["source"] for each in result["waits"]]
    assert "hog" in shown and "handle" in shown


def test_it_gets_only_the_process_that_it_asked_for():
    with watched("fork") as watch:
        child = max(pid_of(watch), pid_of(watch, 2), key=parent_is_not(watch.process.pid))
        assert {each["pid"] for each in blames_hog(child)["threads"]} == {child}
        assert len({each["pid"] for each in blames_hog(watch.process.pid)["threads"]}) == 2


def parent_is_not(parent):
    def check(pid):
        with open(f"/proc/{pid}/status") as status:
            return f"PPid:\t{parent}\n" not in status.read()

    return check


def test_a_follower_leaves_an_attached_recording_as_it_was():
    with running(*PYTHON, script(SERVICE)) as program, recording(program.pid):
        blames_hog(program.pid)
        assert redirected_calls(program.pid)
        refused = treadle("watch", "--listen", "127.0.0.1:0", "-p", program.pid, status=1)
        assert "another treadle is already recording" in refused.stderr
    assert report("long.treadle")["complete"]


def following(pid):
    job = Job(TREADLE, "record", "-o", "second.treadle", "-p", pid, log="second.log")
    eventually(
        lambda: len(treadle("report", "--json", "second.treadle", status=None).stdout) > 2000
    )
    return job


def test_a_follower_says_so_when_the_first_treadle_leaves():
    with running(*PYTHON, script(SERVICE)) as program:
        with recording(program.pid):
            second = following(program.pid)
        with second:
            assert second.process.wait(30) == 0
    assert any("ended early" in note for note in report("second.treadle")["notes"])


def test_a_follower_that_is_stopped_holds_nobody_up():
    with watched() as watch, following(pid_of(watch)) as second:
        second.process.send_signal(signal.SIGSTOP)
        takes = watch.total(WAITS)
        eventually(lambda: watch.total(WAITS) > takes + 100)
        assert watch.finish() == 0


@needs_root
def test_a_user_gets_nothing_from_roots_watch(public_folder):
    app = public_folder / "app.py"
    app.write_text(script(SERVICE).read_text())
    with Job(
        public_folder / "treadle", "watch", "--listen", "127.0.0.1:0", "--", *NOBODY, *PYTHON, app
    ) as watch:
        words = [*NOBODY, "./treadle", "record", "-d", "100ms", "-p", str(pid_of(watch))]
        done = subprocess.run(words, cwd=public_folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert "will not share" in done.stderr or "ptrace_scope" in done.stderr
