"""treadle doctor says what is refused, and only that."""

import json
import shutil
import subprocess

import pytest
from support import PYTHON, compiled, kernel_allows, refusing, script, treadle


def checks(*words, **options):
    found = json.loads(treadle("doctor", "--json", *words, **options).stdout)["checks"]
    return {check["name"]: check for check in found}


@pytest.mark.parametrize(
    ("call", "name", "verdict"),
    [
        ("perf_event_open", "Switches", "limited"),
        ("process_vm_readv", "Stacks", "limited"),
        ("ptrace", "Attaching", "limited"),
        ("sched_setaffinity", "Binding", "limited"),
        ("memfd_create", "Recording", "broken"),
    ],
)
def test_a_refused_call_changes_its_own_line_alone(call, name, verdict):
    usual = checks()
    refused = checks(wrapper=refusing(call), status=int(verdict == "broken"))

    assert refused[name]["verdict"] == verdict and call in refused[name]["text"]
    assert {**refused, name: None} == {**usual, name: None}


@pytest.mark.sanitize
def test_a_command_is_examined_but_not_run():
    program = script(f"#!{PYTHON[0]}\nopen('ran', 'w')\n")
    program.chmod(0o755)
    assert checks("--", program)["Program"]["verdict"] == "ok"
    assert not program.with_name("ran").exists()

    assert "statically" in checks("--", compiled("cpu_server", "-static"))["Program"]["text"]
    old = shutil.copy(compiled("cpu_server"), "./python3.6")
    assert "3.7 and later" in checks("--", old)["Program"]["text"]


@pytest.mark.sanitize
def test_a_running_process():
    with subprocess.Popen(
        ["taskset", "1", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(b"\n")
        child.stdin.flush()
        child.stdout.readline()
        found = checks("-p", child.pid)
    assert found["Its CPUs"]["text"].startswith(("0,", "0;"))
    assert found["Its waits"]["verdict"] == "ok"
    assert f"no process {child.pid}" in treadle("doctor", "-p", child.pid, status=1).stderr


def test_a_running_python():
    if not kernel_allows("ptrace"):
        pytest.skip("attaching is not allowed here")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*PYTHON, "-uc", "print(); open(0).read()"], **pipes) as child:
        child.stdout.readline()
        assert checks("-p", child.pid)["Its GIL"]["verdict"] == "ok"


def test_mistakes():
    treadle("doctor", "--", "no-such-command", status=127)
    treadle("doctor", "-p", "1", "--", "true", status=2)


def test_the_text_fits_a_terminal():
    lines = treadle("doctor", wrapper=refusing("perf_event_open", "ptrace")).stdout.splitlines()
    assert lines[0].startswith("Recording") and max(map(len, lines)) <= 80
