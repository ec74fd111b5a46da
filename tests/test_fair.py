"""--gil fair. Long switch intervals keep what is counted here clear of the machine's noise."""

import json
import shutil
import subprocess

import pytest
from support import PROGRAMS, PYTHON, PYTHONS, ROOT, script, treadle

PRELUDE = """
    import json, os, sys, threading, time
    sink, done = os.open(os.devnull, os.O_WRONLY), False

    def spin():
        while not done:
            pass

    def start(target, *args):
        thread = threading.Thread(target=target, args=args, daemon=True)
        thread.start()
        return thread

    def waits(count):
        for _ in range(count):
            before = time.monotonic()
            time.sleep(0.001)
            yield time.monotonic() - before
"""


def run(source, python=PYTHON, policy="fair", **options):
    program = script(PRELUDE + source)
    done = treadle("run", "--gil", policy, "--", *python, program, timeout=60, **options)
    return json.loads(done.stdout)


PROMPT_WAITS = """
    def prompt_waits(count):
        sys.setswitchinterval(0.04)
        start(spin)
        return sum(wait < 0.03 for wait in waits(count))
"""


def test_a_sleeper_does_not_wait_out_the_interval(python):
    assert run(PROMPT_WAITS + "\n    print(prompt_waits(40))", python) > 20


def test_without_the_policy_it_does():
    assert run(PROMPT_WAITS + "\n    print(prompt_waits(12))", policy="stock") < 6


def test_a_fork_child_keeps_the_policy_and_forgets_its_parents_waiters(python):
    source = """
    start(spin), start(spin)
    if not os.fork():
        print(prompt_waits(40), flush=True)
        os._exit(0)
    done = True
    os.wait()
    """
    assert run(PROMPT_WAITS + source, python) > 20


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_a_subinterpreter_has_its_own_policy(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed; scripts/pythons fetches it")
    inner = PRELUDE.replace(", daemon=True", "") + PROMPT_WAITS
    inner += "\n    print(prompt_waits(40), flush=True)\n    done = True"
    source = f"""
    import _interpreters, textwrap
    interpreter = _interpreters.create()
    assert not _interpreters.run_string(interpreter, textwrap.dedent({inner!r}))
    _interpreters.destroy(interpreter)
    """
    assert run(source, PYTHONS[version]) > 20


def test_brief_releases_do_not_starve_a_waiter(python):
    source = """
    def greedy():
        for _ in range(150):
            pause = time.monotonic() + 0.002
            while time.monotonic() < pause:
                pass
            os.write(sink, b"x")
    thread = start(greedy)
    print(sum(thread.is_alive() for _ in waits(20)))
    """
    assert run(source, python) == 20


def test_busy_threads_share_evenly_beside_a_flood_of_prompt_ones():
    source = """
    def flood():
        while not done:
            os.write(sink, b"x")
    def count(index):
        while sum(turns) < 2_000_000:
            turns[index] += 1
    turns = [0] * 3
    for _ in range(4):
        start(flood)
    for thread in [start(count, index) for index in range(3)]:
        thread.join()
    print(turns)
    """
    turns = run(source)
    assert min(turns) > max(turns) / 3


def test_a_huge_interval_still_keeps_others_out(python):
    source = """
    def tick():
        while True:
            time.sleep(0.0005)
            ticks.append(0)
    ticks = []
    start(tick)
    def compute():
        end = time.monotonic() + 0.05
        while time.monotonic() < end:
            pass
    compute()
    sys.setswitchinterval(1000)
    time.sleep(0.02)
    before = len(ticks)
    compute()
    print([before, len(ticks)])
    sys.setswitchinterval(0.005)
    """
    before, after = run(source, python)
    assert 0 < before == after


def test_a_daemon_that_asks_for_the_gil_and_then_ends_does_not_hang_the_exit(python):
    source = """
    import atexit, ctypes, functools, gc
    hold = ctypes.PyDLL(None).usleep
    class Hold:
        __del__ = staticmethod(functools.partial(hold, 30000))
    class Release:
        __del__ = staticmethod(functools.partial(time.sleep, 0.001))
    start(list, waits(10**9))
    gc.collect()
    cycle = [Hold(), Release()]
    cycle.append(cycle)
    print(len(cycle), flush=True)
    del cycle
    atexit.register(hold, 3000)
    """
    assert run(source, python) == 3


def test_waiters_leave_when_a_free_threaded_build_turns_the_gil_off():
    if "3.14t" not in PYTHONS:
        pytest.skip("Python 3.14t is not installed; scripts/pythons fetches it")
    source = """
    def poll():
        while not done:
            time.sleep(0.0001)
    threads = [start(job) for job in (spin, poll, poll, poll)]
    import _bz2, _csv, _ctypes, _decimal, _json, _lzma, _random, _socket, _struct, mmap, select
    done = True
    for thread in threads:
        thread.join()
    print(json.dumps(sys._is_gil_enabled()))
    """
    assert run(source, PYTHONS["3.14t"][:1]) is False


def test_a_random_mix_finishes(python):
    seed = sorted(PYTHONS.values()).index(python)
    done = treadle("run", "--gil", "fair", "--", *python, PROGRAMS / "mix.py", seed, 0.2)
    assert done.stdout == "finished\n"


SAFETY, LIVENESS = [], ["-DLIVENESS"]


@pytest.mark.parametrize(
    ("defines", "verdict"),
    [
        (SAFETY, "errors: 0"),
        (LIVENESS, "errors: 0"),
        ([*SAFETY, "-DNO_RELAY"], "assertion violated"),
        ([*SAFETY, "-DALWAYS_SWITCH"], "invalid end state"),
        ([*LIVENESS, "-DTIMER_RESTARTS"], "acceptance cycle"),
    ],
    ids=["safe", "live", "lost-wake-up", "deadlock", "starvation"],
)
def test_the_model_holds_and_its_broken_variants_do_not(defines, verdict):
    if not shutil.which("spin"):
        pytest.skip("spin is not installed")
    subprocess.run(["spin", *defines, "-a", ROOT / "tests" / "fair.pml"], check=True)
    subprocess.run(["cc", "-w", "-DNOREDUCE", "-DNFAIR=3", "pan.c", "-o", "pan"], check=True)
    search = ["-a", "-f"] if "-DLIVENESS" in defines else []
    found = subprocess.run(["./pan", "-m200000", *search], capture_output=True, text=True).stdout
    assert verdict in found
    assert "too small" not in found
    assert ("Search not completed" in found) == (verdict != "errors: 0")
