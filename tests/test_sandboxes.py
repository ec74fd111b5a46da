"""Under a seccomp filter that kills, as in a hardened systemd unit, the program still runs."""

import os
from textwrap import dedent

import pytest
from background import line_with
from support import PYTHON, killing, record, script, treadle

# systemd's @privileged and @resources, as far as treadle could have a use for them.
HARDENED = "capset setfsuid setfsgid setgroups sched_setaffinity set_mempolicy".split()
PROBE_CALLS = "memfd_create ftruncate flock socket connect sendmsg".split()
STALL = """
    import ctypes, threading, time
    def wait():
        while True:
            time.sleep(0.001)
    threading.Thread(target=wait, daemon=True).start()
    ctypes.PyDLL(None).usleep(150_000)  # the holder
    print("end")
"""


def test_a_hardened_unit_is_recorded_with_its_source_lines():
    program = script(STALL)
    result = record(*PYTHON, program, wrapper=killing(*HARDENED))
    site = result["blame"][0]
    assert result["stdout"] == "end\n" and result["complete"]
    assert site["line"] == line_with(program, "the holder") and "usleep" in site["source"]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user takes root")
def test_rights_that_treadle_may_not_take_on_cost_only_the_source_lines(public_folder):
    program = script(f"import os; os.setuid(65534)\n{dedent(STALL)}", public_folder / "app.py")
    result = record(*PYTHON, program, wrapper=killing(*HARDENED))
    assert result["stdout"] == "end\n"
    assert result["blame"][0]["line"] == line_with(program, "the holder")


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


@pytest.mark.parametrize("call", ["memfd_create", "socket", "getrusage"])
def test_a_filter_that_a_wrapper_adds_is_tried_too(call):
    result = record(*killing(call), *PYTHON, "-c", "import time; time.sleep(0.6); print('end')")
    assert result["stdout"] == "end\n" and not result["complete"]
    assert "seccomp filter" in " ".join(result["notes"])


def test_a_harmless_filter_costs_nothing_and_leaves_no_child_to_see():
    code = "import os, contextlib\nwith contextlib.suppress(ChildProcessError): print(os.wait())"
    result = record(*killing("reboot"), *PYTHON, "-c", code)
    assert result["stdout"] == "" and result["complete"] and result["gils"][0]["takes"]


def test_a_program_may_add_a_filter_and_then_fork():
    program = script("""
        import ctypes, os
        seccomp = ctypes.CDLL("libseccomp.so.2")
        seccomp.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
        call = seccomp.seccomp_syscall_resolve_name(b"socket")
        assert not seccomp.seccomp_rule_add(rules, ctypes.c_uint(0x80000000), call, 0)
        assert not seccomp.seccomp_load(rules)
        if os.fork():
            print(os.wait()[1])
    """)
    assert record(*PYTHON, program)["stdout"] == "0\n"
