"""Attaching leaves a program unharmed, even when treadle is killed part of the way through."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from attach_support import (
    attached,
    busy,
    has_ring,
    mappings,
    probes,
    recording,
    redirected_calls,
    running,
    visit,
)
from support import PYTHON, compiled, eventually, script


def waiting(call):
    """A program whose only thread is inside one function of attach_waits.c."""
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("the test program needs AVX")
    library = compiled("attach_waits", "-shared", "-fPIC", "-lm")
    source = f"""if True:
        import ctypes, sys
        wait = ctypes.CDLL("{library}").in_{call}
        print("ready", flush=True)
        print(wait())
        sys.stdin.read()
        """
    return running(*PYTHON, "-c", source, says="0")


@pytest.mark.parametrize(
    "call", ["read", "poll", "select", "epoll", "ppoll", "nanosleep", "arithmetic"]
)
def test_an_interrupted_thread_notices_nothing(call):
    with waiting(call) as program:
        for _ in range(2):
            visit(program.pid)
        assert redirected_calls(program.pid) == 0


def test_a_sleep_still_ends_on_time():
    app = script("""
        import ctypes, sys
        print("ready", flush=True)
        result = ctypes.CDLL(None).usleep(300_000)
        open("woke", "w").close()
        print(result)
        sys.stdin.read()
        """)
    with running(*PYTHON, app, says="0") as program:
        # A sleep that began anew at each visit would never end.
        eventually(lambda: visit(program.pid) and Path("woke").exists())


@pytest.mark.parametrize("mode", ["threads", "single"])
def test_cycles_change_no_result(mode):
    with busy(PYTHON, mode) as program:
        for _ in range(15):
            visit(program.pid)


def test_cycles_use_no_more_memory_or_descriptors():
    def footprint():
        return list(mappings(program.pid)), os.listdir(f"/proc/{program.pid}/fd")

    with waiting("read") as program:
        visit(program.pid)
        first = footprint()
        for _ in range(5):
            visit(program.pid)
        assert footprint() == first and len(probes(program.pid)) == 1


def die_at_every_step(pid):
    """Returns how many steps there were."""
    killer = compiled("attach_die", "-shared", "-fPIC")
    for step in itertools.count(1):
        environment = {
            **os.environ,
            "LD_PRELOAD": str(killer),
            "DIE_AFTER": str(step),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        done = visit(pid, status=None, env=environment)
        if done.returncode != -signal.SIGKILL:
            assert done.returncode == 0, done.stderr
            return step


@pytest.mark.parametrize("call", ["select", "arithmetic"])
def test_survives_treadle_being_killed_at_every_step(call):
    with waiting(call) as program:
        assert die_at_every_step(program.pid) > 20
        assert redirected_calls(program.pid) == 0
        status = Path(f"/proc/{program.pid}/status").read_text()
        assert "SigBlk:\t0000000000000000" in status


SMALL_STACKS = ["fiber", "nested_fiber", "handler"]


def on_small_stack(place, thread="main"):
    """A program that waits inside one function of attach_stacks.c."""
    # Binding a function lazily would take more stack than is left.
    library = compiled("attach_stacks", "-shared", "-fPIC", "-Wl,-z,now")
    source = f"""if True:
        import ctypes, threading
        wait = ctypes.CDLL("{library}").in_{place}
        threading.Thread(target=lambda: print(wait())).{"run" if thread == "main" else "start"}()
        """
    return running(*PYTHON, "-c", source, says="0")


@pytest.mark.parametrize("thread", ["main", "other"])
@pytest.mark.parametrize("place", SMALL_STACKS)
def test_nothing_is_written_below_a_small_stack(place, thread):
    with on_small_stack(place, thread) as program:
        for _ in range(2):
            visit(program.pid)


def test_being_killed_harms_no_handler_on_an_alternate_stack():
    with on_small_stack("handler") as program:
        assert die_at_every_step(program.pid) > 20


def test_code_is_written_through_the_borrowed_threads_own_memory_file():
    kernel = compiled("attach_own_mem", "-shared", "-fPIC")
    environment = {"LD_PRELOAD": str(kernel), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    with on_small_stack("fiber", "other") as program:
        visit(program.pid, env={**os.environ, **environment})


def test_the_probe_leaves_when_its_recorder_has_died():
    app = script("""
        import select
        print("ready", flush=True)
        while not select.select([0], [], [], 0)[0]:
            pass
        """)
    with running(*PYTHON, app) as program:
        with recording(program.pid) as recorder:
            recorder.kill()
        eventually(lambda: not redirected_calls(program.pid) and not has_ring(program.pid))
        assert attached(program.pid, "20ms")["gils"][0]["takes"] > 0


def test_a_signal_still_wakes_the_program():
    app = script("""
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: print("woken", flush=True))
        print("ready", flush=True)
        sys.stdin.read()
        """)
    with running(*PYTHON, app) as program:
        time.sleep(0.05)
        with recording(program.pid):
            pass
        program.send_signal(signal.SIGUSR1)
        assert program.stdout.readline() == "woken\n"
