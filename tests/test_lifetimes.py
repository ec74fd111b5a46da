"""Threads and GILs that end, and forks, where no hook of the probe's sees it happen."""

import subprocess

import pytest
from support import PYTHON, PYTHONS, record, script


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_subinterpreters_gil_ends_when_it_is_destroyed(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    program = script("""
        import time
        try:
            import _interpreters as interpreters
        except ImportError:
            import _xxsubinterpreters as interpreters
        kept, destroyed = interpreters.create(), interpreters.create()
        interpreters.destroy(destroyed)
        time.sleep(1)
        successor = interpreters.create()
        for each in kept, successor:
            interpreters.run_string(each, "import os\\nfor _ in range(20000): os.stat('/')")
            interpreters.destroy(each)
    """)
    result = record(*PYTHONS[version], program)
    kept, destroyed, successor = (gil for gil in result["gils"] if gil["subinterpreter"])
    assert destroyed["duration_ns"] < 1e9 < kept["duration_ns"]
    assert destroyed["takes"] < 20000 <= min(kept["takes"], successor["takes"])


def test_a_fork_that_hides_stalls_is_noted():
    program = script("""
        import mmap, os, threading, time
        POPULATE_READ = 22
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
        heaps, spent = [], 0
        while spent < 0.04:
            # Page tables without the memory.
            heaps.append(mmap.mmap(-1, 2 << 30, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))
            heaps[-1].madvise(mmap.MADV_NOHUGEPAGE)
            heaps[-1][0] = 1
            heaps[-1].madvise(POPULATE_READ)
            start = time.thread_time()
            if not os.fork():
                os._exit(0)
            spent = time.thread_time() - start
            os.wait()
    """)
    result = record(*PYTHON, program)
    assert not result["complete"] and "some stalls are missing" in " ".join(result["notes"])


@pytest.mark.perf
def test_brief_threads_in_another_pid_namespace_are_listed_once():
    isolated = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a PID namespace")
    program = script("""
        import threading, time
        for number in range(50):
            names = [f"brief-{number}-{n}" for n in range(3)]
            threads = [threading.Thread(target=sum, args=[range(20000)], name=n) for n in names]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        time.sleep(0.1)
    """)
    result = record(*isolated, *PYTHON, program)
    names = [each["name"] for each in result["threads"] if each["pid"] == result["gils"][0]["pid"]]
    brief = [f"brief-{number}-{n}" for number in range(50) for n in range(3)]
    assert sorted(name for name in names if name.startswith("brief-")) == sorted(brief)
    # A thread that was listed twice has the kernel's name. Births can fall between two polls.
    assert names.count("python3") <= 3
