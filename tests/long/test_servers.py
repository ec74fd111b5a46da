"""Slower cases of other people's software, and of what its users have reported."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from background import Job, Watch, get, gunicorn, line_with, listener
from support import PROGRAMS, PYTHON, TREADLE, eventually, refusing, report, thread_named, treadle
from test_real_programs import HOLDING, ON_CUE, SLOW, ask_again, culprit, recording, sound


def test_a_hold_of_15_seconds_never_reads_as_more_than_100_percent():
    done = treadle("top", "--", *PYTHON, ON_CUE, input="hold 15\n")
    held = [int(share) for share in re.findall(r"MainThread +[<>]?(\d+)%", done.stdout)]
    assert held.count(100) >= 13 and max(held) == 100
    assert re.search(r"ticker +0% +100% +14\.\d s ", done.stdout)

    treadle("record", "-o", "out.treadle", "--", *PYTHON, ON_CUE, input="hold 15\n")
    middle = report("out.treadle", "--from", "5s", "--to", "7s")
    assert thread_named(middle, "MainThread")["held_ns"] == middle["duration_ns"] == 2e9
    assert culprit(middle) == ("on_cue.py", HOLDING)


def test_watch_names_the_line_in_a_locked_down_container():
    wrapper = refusing("ptrace", "process_vm_readv", "perf_event_open")
    words = ("watch", "--listen", "off", "--", *PYTHON, ON_CUE)
    done = treadle(*words, wrapper=wrapper, input="hold 0.3\n")
    assert f"held the GIL at on_cue.py:{HOLDING}" in done.stderr


@pytest.mark.parametrize("kind", ["sync", "gthread", "gevent"])
def test_gunicorn_under_load_with_workers_that_come_and_go(kind):
    with listener() as (fd, url):
        options = ("--pythonpath", PROGRAMS, "-k", kind, "--workers", 3, "--max-requests", 100)
        with recording(*gunicorn(fd, "--preload", *options), pass_fds=[fd]) as job:
            workers = set()

            def enough_have_answered():
                with ThreadPoolExecutor(4) as pool:
                    workers.update(
                        int(text.split()[0]) for text in pool.map(ask_again, [url] * 500)
                    )
                return len(workers) >= 15

            eventually(enough_have_answered, 60)
            assert job.finish(signal.SIGTERM) == 0
            assert "Traceback" not in job.log()

    assert workers <= {gil["pid"] for gil in sound(report("out.treadle"))["gils"]}


def test_gunicorn_reloads_changed_code_and_the_new_line_is_named():
    source = Path(shutil.copy(PROGRAMS / "service.py", "."))

    def stall_until(watch, line):
        def named():
            with ThreadPoolExecutor() as pool:
                list(pool.map(ask_again, [f"{url}/slow", url, url, url]))
            return re.search(rf"GIL .*at service.py:{line}, libc.usleep", watch.log())

        eventually(named, explain=watch.log)

    with listener() as (fd, url):
        command = gunicorn(fd, "--reload", "--threads", 4)
        with Watch("--cooldown", "0", "--keep", "2s", "--", *command, pass_fds=[fd]) as watch:
            stall_until(watch, SLOW)
            source.write_text("\n\n\n" + source.read_text())
            stall_until(watch, line_with(source, "the slow line"))
            assert watch.finish(signal.SIGTERM) == 0


def test_gunicorn_replaces_its_master_by_exec():
    options = ("--pythonpath", PROGRAMS, "--threads", 2, "--bind", "127.0.0.1:0")
    with Watch("--", "gunicorn", *options, "service:app") as watch:
        url, old = watch.expect(r"Listening at: (\S+) \((\d+)\)").groups()
        get(url)
        watch.process.send_signal(signal.SIGUSR2)
        new = int(watch.expect(r"Listening at: \S+ \((\d+)\)", 2)[1])
        eventually(lambda: watch.total("treadle_gils") == 4)
        os.kill(int(old), signal.SIGTERM)
        eventually(lambda: watch.total("treadle_gils") == 2)
        get(url)
        os.kill(new, signal.SIGTERM)
        assert watch.finish() == 0


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--enable-threads", "--max-requests", 20, "--min-worker-lifetime", 0],
        ["--threads", 3, "--lazy-apps"],
        ["--threads", 3, "--uid", "nobody" if os.geteuid() == 0 else os.geteuid()],
    ],
)
def test_uwsgi_forks_its_workers_from_c(options):
    shutil.copy(PROGRAMS / "service.py", ".")
    os.chmod(".", 0o755)
    with listener() as (fd, url):
        command = ["uwsgi", "--plugin", "python3", "--master", "--die-on-term", "--processes", 2]
        command += ["--http-socket", f"fd://{fd}", "--pythonpath", "/proc/self/cwd"]
        with recording(*command, "--module", "service:app", *options, pass_fds=[fd]) as job:
            workers = {int(get(url).split()[0]) for _ in range(100)}
            # With or without treadle, a worker that is still loading swallows the signal.
            job.expect("WSGI app 0 .* ready", 2 if "--lazy-apps" in options else 1)
            assert job.finish(signal.SIGTERM) == 0

    result = sound(report("out.treadle"))
    assert workers <= {gil["pid"] for gil in result["gils"]}


def test_memory_stays_flat_while_threads_and_processes_come_and_go():
    churn = """
import os, sys, threading
for round in range(1, 10**9):
    for _ in range(20):
        thread = threading.Thread()
        thread.start()
        thread.join()
    if not os.fork():
        os._exit(0)
    os.wait()
    __import__("time").sleep(0.02)
"""

    def heap_kb(job):
        status = Path(f"/proc/{job.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    with Watch("--keep", "1s", "--", *PYTHON, "-c", churn) as watch:
        with Job(TREADLE, "top", "--keep", "1s", "--", *PYTHON, "-c", churn, log="top.log") as top:
            time.sleep(20)
            before = heap_kb(watch), heap_kb(top)
            time.sleep(40)
            assert heap_kb(watch) - before[0] < 500
            assert heap_kb(top) - before[1] < 1000
