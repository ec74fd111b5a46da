"""The hooks on blocking calls, in programs that are more than a plain Python."""

import shutil
import subprocess
from pathlib import Path

import pytest
from attach_support import recording, running
from support import PROGRAMS, PYTHON, PYTHONS, compiled, record, script


def libpython(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    return Path(PYTHONS[version][0]).parents[1] / f"lib/libpython{version}.so"


def test_a_state_that_is_lent_to_another_thread_is_not_read_by_its_first():
    result = record(compiled("lend_state", "-ldl"), libpython("3.13"))
    assert result["stdout"] == "done\n"
    # Only the first thread sleeps, and it runs no Python meanwhile.
    sleeps = [each for each in result["waits"] if each["kind"] == "sleep"]
    assert sleeps
    assert not [each for each in sleeps if not each["sampled"] and each["at"]["file"] == "<string>"]


def test_an_allocator_may_call_a_hook_as_it_starts():
    assert record(compiled("early_allocator"))["stdout"] == "done\n"


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
@pytest.mark.parametrize("in_front", [[], ["env"]])
def test_musl_keeps_its_64_bit_variants_and_finds_no_error_of_the_loader(in_front):
    subprocess.run(["musl-gcc", PROGRAMS / "large_files.c", "-o", "large_files"], check=True)
    assert record(*in_front, "./large_files")["stdout"] == "no error\n1\n"


def test_a_native_thread_that_is_cancelled_after_an_attach_cleans_up():
    module = compiled("cancelled", "-shared", "-fPIC", "-fexceptions")
    program = script(f"""
        import ctypes, sys
        module = ctypes.CDLL({str(module)!r})
        print("ready", flush=True)
        input()
        print(module.PyInit_cancelled(), flush=True)
        sys.stdin.read()
    """)
    with running(*PYTHON, program) as process, recording(process.pid):
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "8\n"


@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_python_may_be_unloaded_after_an_attach(version):
    with running(compiled("unload_on_cue", "-ldl"), libpython(version), says="done") as process:
        with recording(process.pid):
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "unloaded\n"
        print(file=process.stdin, flush=True)
