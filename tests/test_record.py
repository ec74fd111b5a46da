"""Recording: programs whose right answers are known, on every interpreter."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support import (
    BUILD,
    ONE_CPU,
    PYTHON,
    PYTHONS,
    compiled,
    record,
    report,
    script,
    thread_named,
    treadle,
)

MS = 1_000_000


def assert_sound(result):
    assert result["complete"], result["notes"]
    assert result["lost_events"] == 0
    for gil in result["gils"]:
        assert gil["switches"] == gil["interpreter_switches"]
    waited = sum(thread["wait_ns"] for thread in result["threads"])
    assert sum(site["wait_ns"] for site in result["blame"]) + result["handover_ns"] == waited


@pytest.mark.sanitize
def test_known_answers(python):
    program = script("""
        import ctypes, os, sys, threading, time

        def release(times):
            threading.current_thread().name = f"releases-{times}"
            for _ in range(times):
                os.write(sink, b"x")

        def hold():
            time.sleep(0.02)
            start = time.perf_counter_ns()
            libc.usleep(100_000)
            print(time.perf_counter_ns() - start)

        sink, libc = os.open(os.devnull, os.O_WRONLY), ctypes.PyDLL(None)
        sys.setswitchinterval(10)
        for times in 1000, 51000:
            thread = threading.Thread(target=release, args=(times,))
            thread.start()
            thread.join()
        sys.setswitchinterval(0.002)
        for name in "brief \\u4e16\\u754c", "x" * 40:
            thread = threading.Thread(target=int, name=name)
            thread.start()
            thread.join()
        thread = threading.Thread(target=hold, name="holder")
        thread.start()
        while thread.is_alive():
            time.sleep(0.001)
    """)
    result = record(*python, program)
    assert_sound(result)

    few, many = (thread_named(result, f"releases-{n}")["takes"] for n in (1000, 51000))
    assert 1001 <= few <= 1003 and 51001 <= many <= 51003
    for name in "brief 世界", "x" * 40, "MainThread":
        assert thread_named(result, name)["takes"] >= 1

    measured = int(result["stdout"])
    assert 100 * MS <= thread_named(result, "holder")["max_hold_ns"] < measured + 20 * MS
    (gil,) = result["gils"]
    assert (gil["interval_us"], gil["max_interval_us"]) == (2000, 10_000_000)
    stall = next(each for each in result["stalls"] if each["culprit"]["thread"] == "holder")
    assert stall["thread"] == "MainThread" and stall["at"]["source"] == "time.sleep(0.001)"
    assert stall["culprit"]["source"] == "libc.usleep(100_000)"
    assert thread_named(result, "holder")["requested_drops"] >= 1


def test_every_process_of_the_tree(python):
    program = script("""
        import multiprocessing, os, subprocess, sys

        def work():
            print(os.getpid(), flush=True)

        if __name__ == "__main__":
            work()
            for method in "fork", "spawn":
                child = multiprocessing.get_context(method).Process(target=work)
                child.start()
                child.join()
            flags = subprocess._args_from_interpreter_flags()
            os.execv(sys.executable, [sys.executable, *flags, "-c", "pass"])
    """)
    result = record("sh", "-c", '"$@"; true', "sh", *python, program)
    assert_sound(result)
    parent, forked, spawned = map(int, result["stdout"].split())
    pids = [gil["pid"] for gil in result["gils"] if gil["takes"]]
    assert (pids.count(parent), pids.count(forked), pids.count(spawned)) == (2, 1, 1)


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14", "3.15"])
def test_subinterpreters_have_their_own_gils(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    program = script("""
        import threading
        try:
            import _interpreters as interpreters
        except ImportError:
            import _xxsubinterpreters as interpreters

        def run(times):
            interpreter = interpreters.create()
            source = f"import os\\nfor _ in range({times}): os.stat('/')"
            interpreters.run_string(interpreter, source)
            interpreters.destroy(interpreter)

        threads = [threading.Thread(target=run, args=(n,)) for n in (20000, 40000)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """)
    result = record(*PYTHONS[version], program, options=["--switch-interval", "7ms"])
    assert_sound(result)
    own = [gil for gil in result["gils"] if gil["subinterpreter"]]
    assert sorted(gil["takes"] // 10000 for gil in own) == [2, 4]
    assert {gil["interval_us"] for gil in result["gils"]} == {7000}


def test_python_loaded_by_dlopen_and_called_from_c_threads():
    library = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    source = "import os\nfor _ in range(500): os.stat('/')"
    result = record(compiled("embed", "-ldl"), library, source)
    assert_sound(result)
    assert result["stdout"] == "done\n" and len(result["gils"]) == 2
    assert sum(500 < thread["takes"] < 510 for thread in result["threads"][1:]) == 6


@pytest.mark.parametrize("options", [[], ["--ticks"]])
@pytest.mark.parametrize("version", ["system", "3.9", "3.13"])
def test_python_may_be_unloaded_and_loaded_again(version, options):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    library = Path(PYTHONS[version][0]).parents[1] / f"lib/libpython{version}.so"
    if version == "system":
        library = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    result = record(compiled("unload", "-ldl"), library, options=options)
    assert result["stdout"] == "done\n"
    assert sum(gil["takes"] for gil in result["gils"]) // 5000 == 3


@pytest.mark.parametrize("setting", ["0", None])
def test_a_free_threaded_build_with_its_gil_off_says_so(setting):
    if "3.14t" not in PYTHONS:
        pytest.skip("Python 3.14t is not installed")
    program = script("""
        import threading
        def load():
            import json, decimal, sqlite3, ssl
        threads = [threading.Thread(target=load) for _ in range(4)]
        for thread in threads:
            thread.start()
    """)
    result = record(PYTHONS["3.14t"][0], *([f"-Xgil={setting}"] if setting else []), program)
    assert_sound(result)
    assert [(gil["free_threaded"], gil["enabled"]) for gil in result["gils"]] == [(True, False)]
    assert "free-threaded" in result["stderr"] and "GIL" not in result["stderr"]
    assert " holding " not in treadle("report", "out.treadle").stdout


def test_daemon_threads_at_exit_do_no_harm(python):
    program = script("""
        import os, threading, time
        def churn():
            while True:
                os.stat("/")
                sum(range(300))
        for _ in range(8):
            threading.Thread(target=churn, daemon=True).start()
        time.sleep(0.02)
    """)
    assert_sound(record(*python, program, env={**os.environ, "PYTHONMALLOC": "debug"}))


def test_a_native_thread_may_free_its_own_handle():
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).start_jobs(3000)"
    record(*ONE_CPU, *PYTHON, "-c", code, compiled("detached", "-shared", "-fPIC"))


def test_condition_variables_that_look_like_a_gil_need_no_loader_lock():
    # threadpoolctl, which scikit-learn uses, runs Python under that lock in this way.
    program = script("""
        import ctypes, sys, threading
        library, inside, made = ctypes.PyDLL(sys.argv[1]), threading.Event(), threading.Event()
        make_pairs = library.make_pairs
        @ctypes.CFUNCTYPE(ctypes.c_int)
        def visit():
            inside.set()
            return made.wait()
        threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
        inside.wait()
        make_pairs()
        made.set()
        print("end")
    """)
    library = compiled("lookalike", "-shared", "-fPIC")
    assert record("timeout", "20", *PYTHON, program, library)["stdout"] == "end\n"


def test_switch_interval_is_set_from_outside(python):
    code = "import sys; print(sys.getswitchinterval())"
    result = record(*python, "-c", code, options=["--switch-interval", "30ms"])
    assert float(result["stdout"]) == pytest.approx(0.03)
    assert result["gils"][0]["interval_us"] == 30000


@pytest.mark.sanitize
def test_duration_stops_the_recording_and_not_the_program():
    code = "import time, sys\nfor _ in range(80): time.sleep(0.01)\nprint('end'); sys.exit(3)"
    result = record(*PYTHON, "-c", code, options=["--duration", "200ms"], status=3)
    assert_sound(result)
    assert result["stdout"] == "end\n" and 200 * MS <= result["duration_ns"] < 700 * MS


def test_an_existing_preload_is_kept():
    code = "print('libz.so' in open('/proc/self/maps').read())"
    result = record(
        "env",
        *PYTHON,
        "-c",
        code,
        env={**os.environ, "LD_PRELOAD": "libz.so.1", "ASAN_OPTIONS": "verify_asan_link_order=0"},
    )
    assert result["stdout"] == "True\n" and result["gils"][0]["takes"]


def test_the_trace_is_private_and_holds_no_environment():
    secret = "s3cr3t-value"
    command = ["env", f"GIVEN={secret}", *PYTHON, "-c", "pass"]
    record(*command, env={**os.environ, "INHERITED": secret}, umask=0)
    assert os.stat("out.treadle").st_mode & 0o777 == 0o600
    everything = treadle("export", "--format", "jsonl", "-o", "-", "out.treadle").stdout
    assert "MainThread" in everything
    assert secret not in everything + json.dumps(report("out.treadle"))


def test_a_file_is_replaced_only_with_force():
    Path("old").write_text("precious")
    done = treadle("record", "-o", "old", "--", "touch", "ran", status=1)
    assert "--force" in done.stderr and not Path("ran").exists()
    treadle("record", "--force", "-o", "old", "--", "no-such-program", status=127)
    assert Path("old").read_text() == "precious"
    for name in "trace.treadle", "trace-2.treadle":
        assert f"treadle report {name}" in treadle("record", "--", "true").stderr


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["record"], 2, "no program was given"),
        (["record", "--duration", "5x", "--", "true"], 2, "such as 500us"),
        (["record", "--gil", "nice", "--", "true"], 2, "stock or fair"),
        (["record", "--", "no-such-program"], 127, "no-such-program: no such command"),
        (["top", "4242"], 127, "put -p before"),
        (["record", "--", "python3 app.py"], 127, "without quotes"),
        (["record", "--", "DEBUG=1", "python3"], 127, "env NAME=VALUE"),
        (["run", "+sbtdb", "--", "true"], 127, "as two words"),
        (["record", "--", "./app.py"], 126, "interpreter in front"),
        (["record", "--", "./crlf"], 127, "line ends"),
        (["record", "-o", "missing/out", "--", "true"], 1, "folder that exists"),
        (["record", "-o", "/dev/full", "--", "true"], 1, "No space left"),
        (["report"], 2, "no trace was given"),
        (["report", "missing"], 1, "cannot read missing"),
        (["report", "app.py"], 1, "app.py is not a trace"),
        (["report", "."], 1, "it is a folder"),
        (["reprot"], 2, "not a command"),
    ],
)
@pytest.mark.sanitize
def test_bad_input_gets_a_cause_and_a_remedy(words, status, message):
    script("print('hello')\n")
    script("#!/bin/sh\r\ntrue\r\n", "crlf").chmod(0o755)
    stderr = treadle(*words, status=status).stderr
    assert message in stderr and len(stderr.splitlines()) >= 2
    assert not Path("trace.treadle").exists()


def test_a_python_that_cannot_be_seen_is_no_healthy_report():
    result = record("env", "-i", *PYTHON, "-c", "import time; time.sleep(0.4)")
    assert not result["gils"] and not result["complete"]
    assert "Warning" in result["stderr"] and "python3" in " ".join(result["notes"])


def test_a_child_in_the_middle_of_an_exec_is_no_unseen_python():
    if "3.8" not in PYTHONS:
        pytest.skip("Python 3.8 is not installed")
    program = script("""
        import subprocess, threading, time
        def start(environment, end=time.monotonic() + 1.5):
            while time.monotonic() < end:
                subprocess.run(["/bin/true"], env=environment)
        for environment in {}, None:
            threading.Thread(target=start, args=(environment,)).start()
    """)
    assert "was not recorded" not in " ".join(record(*PYTHONS["3.8"], program)["notes"])


def test_an_installed_copy_finds_its_probe(tmp_path):
    root = tmp_path / "a folder"
    install = ["meson", "install", "--no-rebuild", "--quiet", "-C", BUILD, "--destdir", root]
    subprocess.run(install, check=True)
    shutil.move(root / "usr/local", root / "moved")
    subprocess.run([root / "moved/bin/treadle", "record", "--", *PYTHON, "-c", "pass"], check=True)
    assert report("trace.treadle")["gils"][0]["takes"]
