"""Attaching to running programs: what is recorded, and what is refused."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from attach_support import attached, has_ring, probes, recording, redirected_calls, running, visit
from support import (
    NOBODY,
    PYTHON,
    PYTHONS,
    TREADLE,
    eventually,
    refusing,
    report,
    script,
    thread_named,
    treadle,
)

STALLS = """
    import sys, threading, time
    def hog():
        while True:
            sum(range(1_000_000))
            time.sleep(0.005)
    def handler():
        while True:
            time.sleep(0.001)
    def start():
        threading.Thread(target=hog, name="hog", daemon=True).start()
        threading.Thread(target=handler, name="händler", daemon=True).start()
        threading.Thread(target=time.sleep, args=(600,), name="sleeper", daemon=True).start()
    """
SERVICE = STALLS + "start(); print('ready', flush=True); sys.stdin.read()"
IDLE = "import sys; print('ready', flush=True); sys.stdin.read()"
CAP_SYS_ADMIN = 21
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing user takes root")


def assert_blames_hog(result):
    top = result["blame"][0]
    assert (Path(top["file"]).name, top["line"], top["function"]) == ("app.py", 4, "hog")
    assert thread_named(result, "händler")["wait_ns"] > 0


def children(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_records_exact_events_and_leaves(python):
    with running(*python, script(SERVICE)) as program:
        result = attached(program.pid)
        assert redirected_calls(program.pid) == 0 and not has_ring(program.pid)
    (gil,) = result["gils"]
    assert result["complete"] and gil["pid"] == program.pid
    assert gil["switches"] == gil["interpreter_switches"] > 0
    assert_blames_hog(result)
    assert thread_named(result, "MainThread")["tid"] == program.pid
    assert thread_named(result, "sleeper")["takes"] == 0


@pytest.mark.parametrize("version", ["3.8", "system", "3.15"])
@pytest.mark.sanitize
def test_names_a_holder_that_is_stuck_in_native_code(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    app = script("""
        import ctypes, threading, time
        def stuck():
            time.sleep(0.01)
            ctypes.PyDLL(None).getchar()
        print("ready", flush=True)
        thread = threading.Thread(target=stuck, name="stuck")
        thread.start()
        while thread.is_alive():
            time.sleep(0.001)
        """)
    with running(*PYTHONS[version], app) as program:
        tasks = Path(f"/proc/{program.pid}/task")
        eventually(lambda: any(x.read_text().startswith("0 0x0") for x in tasks.glob("*/syscall")))
        result = attached(program.pid)
    assert thread_named(result, "stuck")["held_ns"] > 0
    assert result["blame"][0]["line"] == 4


def test_finds_a_python_that_was_started_through_the_loader():
    with running("/lib64/ld-linux-x86-64.so.2", *PYTHON, script(SERVICE)) as program:
        assert_blames_hog(attached(program.pid))


@pytest.mark.sanitize
def test_covers_present_forked_and_spawned_workers():
    app = script(
        STALLS
        + """
    import os, subprocess
    def work():
        start()
        time.sleep(600)
    def fork():
        return os.fork() or work()
    if sys.argv[1:]:
        work()
    workers = [fork(), fork()]
    print("ready", flush=True)
    input()
    workers += [fork(), subprocess.Popen([sys.executable, __file__, "spawned"]).pid]
    sys.stdin.read()
    for worker in workers:
        os.kill(worker, 9)
    """
    )
    with running(*PYTHON, app) as server:
        with recording(server.pid):
            print(file=server.stdin, flush=True)
            eventually(lambda: len(children(server.pid)) == 4)
            family = [server.pid, *children(server.pid)]
            spawned = Path(f"/proc/{family[-1]}/task")
            eventually(lambda: len(list(spawned.iterdir())) == 4)
            eventually(lambda: all(map(has_ring, family)))
        assert [redirected_calls(pid) for pid in family] == [0] * 5
    assert {gil["pid"] for gil in report("long.treadle")["gils"]} == set(family)


@pytest.mark.sanitize
def test_reaches_into_other_namespaces():
    isolate = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc"]
    if subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be created here")
    app, hidden = script(SERVICE), Path("hidden").resolve()
    hidden.mkdir()
    inside = (
        f"mount -t tmpfs none {hidden} && cp {app} {hidden} && exec {PYTHON[0]} {hidden}/app.py"
    )
    with running(*isolate, "sh", "-c", inside) as outer:
        (pid,) = children(outer.pid)
        descriptors = os.listdir(f"/proc/{pid}/fd")
        result = attached(outer.pid)
        assert os.listdir(f"/proc/{pid}/fd") == descriptors
    assert_blames_hog(result)
    assert thread_named(result, "MainThread")["tid"] == pid
    assert "sum(range(1_000_000))" in treadle("report", "out.treadle").stdout


def test_records_a_subinterpreter_that_is_already_running():
    if "3.14" not in PYTHONS:
        pytest.skip("Python 3.14 is not installed")
    app = script("""
        import os, sys, threading
        from concurrent import interpreters
        code = "import time; print('ready', flush=True)\\nwhile True: time.sleep(0.001)"
        threading.Thread(target=interpreters.create().exec, args=(code,)).start()
        sys.stdin.read()
        os._exit(0)
        """)
    with running(*PYTHONS["3.14"], app) as program:
        for _ in range(2):
            assert sorted(gil["takes"] > 0 for gil in attached(program.pid)["gils"]) == [
                False,
                True,
            ]


def test_ends_with_the_program():
    with running(*PYTHON, script(SERVICE)) as program, recording(program.pid) as recorder:
        program.stdin.close()
        assert recorder.wait(timeout=20) == 0
        program.stdin = None
    assert report("long.treadle")["complete"]


def test_takes_a_thread_id_and_a_process_that_is_still_starting():
    command = f"echo ready; sleep 0.2; exec {PYTHON[0]} {script(SERVICE)}"
    with running("sh", "-c", command) as program:
        assert [gil["pid"] for gil in attached(program.pid)["gils"]] == [program.pid]
        tasks = f"/proc/{program.pid}/task"
        eventually(lambda: len(os.listdir(tasks)) > 1)
        assert attached(os.listdir(tasks)[-1], "1ms")["gils"][0]["pid"] == program.pid


def test_joins_a_program_that_treadle_started():
    launch = [TREADLE, "run", "--gil", "fair", "--", *PYTHON, script(SERVICE)]
    with running(*launch) as program:
        assert_blames_hog(attached(program.pid))
        assert attached(program.pid, "50ms")["gils"][0]["takes"] > 0
        assert not probes(program.pid)


def test_works_where_writable_code_is_forbidden():
    harden = (
        "import ctypes; print(ctypes.CDLL(None).prctl(65, 1, 0, 0, 0), flush=True); open(0).read()"
    )
    with running(*PYTHON, "-c", harden) as program:
        if program.first_line != "0\n":
            pytest.skip("this kernel has no PR_SET_MDWE")
        assert attached(program.pid, "1ms")["gils"]


@needs_root
@pytest.mark.sanitize
def test_root_reads_no_file_that_the_program_could_not(public_folder):
    for name, mode in [("open.py", 0o644), ("secret.py", 0o640)]:
        (public_folder / name).write_bytes(
            b"\xef\xbb\xbf#\r\n#\r  " + f"{name} caf".encode() + b"\xe9\r\n"
        )
        (public_folder / name).chmod(mode)
    (public_folder / "link.py").symlink_to("secret.py")
    os.mkfifo(public_folder / "pipe.py", 0o666)
    source = f"""if True:
        import sys, threading, time
        names = ["open.py", "secret.py", "link.py", "pipe.py"]
        work = "\\n\\nsum(range(500_000))"
        codes = [compile(work, "{public_folder}/" + name, "exec") for name in names]
        def hog():
            while True:
                for code in codes:
                    exec(code)
        for _ in range(2):
            threading.Thread(target=hog, daemon=True).start()
        print("ready", flush=True)
        sys.stdin.read()
        """
    with running(*NOBODY, *PYTHON, "-c", source) as program:
        files = {Path(each["file"]).name for each in attached(program.pid, "600ms")["blame"]}
    assert files >= {"open.py", "secret.py", "link.py", "pipe.py"}
    text = treadle("report", "out.treadle").stdout
    assert "open.py café" in text and "secret.py caf" not in text


def refusal(pid, **options):
    message = visit(pid, status=1, **options).stderr
    assert not Path("out.treadle").exists()
    return " ".join(message.split())


def test_refuses_a_process_that_is_gone():
    with running("sh", "-c", "echo ready; exec cat") as program:
        pass
    assert "no such process" in refusal(program.pid)


@pytest.mark.sanitize
def test_refuses_a_traced_process():
    seize = "import ctypes, sys; ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0); " + IDLE
    with running(*PYTHON, "-c", IDLE) as program:
        with running(sys.executable, "-c", seize, program.pid) as tracer:
            assert f"already traced by process {tracer.pid}" in refusal(program.pid)
        assert not probes(program.pid)


def test_refuses_when_ptrace_is_filtered():
    with running(*PYTHON, "-c", IDLE) as program:
        message = refusal(program.pid, wrapper=refusing("ptrace"))
        assert "seccomp" in message and "--cap-add SYS_PTRACE" in message
        assert not probes(program.pid)


@needs_root
def test_refuses_another_users_process():
    without = ["setpriv", "--bounding-set=-sys_ptrace,-dac_override"]
    with running(*NOBODY, *PYTHON, "-c", IDLE) as program:
        message = refusal(program.pid, wrapper=without)
        assert "another user (nobody)" in message and "CAP_SYS_PTRACE" in message


@needs_root
def test_an_ordinary_user_attaches_to_its_own(public_folder):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()):
        pytest.skip("kernel.yama.ptrace_scope forbids it here")
    app = shutil.copy(script(SERVICE), public_folder)
    with running(*NOBODY, *PYTHON, app) as program:
        words = ["./treadle", "record", "--duration", "300ms", "-p", str(program.pid)]
        subprocess.run([*NOBODY, *words], cwd=public_folder, check=True)
    assert "sum(range(1_000_000))" in treadle("report", public_folder / "trace.treadle").stdout


def test_refuses_a_program_that_may_not_make_the_ring():
    with running(*refusing("memfd_create"), *PYTHON, script(SERVICE)) as program:
        assert "memfd_create" in refusal(program.pid, wrapper=refusing("reboot"))
        assert redirected_calls(program.pid) == 0


@pytest.mark.sanitize
def test_refuses_a_program_whose_filter_would_kill_it():
    status = dict(x.split(":\t", 1) for x in Path("/proc/self/status").read_text().splitlines())
    if status["Seccomp"] != "0" or not int(status["CapEff"], 16) >> CAP_SYS_ADMIN & 1:
        pytest.skip("reading a filter takes CAP_SYS_ADMIN and no filter of one's own")
    app = script("""
        import ctypes, sys
        seccomp = ctypes.CDLL("libseccomp.so.2")
        seccomp.seccomp_init.restype = ctypes.c_void_p
        allow, kill = 0x7FFF0000, 0x80000000
        rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
        call = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
        assert not seccomp.seccomp_rule_add(rules, ctypes.c_uint32(kill), call, 0)
        assert not seccomp.seccomp_load(rules)
        print("ready", flush=True)
        sys.stdin.read()
        """)
    with running(*PYTHON, app, "memfd_create") as program:
        assert "would kill it for calling memfd_create" in refusal(program.pid)
        assert not probes(program.pid)
        blind = ["setpriv", "--bounding-set=-sys_admin"]
        assert "filter that treadle may not read" in refusal(program.pid, wrapper=blind)
        assert not probes(program.pid)
    with running(*PYTHON, app, "reboot") as program:
        assert attached(program.pid, "1ms")["gils"]


def test_a_stopped_program_stays_stopped():
    def stopped():
        states = Path(f"/proc/{program.pid}/task").glob("*/status")
        return all("T (stopped)" in each.read_text() for each in states)

    with running(*PYTHON, "-c", IDLE) as program:
        program.send_signal(signal.SIGSTOP)
        eventually(stopped)
        visit(program.pid)
        eventually(stopped)
        program.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("option", [["--gil", "fair"], ["--bind", "db"], ["--wrap"], ["--ticks"]])
def test_options_that_need_a_launch_are_usage_errors(option):
    with running(*PYTHON, "-c", IDLE) as program:
        assert option[0] in treadle("record", *option, "-p", program.pid, status=2).stderr
