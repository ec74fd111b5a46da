"""The fair policy keeps busy threads on one CPU, and the program cannot tell."""

import json
import os
import shutil
import subprocess

import pytest
from bind_support import BOTH, CONFINED, running
from support import (
    PROGRAMS,
    PYTHON,
    PYTHONS,
    TREADLE,
    eventually,
    killing,
    refusing,
    script,
    treadle,
)

pytestmark = pytest.mark.two_cpus
FAIR = ["run", "--gil", "fair", "--"]

SERVER = """
    import os, select, sys, threading
    def spin():
        while True:
            pass
    threads = [threading.Thread(target=spin, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    print(os.getpid(), *(thread.native_id for thread in threads), flush=True)
    while not select.select([0], [], [], 0.002)[0]:
        pass
    sys.stdin.readline()
    sys.stdin.read()
"""


def test_busy_threads_share_a_cpu_only_while_there_are_prompt_ones():
    with running(*CONFINED, TREADLE, *FAIR, *PYTHON, script(SERVER)) as server:
        prompt, *busy = map(int, server.stdout.readline().split())

        def masks():
            return {frozenset(os.sched_getaffinity(tid)) for tid in busy}

        eventually(lambda: [len(mask) for mask in masks()] == [1])
        assert os.sched_getaffinity(prompt) == BOTH
        print(file=server.stdin, flush=True)
        eventually(lambda: masks() == {frozenset(BOTH)})


# They differ in how they start processes, and in how a holder is asked to drop.
@pytest.mark.parametrize("version", ["3.8", "system", "3.15"])
def test_the_program_and_all_that_it_starts_keep_their_own_masks(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed; scripts/pythons fetches it")
    done = treadle(*FAIR, *PYTHONS[version], PROGRAMS / "fair_masks.py", wrapper=CONFINED)
    results = json.loads(done.stdout)
    assert results.pop("own mask stands") and results.pop("another's mask stands")
    assert results == dict.fromkeys(results, 2) and len(results) == 8


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
def test_musl_counts_the_same_cpus_in_a_confined_thread():
    source = PROGRAMS / "count_cpus.c"
    subprocess.run(["musl-gcc", "-D_GNU_SOURCE", source, "-o", "count"], check=True)
    assert treadle(*FAIR, "./count", wrapper=CONFINED).stdout == "2\n"


BRIEF = """
    import threading, time
    def spin():
        while True:
            pass
    for _ in range(2):
        threading.Thread(target=spin, daemon=True).start()
    for _ in range(40):
        time.sleep(0.002)
    print("alive")
"""


@pytest.mark.parametrize("sandbox", [killing, refusing])
@pytest.mark.parametrize("call", ["sched_setaffinity", "sched_setattr"])
def test_a_filter_around_treadle_or_inside_it_does_no_harm(sandbox, call):
    command = [*PYTHON, script(BRIEF)]
    assert treadle(*FAIR, *command, wrapper=sandbox(call)).stdout == "alive\n"
    harmless = refusing("swapon")
    assert treadle(*FAIR, *sandbox(call), *command).stdout == "alive\n"
    assert treadle(*FAIR, *sandbox(call), *command, wrapper=harmless).stdout == "alive\n"
