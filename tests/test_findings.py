"""Blame and findings: each rule with a planted cause, and with a near miss."""

import os

import pytest
from support import PYTHON, finding, own_findings, record, refusing, script, treadle

BESIDE_A_SLEEPER = """
    import ctypes, gc, os, sys, threading, time
    libc = ctypes.PyDLL(None)
    {setup}
    def culprit():
        time.sleep(0.02)
        {body}
        time.sleep(0.002)
    thread = threading.Thread(target=culprit, name="culprit")
    thread.start()
    while thread.is_alive():
        time.sleep({pause})
"""
SPIN = "end = time.monotonic() + {}\n        while time.monotonic() < end: pass"


def beside_a_sleeper(body, setup="", pause=0.001, python=PYTHON, **settings):
    source = BESIDE_A_SLEEPER.format(body=body, setup=setup, pause=pause)
    return record(*python, script(source), **settings)


def test_no_starvation_when_releases_are_rarer_than_the_interval():
    body = "for _ in range(20):\n            " + SPIN.format(0.012).replace("\n", "\n    ")
    assert not finding(beside_a_sleeper(body + "\n            os.stat('/')"), "starvation")


@pytest.mark.parametrize("refused", [(), ("perf_event_open", "process_vm_readv")])
def test_a_long_hold_is_blamed_on_its_line(python, refused):
    wrapper = refusing(*refused) if refused else ()
    result = beside_a_sleeper("libc.usleep(60_000)", python=python, wrapper=wrapper)
    assert finding(result, "long-hold")["site"]["source"] == "libc.usleep(60_000)"
    assert result["stalls"][0]["culprit"]["line"] == 6


def test_short_holds_are_blamed_on_their_work_and_not_on_the_call_that_ends_them(python):
    setup = "first, second = libc.usleep, libc.usleep"
    steps = ["for _ in range(200):", "first(2400)", "second(600)", "time.sleep(0.0003)"]
    result = beside_a_sleeper("\n            ".join(steps), setup, 0.0001, python)
    blamed = {site["source"]: site["wait_ns"] for site in result["blame"]}
    assert blamed["first(2400)"] > blamed["second(600)"] > 0
    assert blamed["first(2400)"] + blamed["second(600)"] > 0.8 * sum(blamed.values())


def test_a_sample_of_a_long_hold_does_not_stand_for_short_ones_that_end_alike():
    steps = [
        "for n in range(3000):",
        "n % 1000 or libc.usleep(30_000)",
        "libc.usleep(100)",
        "time.sleep(0.0001)",
    ]
    result = beside_a_sleeper("\n            ".join(steps), "sys.setswitchinterval(1)", 0.0001)
    (slow,) = (site for site in result["blame"] if "30_000" in site["source"])
    assert 60e6 < slow["wait_ns"] < 3.5 * slow["max_hold_ns"] + 30e6


def test_the_report_says_when_it_has_only_the_ends_of_holds():
    for wrapper, says in ((), False), (refusing("process_vm_readv"), True):
        beside_a_sleeper("libc.usleep(60_000)", wrapper=wrapper)
        assert (
            "where holds ended" in " ".join(treadle("report", "out.treadle").stdout.split())
        ) == says


def test_a_line_with_a_generator_expression_is_one_site():
    line = "sum(libc.usleep(30_000) for _ in 'ab'); libc.usleep(30_000); len('')"
    result = beside_a_sleeper(line)
    assert [site["function"] for site in result["blame"] if site["line"] == 6] == ["culprit"]


@pytest.mark.parametrize("policy", ["stock", "fair"])
def test_the_trace_says_which_policy_was_on(policy):
    result = record(*PYTHON, "-c", "pass", options=["--gil", policy])
    assert result.get("gil_policy", "stock") == policy


def test_a_slow_operator_is_blamed_though_the_drop_comes_lines_later():
    result = beside_a_sleeper("x = base ** 1_500_000\n        y = 1", "base = 7")
    assert finding(result, "long-hold")["site"]["source"] == "x = base ** 1_500_000"


@pytest.mark.parametrize(
    "body, pause", [("libc.usleep(8000)", 0.001), ("libc.usleep(60_000)", 0.3)]
)
def test_no_long_hold_when_it_is_short_or_nobody_waits(body, pause):
    assert not finding(beside_a_sleeper(body, pause=pause), "long-hold")


def test_a_huge_switch_interval_is_named_as_the_cause():
    result = beside_a_sleeper(SPIN.format(0.15), "sys.setswitchinterval(100)")
    assert "100 s" in finding(result, "long-hold")["text"]
    assert "setswitchinterval" in finding(result, "long-hold")["advice"]


def test_gc_pause(python):
    heap = "gc.disable(); heap = [[] for _ in range(2_000_000)]"
    result = beside_a_sleeper("gc.collect(); len('')", heap, python=python)
    assert finding(result, "gc-pause")["site"]["line"] == 6
    assert result["stalls"][0]["culprit"]["collecting"]


def test_no_gc_pause_for_a_thread_that_runs_while_a_finaliser_sleeps():
    program = script("""
        import ctypes, gc, threading, time
        class Slow:
            def __del__(self):
                time.sleep(0.2)
        def hold():
            time.sleep(0.03)
            ctypes.PyDLL(None).usleep(60_000)
        def wake():
            for _ in range(100):
                time.sleep(0.001)
        for job in hold, wake:
            threading.Thread(target=job).start()
        cycle = Slow()
        cycle.itself = cycle
        del cycle
        gc.collect()
    """)
    result = record(*PYTHON, program)
    assert finding(result, "long-hold") and not finding(result, "gc-pause")


@pytest.mark.parametrize("threads, fires", [(3, True), (1, False)])
def test_saturated(threads, fires):
    program = script(f"""
        import threading, time
        def spin():
            {SPIN.format(0.4).replace(chr(10), chr(10) + "    ")}
        for _ in range({threads}):
            threading.Thread(target=spin).start()
    """)
    result = record(*PYTHON, program)
    assert bool(finding(result, "saturated")) == fires
    assert not finding(result, "convoy")


def test_a_healthy_program_has_no_findings_and_says_so():
    result = beside_a_sleeper("for _ in range(100): time.sleep(0.002)")
    assert own_findings(result) == []
    assert ("No findings" in result["stderr"]) == (not result["findings"])


def test_stacks_of_every_shape(python):
    program = script("""
        import asyncio, ctypes, threading, time
        hold = ctypes.PyDLL(None).usleep
        def générateur():
            yield hold(12_000)
        async def coroutine():
            hold(12_000)
        def deep(n):
            return deep(n - 1) if n else hold(12_000)
        def jobs():
            time.sleep(0.01)
            for job in "list(générateur())", "asyncio.run(coroutine())", "deep(900)":
                eval(job)
                time.sleep(0.003)
            for n in range(4):
                exec(compile("\\n" * n + "hold(12_000); len('')", f"made{n}.py", "exec"))
                time.sleep(0.003)
        thread = threading.Thread(target=jobs)
        thread.start()
        while thread.is_alive():
            time.sleep(0.0005)
    """)
    result = record(*python, program, wrapper=refusing("process_vm_readv"))
    sites = {(os.path.basename(s["file"]), s["line"], s["function"]): s for s in result["blame"]}
    assert {("app.py", 4, "générateur"), ("app.py", 6, "coroutine")} <= set(sites)
    assert {(f"made{n}.py", n + 1, "<module>") for n in range(4)} <= set(sites)
    stack = sites["app.py", 8, "deep"]["stack"]
    assert sum(frame["function"] == "deep" for frame in stack) == 901


@pytest.mark.parametrize("sampled", [True, False])
def test_more_frames_than_are_kept(sampled):
    program = script("""
        import ctypes, sys, threading, time
        sys.setrecursionlimit(200_000)
        def deep(n):
            return deep(n - 1) if n else ctypes.PyDLL(None).usleep(100_000)
        thread = threading.Thread(target=deep, args=(100_000,))
        thread.start()
        while thread.is_alive():
            time.sleep(0.001)
    """)
    wrapper = ["prlimit", "--cpu=20", *([] if sampled else refusing("process_vm_readv"))]
    result = record(*PYTHON, program, wrapper=wrapper)
    culprit = result["stalls"][0]["culprit"]
    assert culprit["function"] == "deep" and "left out" in culprit["stack"][-1]["function"]
