"""What a recording learns from outside: lines of running time, owners, and older waits."""

import signal

import pytest
from attach_support import attached, recording
from background import Job, line_with
from support import (
    PYTHON,
    PYTHONS,
    TREADLE,
    finding,
    record,
    refusing,
    report,
    script,
    thread_named,
)
from test_dump import HANG, come_to_rest, started

OLD_AND_NEW = sorted({"system", "3.14", "3.14t"} & set(PYTHONS))


def lines_of(result):
    return {row["line"]: row for row in reversed(result["running"])}


@pytest.mark.parametrize("version", OLD_AND_NEW)
def test_a_thread_that_only_computes_gets_its_lines(version):
    app = script("""
        import hashlib, threading, time
        def compute():
            data, end = bytes(1 << 20), time.thread_time() + 0.15
            while time.thread_time() < end: pass  # with the GIL
            while time.thread_time() < end + 0.15: hashlib.sha256(data)  # without
            time.sleep(0.05)  # asleep
        threading.Thread(target=compute, name="computer").start()
    """)
    lines = lines_of(record(PYTHONS[version][0], app))

    for comment in "with the GIL", "without":
        assert lines[line_with(app, comment)]["thread"] == "computer"
    asleep = lines.get(line_with(app, "asleep"), {"samples": 0})
    assert asleep["samples"] <= 1, "it can be caught only on its way in"


def test_a_program_that_is_killed_keeps_its_deadlock():
    with Job(TREADLE, "record", "-o", "out.treadle", "--", *PYTHON, "-c", KILLED, HANG) as job:
        assert job.process.wait(60) in (-signal.SIGKILL, 128 + signal.SIGKILL)
    text = finding(report("out.treadle"), "deadlock")["text"]
    assert f"taken at hang.py:{line_with(HANG, 'audit takes')}" in text


KILLED = """
import os, runpy, sys, threading
threading.Timer(0.8, os.kill, [os.getpid(), 9]).start()
sys.argv = [sys.argv[1], "order"]
runpy.run_path(sys.argv[0])
"""


@pytest.mark.parametrize("version", OLD_AND_NEW)
def test_a_deadlock_from_before_the_attach(version):
    with started(PYTHONS[version][0], HANG, "order") as pid:
        come_to_rest(pid)
        result = attached(pid, "150ms")

    text = finding(result, "deadlock")["text"]
    assert f"taken at hang.py:{line_with(HANG, 'transfer takes')}" in text
    audit = thread_named(result, "audit")
    assert audit["time"]["lock_ns"] > 0


@pytest.mark.parametrize("version", OLD_AND_NEW)
def test_a_wait_from_before_the_attach_ends_when_its_thread_runs(version):
    app = script("""
        import sys, threading, time
        def sleeper():
            go.wait()  # older
            end = time.thread_time() + 0.2
            while time.thread_time() < end: pass
            print("done", flush=True)
            threading.Event().wait()
        go = threading.Event()
        threading.Thread(target=sleeper, name="sleeper").start()
        print("ready", flush=True)
        sys.stdin.readline()
        time.sleep(0.2)
        go.set()
    """)
    with Job(PYTHONS[version][0], app) as job:
        job.expect("ready")
        come_to_rest(job.process.pid)
        with recording(job.process.pid):
            job.say("go")
            job.expect("done")
    result = report("long.treadle")

    (older,) = (row for row in result["waits"] if row["at"]["line"] == line_with(app, "older"))
    assert (older["object"], older["count"]) == ("go", 1)
    assert thread_named(result, "sleeper")["time"]["running_ns"] > 50e6


def test_without_process_vm_readv_there_are_no_samples_and_it_says_so():
    app = script("import time\nwhile time.thread_time() < 0.1: pass")
    result = record(*PYTHON, app, wrapper=refusing("process_vm_readv"))
    assert result["running"] == []
    assert any("process_vm_readv" in note for note in result["notes"])
