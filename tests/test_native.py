"""Programs without Python, and the native side of those with it, seen from outside."""

import json
import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from attach_support import attached, mappings, probes, running, visit
from background import Job
from support import (
    PROGRAMS,
    PYTHON,
    TREADLE,
    compiled,
    eventually,
    finding,
    own_findings,
    record,
    refusing,
    report,
    script,
    thread_named,
    treadle,
)

SOURCE = PROGRAMS / "native_waits.c"
BUILDS = {
    "optimised": ["-g", "-O2", "-fomit-frame-pointer"],
    "frame-pointers": ["-g", "-O0"],
    "fixed-address": ["-gdwarf-4", "-gz", "-no-pie", "-fno-omit-frame-pointer"],
}


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"/* {comment} */"))


def scene(name, *flags):
    return running(compiled("native_waits", *(flags or BUILDS["optimised"])), name)


def seen(pid, wanted, first=150, **options):
    """Records ever longer until `wanted` finds something in the report, and returns both."""
    for milliseconds in first, 600, 1200, 2400, 4800:
        visit(pid, f"{milliseconds}ms", **options)
        result = report("out.treadle")
        if found := wanted(result):
            return result, found
    raise AssertionError(result)


def wait_for(name):
    return lambda result: next((each for each in result["waits"] if each["object"] == name), None)


@pytest.mark.sanitize
@pytest.mark.parametrize("build", BUILDS)
def test_a_blocked_thread_has_its_whole_stack(build):
    with scene("mutex", *BUILDS[build]) as program:
        _, wait = seen(program.pid, wait_for("first_lock"))
    own = [each for each in wait["at"]["stack"] if each["file"] == str(SOURCE)]
    assert [(each["function"], each["line"]) for each in own] == [
        ("take", line_of("inlined")),
        ("look_up", line_of("waits")),
        ("wait_for_mutex", line_of("caller")),
    ]
    assert wait["state"] == "lock" and not wait["idle"]
    assert wait["at"]["source"] == "pthread_mutex_lock(lock); /* inlined */"


def computing_owner(result):
    wait = wait_for("first_lock")(result)
    return wait and wait["culprit"] and wait["culprit"]["function"] == "rehash" and wait["culprit"]


@pytest.mark.sanitize
@pytest.mark.perf
def test_contention_is_blamed_on_what_the_owner_computes():
    with scene("mutex") as program:
        _, culprit = seen(program.pid, computing_owner)
    assert (culprit["thread"], culprit["line"]) == ("owner", line_of("computes"))


def test_a_rwlock_leads_to_its_sleeping_writer_without_perf():
    with scene("rwlock") as program:
        result, found = seen(
            program.pid,
            lambda result: finding(result, "lock-contention"),
            wrapper=refusing("perf_event_open"),
        )
    assert found["site"]["line"] == line_of("sleeps")
    assert "table_lock" in found["text"] and "(owner)" in found["text"]
    assert thread_named(result, "waiter")["time"]["lock_ns"] > 0
    assert thread_named(result, "owner")["time"]["sleep_ns"] > 0


def test_a_deadlock_is_found_and_nothing_is_loaded():
    with scene("deadlock") as program:
        tasks = Path(f"/proc/{program.pid}/task")
        eventually(lambda: all(") S " in each.read_text() for each in tasks.glob("*/stat")))
        before = list(mappings(program.pid))
        _, found = seen(
            program.pid, lambda result: finding(result, "deadlock"), wrapper=refusing("ptrace")
        )
        assert list(mappings(program.pid)) == before and not probes(program.pid)
    assert all(word in found["text"] for word in ["left", "right", "first_lock", "second_lock"])


def test_a_python_that_can_carry_no_probe_is_seen_from_outside():
    unknown = ["-rdynamic", "-Wl,--defsym=PyEval_SaveThread=main"]
    with scene("rwlock", "-g", *unknown) as program:
        result, _ = seen(program.pid, lambda result: finding(result, "lock-contention"))
        assert not probes(program.pid)
    assert any("outside only" in note for note in result["notes"])


def test_an_idle_program_has_states_and_no_finding():
    with scene("idle") as program:
        seen(program.pid, wait_for("work_arrived"))
        result, wait = seen(program.pid, wait_for("work_arrived"), first=400)
    assert own_findings(result) == []
    assert (wait["state"], wait["idle"]) == ("signal", True)
    assert line_of("reads") in [x["at"]["line"] for x in result["waits"] if x["state"] == "io"]


def test_a_stripped_program_gives_offsets_that_addr2line_knows():
    whole = compiled("native_waits", *BUILDS["frame-pointers"])
    subprocess.run(["strip", "-o", "stripped", whole], check=True)
    with running("./stripped", "mutex") as program:
        _, wait = seen(program.pid, wait_for("pthread_mutex"))
    offsets = [x["function"] for x in wait["at"]["stack"] if x["file"].endswith("/stripped")]
    lines = subprocess.check_output(["addr2line", "-e", whole, *offsets], text=True)
    assert re.findall(r":(\d+)", lines) == [str(line_of("inlined")), str(line_of("caller"))]


def test_a_program_that_was_upgraded_keeps_its_names():
    shutil.copy(compiled("native_waits", *BUILDS["optimised"]), "program")
    with running("./program", "mutex") as program:
        os.replace(shutil.copy("/bin/cat", "newer"), "program")
        _, wait = seen(program.pid, wait_for("first_lock"))
    assert wait["at"]["line"] == line_of("inlined")


def test_cpp_names_are_demangled_and_its_headers_are_not_the_site():
    source = script(
        """
        #include <cstdio>
        #include <mutex>
        #include <thread>
        namespace store {
        std::mutex guard;
        template <class T> struct Cache {
            __attribute__((noinline)) void get() { std::lock_guard<std::mutex> held(guard); }
        };
        }
        int main() {
            store::guard.lock();
            std::thread([] { store::Cache<int>().get(); }).detach();
            std::puts("ready"), std::fflush(stdout), std::getchar(), std::_Exit(0);
        }
        """,
        "cache.cc",
    )
    subprocess.run(["c++", "-O1", "-g", "-pthread", source, "-o", "cache"], check=True)
    with running("./cache") as program:
        _, wait = seen(program.pid, wait_for("store::guard"))
    assert (wait["at"]["function"], wait["at"]["line"]) == ("store::Cache<int>::get", 7)
    assert "std::mutex::lock" in [each["function"] for each in wait["at"]["stack"]]


def test_short_waits_in_a_crowd_do_not_read_as_long_ones():
    with scene("crowd") as program:
        result = attached(program.pid, "1s")
    waits = [each for each in result["waits"] if each["object"] == "turn_locks"]
    # A look at each of 400 threads takes longer than this.
    assert sum(x["wait_ns"] for x in waits) / sum(x["count"] for x in waits) < 150e6


def spinning(result):
    return [each for each in result["threads"] if each["time"]["spinning_ns"]]


@pytest.mark.perf
def test_yielding_is_spinning():
    with scene("yield") as program:
        result, threads = seen(program.pid, spinning)
    assert [each["name"] for each in threads] == ["spinner"]
    assert wait_for("sched_yield")(result)["at"]["function"] == "keep_yielding"


@pytest.mark.perf
def test_a_started_program_has_no_frames_of_the_probe():
    program = compiled("native_waits", *BUILDS["optimised"])
    waits = record("sh", "-c", f"sleep 0.5 | {program} yield")["waits"]
    files = {frame["file"] for each in waits for frame in each["at"]["stack"]}
    assert str(SOURCE) in files
    assert not [each for each in files if "libtreadle" in each or "/preload/" in each]


@pytest.mark.perf
@pytest.mark.two_cpus
def test_an_openmp_barrier_is_spinning(monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "infinite")
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    with scene("", "-g", "-fopenmp") as program:
        _, wait = seen(program.pid, wait_for("OpenMP"))
    assert wait["state"] == "spinning"


def dumped(pid, name, wanted):
    """Dumps until the named thread is as wanted."""

    def attempt():
        threads = json.loads(treadle("dump", "--json", "-p", pid).stdout)["threads"]
        return next((each for each in threads if each["name"] == name and wanted(each)), None)

    return eventually(attempt)


def test_dump_shows_native_stacks():
    with scene("mutex") as program:
        waiter = dumped(program.pid, "waiter", lambda thread: thread["state"] == "lock")
    assert waiter["object"] == "first_lock"
    assert line_of("caller") in [each["line"] for each in waiter["stack"]]


@pytest.mark.perf
def test_dump_shows_where_a_native_thread_runs():
    with scene("mutex") as program:
        owner = dumped(
            program.pid, "owner", lambda x: x["stack"] and x["stack"][0]["function"] == "rehash"
        )
    assert owner["state"] in ("running", "runnable")


NATIVE_DEADLOCK = """
    import ctypes, os, threading
    keeps_gil, drops_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
    mutex, taken = ctypes.create_string_buffer(64), threading.Event()
    def receive():
        drops_gil.pthread_mutex_lock(mutex)
        taken.set()
        while True:
            pass
    threading.Thread(target=receive, name="receiver").start()
    taken.wait()
    keeps_gil.alarm(1)
    keeps_gil.pthread_mutex_lock(mutex)
    """


def test_a_mutex_inside_an_extension_deadlocks_with_the_gil():
    result = record(*PYTHON, script(NATIVE_DEADLOCK), status=None)
    found = finding(result, "deadlock")
    assert "receiver" in found["text"] and "MainThread" in found["text"]
    assert wait_for("pthread_mutex")(result)["at"]["line"] == 12


def test_a_python_threads_wait_is_reported_once():
    app = script("""
        import os, threading, time
        os.mkfifo("fifo")
        # The probe has no hook for this call.
        thread = threading.Thread(target=lambda: open("fifo", "rb").close())
        thread.start()
        time.sleep(0.3)
        threading.Event().wait(0.3)
        open("fifo", "wb").close()
        """)
    waits = record(*PYTHON, app)["waits"]
    long = [each for each in waits if each["at"]["line"] in (4, 6, 7) and each["at"]["source"]]
    assert sorted((x["at"]["line"], x["state"], x["sampled"]) for x in long) == [
        (4, "io", True),
        (6, "sleep", False),
        (7, "signal", False),
    ]


@pytest.mark.perf
def test_a_library_that_claims_millions_of_sections_takes_no_memory():
    odd = Path(shutil.copy(compiled("cpu_library", "-shared", "-fPIC"), "odd.so")).absolute()
    count, at = 3_000_000, 1 << 20
    with odd.open("r+b") as file:
        for offset, data in (0x28, struct.pack("<Q", at)), (0x3C, bytes(4)):
            os.pwrite(file.fileno(), data, offset)
        os.pwrite(file.fileno(), struct.pack("<Q", count), at + 32)
        file.truncate(at + 64 * count)
    source = f"""if True:
        import ctypes, sys, threading
        library = ctypes.PyDLL("{odd}")
        def work():
            while True:
                library.grind(30)
        threading.Thread(target=work, daemon=True).start()
        print("ready", flush=True)
        sys.stdin.read()
        """
    with running(*PYTHON, "-c", source) as program:
        # A child's peak starts from its parent's, so the parent must be small.
        measure = """if True:
            import resource, subprocess, sys
            subprocess.run(sys.argv[1:], check=True)
            print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
            """
        kilobytes = visit(program.pid, "500ms", wrapper=[*PYTHON, "-c", measure]).stdout
    assert int(kilobytes) < 200 << 10


def test_a_healthy_memcached_has_no_finding():
    if not shutil.which("memcached"):
        pytest.skip("memcached is not installed")
    with Job("memcached", "-u", "root", "-s", "socket") as server:
        with socket.socket(socket.AF_UNIX) as client:
            eventually(lambda: client.connect_ex("socket") == 0)
            words = ["record", "-o", "out.treadle", "-d", "700ms", "-p", server.process.pid]
            with Job(TREADLE, *words, log="treadle.log") as recorder:
                while recorder.process.poll() is None:
                    client.sendall(b"set key 0 0 5\r\nvalue\r\n")
                    assert client.recv(100) == b"STORED\r\n"
    result = report("out.treadle")
    assert own_findings(result) == []
    assert {"epoll", "pthread_cond"} <= {each["type"] for each in result["waits"] if each["idle"]}
