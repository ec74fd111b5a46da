"""record --ticks counts frame entries, and the program cannot tell."""

import subprocess

import pytest
from support import PYTHONS, record, script, thread_named, treadle

COUNTED = """
    import threading

    def leaf(): pass
    def numbers(count): yield from range(count)

    def idle(): pass
    def loops():
        for _ in range(1000): pass
    def sorts(): sorted(range(10_000))
    def calls():
        for _ in range(100_000): leaf()
    def resumes():
        for _ in numbers(10): pass

    for job in idle, idle, loops, sorts, calls, resumes:
        thread = threading.Thread(target=job, name=job.__name__)
        thread.start()
        thread.join()
"""

UNCHANGED = """
    import bdb, cProfile, json, sys, threading

    def depth():
        try: return 1 + depth()
        except RecursionError: return 0
    def down(n): return n and 1 + down(n - 1)
    def leaf(): return 1

    print(depth(), sys.getprofile(), sys.gettrace())

    # From 3.11 such calls use no C stack, however small it is.
    if sys.version_info >= (3, 11):
        sys.setrecursionlimit(1_000_000)
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=lambda: print(down(200_000)))
        thread.start()
        thread.join()

    with cProfile.Profile() as profile:
        for _ in range(7): leaf()
    print([e.callcount for e in profile.getstats() if e.code is leaf.__code__])

    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    down(2)
    sys.setprofile(None)
    print(events)

    events = []
    def tracer(frame, event, arg):
        events.append((event, frame.f_lineno))
        return tracer
    sys.settrace(tracer)
    down(2)
    sys.settrace(None)
    print(events)

    class Stepper(bdb.Bdb):
        def user_line(self, frame): print(frame.f_code.co_name, frame.f_lineno)
    Stepper().runcall(down, 2)

    if hasattr(sys, "monitoring"):
        tools, seen = sys.monitoring, []
        print([tools.get_tool(tool) for tool in range(6)])
        for tool in 4, 3, 0, 5, 2, 1:
            tools.free_tool_id(tool)
            tools.use_tool_id(tool, "mine")
            print(tools.get_events(tool))
            start = tools.events.PY_START
            print(tools.register_callback(tool, start, lambda *_, tool=tool: seen.append(tool)))
            tools.set_local_events(tool, leaf.__code__, start)
        leaf()
        print(sorted(seen))
"""


def test_a_tick_is_a_frame_entry_or_resumption(python):
    result = record(*python, script(COUNTED), options=["--ticks"])
    base = [thread for thread in result["threads"] if thread["name"] == "idle"][-1]["ticks"]
    extra = {
        name: thread_named(result, name)["ticks"] - base
        for name in ("loops", "sorts", "calls", "resumes")
    }
    assert extra == {"loops": 0, "sorts": 0, "calls": 100_000, "resumes": 11}
    assert "ticks are missing" not in result["stderr"]


def test_recursion_profilers_and_debuggers_work_as_without_it(python):
    command = [*python, script(UNCHANGED)]
    plain = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert record(*command, options=["--ticks"])["stdout"] == plain


@pytest.mark.parametrize("version", ["3.8", "3.11", "3.12", "3.15"])
def test_the_last_hold_and_a_fork_child_are_counted(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed; scripts/pythons fetches it")
    program = script("""
        import os
        def leaf(): pass
        if os.fork(): os.wait()
        for _ in range(500_000): leaf()
        os._exit(0)
    """)
    threads = record(*PYTHONS[version], program, options=["--ticks"])["threads"]
    assert [thread["ticks"] // 100_000 for thread in threads] == [5, 5]


def test_ticks_that_a_debugger_displaced_are_reported():
    if "3.11" not in PYTHONS:
        pytest.skip("Python 3.11 is not installed; scripts/pythons fetches it")
    program = script("import sys, time; sys.settrace(lambda *_: None); time.sleep(0.001)")
    record(*PYTHONS["3.11"], program, options=["--ticks"])
    assert "ticks are missing" in treadle("report", "out.treadle").stdout
