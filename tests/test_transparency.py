"""The program keeps its streams, terminal, signals and exit status."""

import os
import pty
import signal
import subprocess

import pytest
from support import PYTHON, TREADLE, record, report, script, treadle

RECORD = [TREADLE, "record", "-o", "out.treadle", "--"]
COUNT_SIGNALS = """
    import signal, sys, time
    seen = []
    signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
    print("ready", flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.2)
    print("seen", len(seen))
"""


def test_streams_arguments_and_status_pass_through():
    code = "import sys; print(sys.argv[1:], input()); sys.exit(7)"
    result = record(*PYTHON, "-c", code, "--help", "+sbt", "--", "", input="typed", status=7)
    assert result["stdout"] == "['--help', '+sbt', '--', ''] typed\n"


def test_the_program_starts_as_it_would_alone():
    look = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"
    wrapper = ["sh", "-c", "trap '' USR1; ulimit -Sn 200; exec \"$@\" <&-", "sh"]
    bare = subprocess.run([*wrapper, "sh", "-c", look], capture_output=True, text=True)
    assert record("sh", "-c", look, wrapper=wrapper)["stdout"] == bare.stdout


def test_a_service_keeps_its_sockets_and_its_watchdog():
    wrapper = ["sh", "-c", 'LISTEN_PID=$$ WATCHDOG_PID=$$ exec "$@"', "sh"]
    result = record("sh", "-c", "echo $$ $LISTEN_PID $WATCHDOG_PID", wrapper=wrapper)
    own, *named = result["stdout"].split()
    assert named == [own, own]


def test_death_by_a_signal_is_mirrored():
    code = "import os; os.kill(os.getpid(), 15)"
    assert record(*PYTHON, "-c", code, status=-signal.SIGTERM)["complete"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "ABRT", "WINCH", "RTMIN"])
def test_a_signal_arrives_exactly_once(send, name):
    number = getattr(signal, f"SIG{name}")
    command = [*RECORD, *PYTHON, script(COUNT_SIGNALS), str(int(number))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, number)
        assert process.communicate(timeout=20)[0] == b"seen 1\n"
    assert process.returncode == 0 and report("out.treadle")["complete"]


def test_ctrl_c_on_a_terminal_leaves_a_whole_trace():
    code = "import sys, time; print('tty', sys.stdin.isatty(), flush=True); time.sleep(30)"
    pid, terminal = pty.fork()
    if not pid:
        os.execv(TREADLE, [*RECORD, *PYTHON, "-c", code])
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline() == b"tty True\r\n"
        screen.write(b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    assert report("out.treadle")["complete"]


def test_a_failed_write_to_standard_output_fails():
    record("true")
    wrapper = ["sh", "-c", '"$@" >/dev/full', "sh"]
    assert "standard output" in treadle("report", "out.treadle", wrapper=wrapper, status=1).stderr
