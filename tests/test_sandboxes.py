"""Under a seccomp filter that kills, as in a hardened systemd unit, the program still runs."""

import os
import shutil
import subprocess

import pytest
from background import line_with
from support import NOBODY, PYTHON, killing, record, report, script, treadle

# systemd's @privileged and @resources, as far as treadle could have a use for them.
HARDENED = "capset setfsuid setfsgid setgroups sched_setaffinity set_mempolicy".split()
PROBE_CALLS = "memfd_create ftruncate flock socket connect sendmsg".split()
STALL = """
    import ctypes, threading, time
    def wait():
        for _ in range(20):
            time.sleep(0.001)
    threading.Thread(target=wait).start()
    ctypes.PyDLL(None).usleep(150_000)  # the holder
    print("end")
"""


@pytest.mark.parametrize("user", ["own", "nobody"])
def test_a_hardened_unit_is_recorded_with_its_source_lines(public_folder, user):
    if user == "nobody" and os.geteuid():
        pytest.skip("needs root")
    program, trace = script(STALL, public_folder / "app.py"), public_folder / "out.treadle"
    shutil.copy(killing()[0], public_folder / "filter")
    wrapper = [*(NOBODY if user == "nobody" else []), public_folder / "filter", ",".join(HARDENED)]
    command = [*wrapper, public_folder / "treadle", "record", "-o", trace, "--", *PYTHON, program]
    assert subprocess.check_output(command, text=True) == "end\n"
    site = report(trace)["blame"][0]
    assert site["line"] == line_with(program, "the holder") and "usleep" in site["source"]


def test_doctor_and_try_bind_live_through_a_hardened_unit():
    wrapper = killing(*HARDENED, "ptrace", "process_vm_readv", "perf_event_open")
    assert "sched_setaffinity" in treadle("doctor", wrapper=wrapper).stdout
    done = treadle("run", "--try-bind", "db", "--", "echo", "end", wrapper=wrapper)
    assert done.stdout == "end\n" and "unbound" in done.stderr


@pytest.mark.parametrize("call", [*PROBE_CALLS, "bind", "accept4", "recvmsg"])
def test_a_fatal_call_of_the_probe_is_named_and_not_made(call):
    result = record(*PYTHON, "-c", "print('end')", wrapper=killing(call))
    assert result["stdout"] == "end\n" and not result["complete"]
    notes = " ".join(result["notes"])
    assert f"kills for calling {call}." in notes and "LD_PRELOAD" not in notes


@pytest.mark.parametrize("call", ["process_vm_readv", "memfd_create"])
def test_watch_does_without_a_fatal_call(call):
    words = "watch", "--listen", "off", "--", *PYTHON, script(STALL)
    assert treadle(*words, wrapper=killing(call)).stdout == "end\n"
