"""What is left when the program, the recorder, the disk or the file fails."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import (
    BUILD,
    PYTHON,
    TREADLE,
    killing,
    record,
    refusing,
    report,
    script,
    thread_named,
    treadle,
)

RELEASER = """
    import os, sys, threading
    def release():
        for _ in range(int(line)):
            os.write(sink, b"x")
    sink = os.open(os.devnull, os.O_WRONLY)
    for number, line in enumerate(sys.stdin):
        thread = threading.Thread(target=release, name=f"burst-{number}")
        thread.start()
        thread.join()
        print("done", flush=True)
"""


class Releaser(subprocess.Popen):
    """A recorded program that releases the GIL as often as it is told to."""

    def __init__(self):
        command = [TREADLE, "record", "-o", "out.treadle", "--", *PYTHON, script(RELEASER)]
        pipe = subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True)

    def burst(self, times):
        self.stdin.write(b"%d\n" % times)
        assert self.stdout.readline() == b"done\n"


@pytest.mark.sanitize
def test_a_killed_program_keeps_every_event():
    code = "import os\nfor _ in range(100000): os.stat('/')\nos.kill(os.getpid(), 9)"
    killed = record(*PYTHON, "-c", code, status=-9)
    idle = record(*PYTHON, "-c", code.replace("100000", "0"), status=-9)
    assert killed["complete"] and killed["gils"][0]["takes"] == idle["gils"][0]["takes"] + 100000


def test_a_stopped_recorder_costs_events_and_says_how_many():
    with Releaser() as recorder:
        recorder.burst(1)
        recorder.send_signal(signal.SIGSTOP)
        recorder.burst(1_500_000)
        recorder.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        recorder.burst(1000)
    result = report("out.treadle")
    assert not result["complete"] and len(result["notes"]) == 1
    kept = 2 * thread_named(result, "burst-1")["takes"]
    assert result["lost_events"] > 0 and kept + result["lost_events"] == pytest.approx(3e6, abs=40)
    assert thread_named(result, "burst-2")["takes"] > 1000
    text = treadle("report", "out.treadle").stdout
    assert f"{result['lost_events']:,} events were lost" in text and "??" in text


def test_a_killed_recorder_leaves_the_program_running_and_a_trace_that_opens():
    with Releaser() as recorder:
        recorder.burst(1000)
        time.sleep(1)
        recorder.kill()
        recorder.burst(1_500_000)
    result = report("out.treadle")
    assert not result["complete"] and "incomplete" in result["notes"][0]
    assert thread_named(result, "burst-0")["takes"] > 1000


def test_nothing_is_left_behind():
    with Releaser() as recorder:
        recorder.burst(10)
    assert sorted(os.listdir()) == ["app.py", "out.treadle"]
    with pytest.raises(ProcessLookupError):
        os.killpg(recorder.pid, 0)


def test_a_disk_that_fills_stops_the_recording_and_not_the_program():
    code = "import os\nfor _ in range(1500000): os.stat('/')\nprint('end')"
    limit = ["prlimit", "--fsize=1000000"]
    result = record(*PYTHON, "-c", code, wrapper=limit, status=1)
    assert result["stdout"] == "end\n" and "Free some space" in result["stderr"]
    assert not result["complete"] and result["gils"][0]["takes"] > 10000


@pytest.mark.parametrize("call", ["memfd_create", "connect", "flock"])
def test_a_program_that_cannot_make_a_ring_runs_on_and_is_reported(call):
    result = record(*refusing(call), *PYTHON, "-c", "import time; time.sleep(0.4); print('end')")
    assert result["stdout"] == "end\n" and not result["complete"] and result["notes"]


def test_a_filter_that_kills_for_perf_leaves_the_figures_from_proc():
    result = record(*PYTHON, "-c", "print('end')", wrapper=killing("perf_event_open"))
    assert result["stdout"] == "end\n" and result["complete"]
    assert result["cpu_source"] == "proc" and "seccomp" in result["cpu_source_reason"]


def test_few_descriptors():
    program = script("""
        import os, time
        for _ in range(40):
            if not os.fork():
                time.sleep(0.3)
                os._exit(0)
        print(sum(os.wait()[1] == 0 for _ in range(40)))
    """)
    result = record(*PYTHON, program, wrapper=["prlimit", "--nofile=32"])
    assert result["stdout"] == "40\n"
    assert result["complete"] and len(result["gils"]) == 41


@pytest.mark.sanitize
def test_a_program_that_overwrites_its_ring_harms_neither():
    program = script("""
        import ctypes, os, random, time
        time.sleep(0.05)
        rings = [line for line in open("/proc/self/maps") if "memfd:treadle" in line]
        for _ in range(20):
            for _ in range(500):
                os.stat("/")
            junk = random.Random(1).randbytes(1 << 21)
            for line in rings:
                ctypes.memmove(int(line.split("-")[0], 16) + (1 << 12), junk, len(junk))
            time.sleep(0.001)
        print("end")
    """)
    result = record(*PYTHON, program)
    assert result["stdout"] == "end\n" and not result["complete"]
    assert "fell behind" not in " ".join(result["notes"])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sanitize
def test_a_cut_or_damaged_trace_gives_what_is_sound(seed):
    subprocess.run([BUILD / "bench/synthesize", "9e5", "5", "whole"], check=True)
    data, chance = bytearray(Path("whole").read_bytes()), random.Random(seed)
    at = chance.randrange(len(data) // 3, len(data) - 2000) if seed > 1 else 100 + 400 * seed
    if seed % 3 == 2:
        del data[at:]
    else:
        data[at : at + 50] = chance.randbytes(50 if seed % 3 else 7)
    Path("harmed").write_bytes(data)

    whole, harmed = report("whole"), report("harmed")
    assert not harmed["complete"] and len(harmed["notes"]) == 1, json.dumps(harmed["notes"])
    assert ("incomplete" if seed % 3 == 2 else "damaged") in harmed["notes"][0]
    assert 0.25 < harmed["gils"][0]["held_ns"] / whole["gils"][0]["held_ns"] <= 1
    assert harmed["threads"][0]["name"] == "worker-0"


def test_watch_says_when_it_sees_no_gil():
    def log(*command):
        return treadle("watch", "--listen", "off", "--", *command).stderr

    nap = "import time; time.sleep(0.4)"
    blind = log("env", "-i", *PYTHON, "-c", nap)
    assert "no thread has been seen to hold a GIL" in blind and "LD_PRELOAD" in blind
    assert "GIL" not in log(*PYTHON, "-c", "pass")
