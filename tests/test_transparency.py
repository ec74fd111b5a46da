"""The program keeps its streams, terminal, signals and exit status."""

import os
import pty
import select
import signal
import socket
import struct
import subprocess

import pytest
from background import Job
from support import PYTHON, TREADLE, compiled, record, report, script, treadle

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


@pytest.mark.parametrize("parent", ["record", "watch --listen off", "top", "run --bind db"])
def test_what_the_program_closes_is_closed(parent):
    ready, told = os.pipe()
    server = socket.create_server(("127.0.0.1", 0))
    code = f"""import os, socket, time
with socket.socket(fileno={server.fileno()}) as server: address = server.getsockname()
input(); socket.create_server(address)
os.close(0); os.close(1); os.close({told}); time.sleep(60)"""
    command = [TREADLE, *parent.split(), "--", *PYTHON, "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, pass_fds=[told, server.fileno()], **pipes) as process:
        try:
            os.close(told)
            server.close()
            process.stdin.write(b"\n")
            # top's own lines go to standard output.
            for pipe in [ready] if parent == "top" else [ready, process.stdout.fileno()]:
                assert select.select([pipe], [], [], 10)[0] and not os.read(pipe, 1)
            with pytest.raises(BrokenPipeError):
                process.stdin.write(b"\n")
        finally:
            process.terminate()
            os.close(ready)
    assert process.returncode == -signal.SIGTERM


def after(preparation):
    """A wrapper that changes its own process, then becomes the command."""
    start = "import ctypes, fcntl, os, signal, sys; libc = ctypes.CDLL(None)"
    return [*PYTHON, "-c", f"{start}; {preparation}; os.execv(sys.argv[1], sys.argv[1:])"]


def test_what_exec_keeps_and_fork_does_not_reaches_the_program():
    wrapper = after("signal.alarm(1000); libc.prctl(36, 1); libc.prctl(1, 9)")
    program = script("""
        import ctypes, signal
        subreaper, death = ctypes.c_int(), ctypes.c_int()
        ctypes.CDLL(None).prctl(37, ctypes.byref(subreaper))
        ctypes.CDLL(None).prctl(2, ctypes.byref(death))
        print(signal.alarm(0) > 900, subreaper.value, death.value)
    """)
    assert record(*PYTHON, program, wrapper=wrapper)["stdout"] == "True 1 9\n"


def test_a_record_lock_taken_for_the_program_stays_taken():
    wrapper = after("fcntl.lockf(libc.creat(b'lock', 0o600), fcntl.LOCK_EX)")
    rival = "import fcntl; fcntl.lockf(open('lock', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    assert "BlockingIOError" in record(*PYTHON, "-c", rival, wrapper=wrapper, status=1)["stderr"]


def test_a_crash_of_the_recorder_does_not_end_the_service():
    environment = {**os.environ, "LD_PRELOAD": str(compiled("crash_on_cue", "-shared", "-fPIC"))}
    service = "trap 'exit 7' TERM; touch crash; while :; do sleep 0.01; done"
    with Job(*RECORD, "sh", "-c", service, env=environment) as job:
        job.expect("the recording has crashed")
        assert job.finish(signal.SIGTERM) == 7


def test_a_sanitized_program_with_defaults_of_its_own_starts():
    program = compiled("own_asan_options", "-fsanitize=address")
    assert record("sh", "-c", program)["stdout"] == "started\n"
    assert treadle("run", "--bind", "db", "--", program).stdout == "started\n"


def test_a_script_learns_its_name_as_it_was_written():
    script("#!/bin/sh\necho $0\n", "tool").chmod(0o755)
    assert record("./tool")["stdout"] == treadle("run", "./tool").stdout == "./tool\n"


def test_a_scheduling_policy_that_fork_resets_reaches_the_program():
    wrapper = after("os.sched_setscheduler(0, 5 | os.SCHED_RESET_ON_FORK, os.sched_param(0))")
    result = record(*PYTHON, "-c", "import os; print(os.sched_getscheduler(0))", wrapper=wrapper)
    assert int(result["stdout"]) == os.SCHED_IDLE | os.SCHED_RESET_ON_FORK


@pytest.mark.sanitize
@pytest.mark.parametrize("abstract", [False, True])
def test_notifications_come_from_the_process_that_the_manager_started(abstract):
    program = script("""
        import os, socket, struct
        def notify(text, *fds):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
                socket.send_fds(line, [text.encode()], fds)
        def barrier():
            ours, theirs = os.pipe()
            notify("BARRIER=1", theirs)
            os.close(theirs)
            os.read(ours, 1)
        notify(f"READY=1\\nMAINPID={os.getpid()}")
        if not os.fork():
            notify("STATUS=worker")
            barrier()
            os._exit(0)
        os.wait()
        barrier()
        notify("STOPPING=1")
        os._exit(0)
    """)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(20)
        manager.bind("" if abstract else os.path.abspath("s"))
        address = os.fsdecode(manager.getsockname()).replace("\0", "@")
        with Job(*RECORD, *PYTHON, program, env={**os.environ, "NOTIFY_SOCKET": address}) as job:
            heard = []
            for _ in range(5):
                text, ((*_, sender), *rights), *_ = manager.recvmsg(4096, 4096)
                is_main = struct.unpack("3i", sender)[0] == job.process.pid
                heard.append((text.decode().strip(), is_main, len(rights)))
                for *_, fd in rights:
                    os.close(*struct.unpack("i", fd))
            assert job.finish() == 0
    assert heard == [
        ("READY=1", True, 0),
        ("STATUS=worker", False, 0),
        ("BARRIER=1", False, 1),
        ("BARRIER=1", True, 1),
        ("STOPPING=1", True, 0),
    ]
