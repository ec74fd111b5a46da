"""Waits for anything but the GIL, as the probe's hooks record them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from attach_support import recording, running
from support import (
    PROGRAMS,
    PYTHON,
    PYTHONS,
    TREADLE,
    compiled,
    eventually,
    finding,
    record,
    refusing,
    report,
    script,
    treadle,
)

EVERY_WAIT = PROGRAMS / "every_wait.py"
KINDS = {
    "lock": "lock rlock import logging process_lock",
    "condition": "condition",
    "pool": "semaphore process_semaphore",
    "event": "event signal",
    "barrier": "barrier",
    "queue": "queue simple_queue",
    "full-queue": "full_queue",
    "future": "future",
    "join": "join child",
    "socket": "client served timeout tls",
    "listener": "accept",
    "pipe": "pipe full_pipe",
    "poll": "select epoll",
}
# Up to 3.12 a semaphore is the lock itself, and from 3.13 a thread parks on one of its own.
BOTH_LOCKS = pytest.mark.parametrize("version", ["system", "3.14"])


def interpreter(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    return PYTHONS[version]


def line_of(comment, program=EVERY_WAIT):
    lines = Path(program).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return number


def events(trace="out.treadle"):
    """The trace's events, each stack as the set of its lines."""
    treadle("export", "--force", "--format", "jsonl", "-o", "out.jsonl", trace)
    found = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    stacks = {
        each["stack"]: {(Path(frame["file"]).name, frame["line"]) for frame in each["frames"]}
        for each in found
        if each["kind"] == "stack"
    }
    return [{**each, "lines": stacks.get(each.get("stack"), set())} for each in found]


def waits_at(result, comment, program=EVERY_WAIT):
    """Longest first."""
    place = (str(program), line_of(comment, program))
    return [
        each
        for each in result["waits"]
        if each["at"] and (each["at"]["file"], each["at"]["line"]) == place
    ]


def longest_wait(result, comment, program=EVERY_WAIT):
    return waits_at(result, comment, program)[0]


def check_every_wait(result, output, trace, unsure=()):
    measured = json.loads(output.splitlines()[-1])
    assert not result["lost_events"]
    for kind, names in KINDS.items():
        for name in names.split():
            wait = longest_wait(result, name)
            assert measured["least"] <= wait["max_wait_ns"] <= measured["waits"][name], name
            assert wait["kind"] == kind or name in unsure, name

    server = f"127.0.0.1:{measured['server']}"
    for name in "client", "timeout", "tls":
        assert longest_wait(result, name)["object"] == server
    served = longest_wait(result, "served")["object"]
    assert served == f"127.0.0.1, a client of port {measured['server']}"

    stream = events(trace)
    wakes = set().union(*(each["lines"] for each in stream if each["kind"] == "wake"))
    for name in re.findall(r"# wakes (\w+)", EVERY_WAIT.read_text()):
        assert (EVERY_WAIT.name, line_of(f"wakes {name}")) in wakes, name
        assert longest_wait(result, name)["owner"]["tid"] == result["gils"][0]["pid"], name
    assert "top secret" not in Path("out.jsonl").read_text()


def record_every_wait(command, wrapper=()):
    """The program stays until the recorder has seen it all, so that objects can still be read."""
    words = [*wrapper, TREADLE, "record", "-o", "out.treadle", "--", *command, EVERY_WAIT]
    with running(*words) as program:
        output = go_on(program)
        eventually(lambda: waits_at(so_far("out.treadle"), "signal"))
    return report("out.treadle"), output


def go_on(program):
    print(file=program.stdin, flush=True)
    return program.stdout.readline()


def so_far(trace):
    """The report on a trace that is still being written."""
    done = treadle("report", "--json", trace, status=None)
    return json.loads(done.stdout) if done.returncode == 0 else {"waits": [], "findings": []}


def test_every_kind_of_wait_has_its_line_its_waker_and_its_length(python):
    check_every_wait(*record_every_wait(python), "out.treadle")


def test_the_same_holds_without_a_gil():
    check_every_wait(*record_every_wait([interpreter("3.14t")[0], "-Xgil=0"]), "out.treadle")


@BOTH_LOCKS
def test_the_same_holds_when_the_kernel_refuses_every_look_from_outside(version):
    wrapper = refusing("process_vm_readv", "perf_event_open")
    result, output = record_every_wait(interpreter(version), wrapper)
    check_every_wait(result, output, "out.treadle")


@pytest.mark.parametrize("version", ["system", "3.8", "3.14"])
def test_the_same_holds_after_attaching(version):
    with running(*interpreter(version), EVERY_WAIT) as program, recording(program.pid):
        output = go_on(program)
    # It was made before we came, so only a timely look at its memory tells it from a lock.
    check_every_wait(report("long.treadle"), output, "long.treadle", unsure=["process_semaphore"])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_lock_that_processes_share_leads_to_its_owner(method):
    program = script(f"""
        import multiprocessing, os, time
        from pathlib import Path
        def hold(lock, holding):
            with lock:
                holding.send(os.getpid())
                holding.recv()
                parent = Path("/proc/%d/wchan" % os.getppid())
                while "futex" not in parent.read_text():
                    time.sleep(0.001)
                time.sleep(0.05)
            os._exit(0)
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            lock, (ours, theirs) = context.Lock(), context.Pipe()
            context.Process(target=hold, args=(lock, theirs)).start()
            print(ours.recv())
            ours.send(0)
            with lock:  # waits
                pass
    """)
    result = record(*PYTHON, program)
    (wait,) = (each for each in result["waits"] if each["kind"] == "lock")
    assert wait["at"]["line"] == line_of("waits", program)
    assert wait["owner"]["tid"] == int(result["stdout"])
    assert wait["culprit"]["function"] == "hold"


@BOTH_LOCKS
def test_a_lock_that_nobody_waits_for_leaves_no_event(version):
    program = script("""
        import queue, threading
        lock, jobs = threading.Lock(), queue.Queue()
        for _ in range(20_000):
            with lock:
                jobs.put(1)
                jobs.get()
    """)
    result = record(*interpreter(version), program)
    assert not [each for each in result["waits"] if each["state"] != "io"]
    assert not [each for each in events() if each["kind"] == "wake"]


@BOTH_LOCKS
def test_time_outs_signals_and_errors_are_as_they_are_bare(version):
    program = script("""
        import ctypes, os, select, signal, socket, threading, time
        lock = threading.Lock()
        lock.acquire()
        print(lock.acquire(timeout=0.02))  # times out
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        waking, woken = socket.socketpair()
        waking.setblocking(False)
        signal.set_wakeup_fd(waking.fileno())
        quiet = os.pipe()[0]
        for wait in lock.acquire, lambda: os.read(quiet, 1), lambda: time.sleep(600):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                wait()  # is interrupted
            except KeyboardInterrupt:
                print("interrupted", woken.recv(9))
        libc = ctypes.CDLL(None, use_errno=True)
        ctypes.set_errno(99)
        print(libc.usleep(1000), ctypes.get_errno())
        print(libc.read(-1, None, 0), ctypes.get_errno())
        print(libc.connect(quiet, None, 16), ctypes.get_errno())
        print(libc.accept(quiet, None, None), ctypes.get_errno())
        print(libc.poll(None, 1, 1), ctypes.get_errno())
    """)
    command = [*interpreter(version), program]
    result = record(*command)
    assert result["stdout"] == subprocess.check_output(command, text=True)
    timed_out = longest_wait(result, "times out", program)
    assert timed_out["wait_ns"] > 10e6 and not timed_out["owner"]
    assert len([each for each in events() if each["kind"] == "abandon"]) >= 2


def test_a_thread_that_is_cancelled_in_a_wait_ends_it():
    program = script("""
        import ctypes, os, threading, time
        libc = ctypes.CDLL(None)
        quiet = os.pipe()[0]
        thread = threading.Thread(target=os.read, args=(quiet, 1), name="reader", daemon=True)
        thread.start()
        while "pipe" not in open(f"/proc/self/task/{thread.native_id}/wchan").read():
            time.sleep(0.001)
        time.sleep(0.2)
        libc.pthread_cancel(ctypes.c_ulong(thread.ident))
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.001)
        time.sleep(0.3)  # afterwards
        os._exit(0)
    """)
    result = record(*PYTHON, program)
    (wait,) = (
        each for each in result["waits"] if each["thread"] == "reader" and each["state"] == "io"
    )
    later = longest_wait(result, "afterwards", program)
    assert wait["kind"] == "pipe" and result["complete"]
    assert wait["start_ns"] + wait["wait_ns"] < later["start_ns"] + later["wait_ns"]


def test_a_wait_ends_when_its_process_runs_another_program():
    program = script("""
        import os, sys, threading, time
        def replace():
            time.sleep(0.2)
            os.execv(sys.executable, [sys.executable, "-c", "import time; time.sleep(0.3)"])
        threading.Thread(target=replace).start()
        threading.Event().wait()  # before
    """)
    result = record(*PYTHON, program)
    before = longest_wait(result, "before", program)
    (after,) = (
        each
        for each in result["waits"]
        if each["at"]["file"] == "<string>" and each["kind"] == "sleep"
    )
    assert before["start_ns"] + before["wait_ns"] <= after["start_ns"]


def test_a_file_or_peer_is_named_though_it_is_closed_at_once():
    program = script("""
        import os, socket, threading, time
        server = socket.create_server(("127.0.0.1", 0))
        os.mkfifo("fifo")
        def serve():
            for _ in range(50):
                with server.accept()[0] as peer:
                    with open("fifo", "wb", 0) as fifo:
                        time.sleep(0.0005)
                        fifo.write(b"x")
                    time.sleep(0.0005)
                    peer.send(b"x")
        threading.Thread(target=serve).start()
        for _ in range(50):
            with socket.create_connection(server.getsockname()) as client:
                with open("fifo", "rb", 0) as fifo:
                    fifo.read(1)  # file
                client.recv(1)  # peer
        print(server.getsockname()[1])
    """)
    result = record(*PYTHON, program)

    def objects(comment):
        return {(each["type"], each["object"]) for each in waits_at(result, comment, program)}

    assert objects("file") == {("pipe", str(Path("fifo").resolve()))}
    assert objects("peer") == {("TCP", f"127.0.0.1:{result['stdout'].strip()}")}


def test_a_full_ring_drops_and_counts_and_then_goes_on():
    program = script("""
        import os, queue, signal, threading, time
        there, back = queue.SimpleQueue(), queue.SimpleQueue()
        def echo():
            while True:
                back.put(there.get())
        threading.Thread(target=echo, daemon=True).start()
        os.kill(os.getppid(), signal.SIGSTOP)
        for _ in range(20_000):
            there.put(1)
            back.get()
        os.kill(os.getppid(), signal.SIGCONT)
        for _ in range(50):
            time.sleep(0.01)  # afterwards
        print("end")
    """)
    # The limit on the size of files makes the ring small.
    result = record("prlimit", "--fsize=4400000", *PYTHON, program)
    assert result["stdout"] == "end\n"
    assert result["lost_events"] > 1000 and not result["complete"]
    assert waits_at(result, "afterwards", program)


@pytest.mark.parametrize("beside", ["pass", "while True: pass"])
def test_a_slow_call_after_many_quick_ones_is_seen(beside):
    program = script(f"""
        import os, threading, time
        pipe, other_end = os.pipe()
        os.write(other_end, bytes(19_999))
        def beside():
            wchan = f"/proc/self/task/{{os.getpid()}}/wchan"
            while "pipe" not in open(wchan).read():
                time.sleep(0.05)
            time.sleep(0.05)
            os.write(other_end, b"x")
            {beside}
        threading.Thread(target=beside, daemon=True).start()
        start = time.monotonic_ns()
        for _ in range(20_000):
            os.read(pipe, 1)  # reads
        print(time.monotonic_ns() - start, flush=True)
        os._exit(0)
    """)
    result = record(*PYTHON, program)
    wait = longest_wait(result, "reads", program)
    assert wait["kind"] == "pipe" and wait["count"] < 100
    assert 50e6 < wait["max_wait_ns"] <= int(result["stdout"])


@pytest.mark.parametrize("version", ["3.8", "system", "3.13", "3.15"])
def test_a_deadlock_is_found_though_the_programs_memory_may_not_be_read(version):
    program = script("""
        import os, sys, threading, time
        first, second, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
        def take(one, other):
            try:
                with one:
                    raise KeyError
            except KeyError:
                with one, open(os.devnull):
                    both.wait()
                    with other:
                        pass
        print("ready", flush=True)
        sys.stdin.readline()
        threading.Thread(target=take, args=(first, second), name="transfer").start()
        threading.Thread(target=take, args=(second, first), name="audit").start()
        sys.stdin.readline()
        os._exit(0)
    """)
    recorder = [*refusing("process_vm_readv"), TREADLE, "record", "-o", "out.treadle", "--"]
    with running(*recorder, *interpreter(version), program) as recorded:
        eventually(lambda: so_far("out.treadle")["waits"])
        print(file=recorded.stdin, flush=True)
        deadlock = eventually(lambda: finding(so_far("out.treadle"), "deadlock"))
    assert "transfer" in deadlock["text"] and "audit" in deadlock["text"]


def test_a_process_that_can_make_no_ring_for_its_waits_says_so():
    result = record("prlimit", "--fsize=1000000", *PYTHON, "-c", "pass")
    assert result["gils"] and "ulimit -f" in " ".join(result["notes"])


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
@pytest.mark.parametrize("in_front", [[], ["env"]])
def test_waits_are_seen_under_musl_whichever_probe_it_inherits(in_front):
    source = PROGRAMS / "pretend_python.c"
    subprocess.run(["musl-gcc", "-D_GNU_SOURCE", "-rdynamic", source, "-o", "pretend"], check=True)
    result = record(*in_front, "./pretend")
    parent, child = (gil["pid"] for gil in result["gils"])
    exact = {each["kind"]: each for each in result["waits"][::-1] if not each["sampled"]}
    assert exact["lock"]["tid"] == exact["pipe"]["tid"] == parent
    assert exact["lock"]["owner"]["tid"] not in (parent, child)
    assert exact["pool"]["owner"]["tid"] == child


def test_a_name_look_up_has_its_host_and_a_locked_file_its_path():
    program = script("""
        import contextlib, fcntl, os, socket, threading, time
        with contextlib.suppress(socket.gaierror):
            socket.getaddrinfo("db.invalid", 5432)  # look-up
        first, second = open("data", "w"), open("data")
        fcntl.flock(first, fcntl.LOCK_EX)
        def let_go():
            while "lock" not in open(f"/proc/{os.getpid()}/wchan").read():
                time.sleep(0.001)
            first.close()
        threading.Thread(target=let_go).start()
        fcntl.flock(second, fcntl.LOCK_EX)  # file
    """)
    resolver = compiled("slow_resolver", "-shared", "-fPIC")
    result = record(*PYTHON, program, wrapper=["env", f"LD_PRELOAD={resolver}"])
    lookup, file = (longest_wait(result, each, program) for each in ("look-up", "file"))
    assert (lookup["type"], lookup["object"], lookup["state"]) == ("DNS", "db.invalid", "io")
    assert (file["kind"], file["object"]) == ("file", str(Path("data").resolve()))
