"""Software that other people wrote runs as it does bare, and is recorded correctly."""

import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from background import Job, eventually, get, gunicorn, line_with, listener
from support import CACHE, PROGRAMS, PYTHON, PYTHONS, TREADLE, record, report, script, treadle

SLOW = line_with(PROGRAMS / "service.py", "the slow line")
ON_CUE = PROGRAMS / "on_cue.py"
HOLDING = line_with(ON_CUE, "the holding line")


@pytest.fixture
def service():
    """A folder that holds service.py and that any user can read."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copy(PROGRAMS / "service.py", folder)
        yield folder


def recording(*command, **options):
    return Job(TREADLE, "record", "-o", "out.treadle", "--", *command, **options)


def stall(url):
    """Asks for the slow page amid quick ones."""
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(get, f"{url}/slow")
        while not slow.done():
            get(url)
    assert slow.result() == "done"


def sound(result):
    """The probe saw every hand-over that the interpreters counted."""
    assert result["complete"]
    assert result["gils"]
    assert all(gil["switches"] == gil["interpreter_switches"] for gil in result["gils"])
    return result


def culprit(result):
    site = result["stalls"][0]["culprit"]
    return Path(site["file"]).name, site["line"]


def blamed(result):
    site = result["blame"][0]
    return Path(site["file"]).name, site["line"]


def test_the_first_screen_names_the_slow_line_of_flask_under_gunicorn(service):
    with listener() as (fd, url):
        command = gunicorn(fd, "--chdir", service, "--threads", 4)
        with recording(*command, pass_fds=[fd]) as job:
            get(url)
            # The worker's main thread wakes once a second, so it may sleep through a stall.
            for _ in range(3):
                stall(url)
            assert job.finish(signal.SIGTERM) == 0

    assert culprit(sound(report("out.treadle"))) == ("service.py", SLOW)
    first_screen = "\n".join(treadle("report", "out.treadle").stdout.splitlines()[:24])
    assert f"service.py:{SLOW}" in first_screen
    assert "libc.usleep(300_000)" in first_screen


def test_gunicorn_workers_that_change_user_recycle_and_reload(service):
    user = 65534 if os.geteuid() == 0 else os.geteuid()
    with listener() as (fd, url):
        options = ("--threads", 2, "--preload", "--max-requests", 5, "--user", user)
        with recording(*gunicorn(fd, "--chdir", service, *options), pass_fds=[fd]) as job:
            answers = {ask_again(url) for _ in range(16)}
            job.process.send_signal(signal.SIGHUP)
            job.expect("Hang up")
            answers.add(eventually(lambda: {ask_again(url)} - answers).pop())
            assert job.finish(signal.SIGTERM) == 0

    workers = {int(answer.split()[0]) for answer in answers}
    assert len(workers) >= 3
    assert {int(answer.split()[1]) for answer in answers} == {user}
    assert workers <= {gil["pid"] for gil in sound(report("out.treadle"))["gils"] if gil["takes"]}


def ask_again(url):
    """With or without treadle, a gunicorn worker that is leaving drops what it has accepted."""
    try:
        return get(url)
    except OSError:
        return get(url)


def test_python_embedded_in_uwsgi(service):
    with listener() as (fd, url):
        command = ["uwsgi", "--plugin", "python3", "--master", "--die-on-term", "--threads", 4]
        command += ["--http-socket", f"fd://{fd}", "--chdir", service, "--module", "service:app"]
        with recording(*command, pass_fds=[fd]) as job:
            worker = int(get(url).split()[0])
            for _ in range(2):
                stall(url)
            assert job.finish(signal.SIGTERM) == 0

    result = sound(report("out.treadle"))
    assert worker in {gil["pid"] for gil in result["gils"]}
    assert culprit(result) == ("service.py", SLOW)


def test_gevent_blames_the_greenlet_that_was_running():
    app = script("""
        from gevent import monkey; monkey.patch_all()
        import ctypes, gevent
        sleep = monkey.get_original("time", "sleep")

        def tick():
            for _ in range(100):
                sleep(0.002)

        def polite():
            for _ in range(20):
                gevent.sleep(0.005)
            return "polite"

        def greedy():
            gevent.sleep(0.05)
            ctypes.PyDLL(None).usleep(300_000)  # greedy
            return "greedy"

        ticker = gevent.get_hub().threadpool.spawn(tick)
        jobs = [gevent.spawn(greedy), gevent.spawn(polite)]
        print([job.get() for job in jobs], ticker.get())
    """)
    result = sound(record(*PYTHON, app))
    assert result["stdout"] == "['greedy', 'polite'] None\n"
    assert culprit(result) == ("app.py", line_with(app, "greedy"))


def test_the_condition_variables_of_openblas_are_not_taken_for_a_gil():
    app = script("""
        import hashlib, numpy, threading, time
        a = numpy.arange(400 * 400.0).reshape(400, 400) % 7
        results = []

        def multiply():
            for _ in range(5):
                results.append(hashlib.md5((a @ a).tobytes()).hexdigest())
                time.sleep(0.03)

        threads = [threading.Thread(target=multiply, name=f"multiply{i}") for i in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(set(results), "openblas" in open("/proc/self/maps").read())
    """)
    settings = {**os.environ, "OPENBLAS_NUM_THREADS": "2", "OPENBLAS_THREAD_TIMEOUT": "4"}
    bare = subprocess.run([*PYTHON, app], capture_output=True, text=True, env=settings)
    result = sound(record(*PYTHON, app, env=settings))
    assert result["stdout"] == bare.stdout and "True" in bare.stdout
    assert len(result["gils"]) == 1
    users = {thread["name"] for thread in result["threads"] if thread["takes"]}
    assert users == {"MainThread", "multiply0", "multiply1"}


def test_a_virtual_environment_and_its_packages_are_not_the_users_code():
    subprocess.run([*PYTHON, "-m", "venv", "--without-pip", ".venv"], check=True)
    (packages,) = Path(".venv").glob("lib/*/site-packages")
    shutil.copy(ON_CUE, packages)
    app = script("import on_cue  # the import\n")
    result = sound(record(".venv/bin/python", app, input="hold 0.3\n"))
    assert culprit(result) == ("app.py", 1)


def test_uv_run_in_front_of_python():
    uv = shutil.which("uv", path=f"{CACHE}/uv/bin:{os.environ['PATH']}")
    if not uv:
        pytest.skip("uv is not installed")
    command = [uv, "run", "--offline", "--no-cache", "--no-project", "--python", *PYTHON, ON_CUE]
    result = sound(record(*command, input="hold 0.3\nfinish 5\n", status=5))
    assert culprit(result) == ("on_cue.py", HOLDING)


def test_a_program_that_daemonises_and_closes_every_descriptor():
    app = script(f"""
        import os, runpy, sys, time
        for _ in range(2):
            if os.fork():
                os._exit(0)
            os.setsid()
        os.closerange(0, 4096)
        # Whatever still wrote to an old descriptor would now write here.
        files = [os.open("bait", os.O_RDWR | os.O_CREAT) for _ in range(64)]
        sys.stdin, sys.stdout = open("cues"), open("said", "w")
        runpy.run_path({str(ON_CUE)!r})
        print(os.getpid(), len(os.listdir("/proc/self/fd")), flush=True)
    """)
    Path("cues").write_text("hold 0.3\n")
    result = sound(record(*PYTHON, app))
    *said, pid, descriptors = Path("said").read_text().split()
    assert said == ["ready", "did", "hold"]
    assert int(descriptors) == 64 + 3
    assert Path("bait").read_bytes() == b""
    assert int(pid) in {gil["pid"] for gil in result["gils"]}
    assert culprit(result) == ("on_cue.py", HOLDING)


@pytest.mark.parametrize("outside", [True, False])
def test_a_program_with_its_own_preloaded_allocator(outside):
    app = script(f"""
        import ctypes, os, runpy
        assert ctypes.CDLL(None).mallctl
        if not os.fork():
            runpy.run_path({str(ON_CUE)!r})
            os._exit(0)
        assert os.wait()[1] == 0
    """)
    # Its background threads wait on condition variables, from before any constructor has run.
    settings = {**os.environ, "MALLOC_CONF": "background_thread:true", "PYTHONMALLOC": "malloc"}
    command = [*PYTHON, app]
    if outside:
        settings["LD_PRELOAD"] = "libjemalloc.so.2"
        settings["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    else:
        command = ["sh", "-c", 'LD_PRELOAD="libjemalloc.so.2 $LD_PRELOAD" exec "$@"', "-", *command]
    result = sound(record(*command, env=settings, input="hold 0.3\n"))
    assert len(result["gils"]) == 2
    assert culprit(result) == ("on_cue.py", HOLDING)


def test_asyncio_beside_a_busy_executor_thread():
    app = script("""
        import asyncio, time

        def crunch(end):
            while time.monotonic() < end: sum(range(100))  # busy

        async def main():
            busy = asyncio.get_running_loop().run_in_executor(None, crunch, time.monotonic() + 1)
            while not busy.done():
                await asyncio.sleep(0.001)

        crunch(time.monotonic() + 1)  # a long start must not hide what follows
        asyncio.run(main())
    """)
    result = sound(record(*PYTHON, app))
    assert blamed(result) == ("app.py", line_with(app, "busy"))
    assert "convoy" in [finding["kind"] for finding in result["findings"]]


def test_a_huge_dump_in_a_thread_pool_still_blocks_the_event_loop():
    app = script("""
        import asyncio, json
        ROWS = [{"id": 1, "score": 1 / 7}] * 400_000

        def export():
            return json.dumps(ROWS)  # dump

        async def main():
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(None, int)
            dump = loop.run_in_executor(None, export)
            while not dump.done():
                await asyncio.sleep(0.001)

        asyncio.run(main())
    """)
    result = sound(record(*PYTHON, app))
    assert result["stalls"][0]["thread"] == "MainThread"
    assert culprit(result) == ("app.py", line_with(app, "dump"))
    assert "long-hold" in [finding["kind"] for finding in result["findings"]]


def test_a_collector_pause_is_told_from_the_line_that_set_it_off():
    app = script("""
        import gc, os, threading, time

        def tick():
            while True:
                time.sleep(0.002)

        gc.disable()
        heap = [[] for _ in range(2_000_000)]
        threading.Thread(target=tick, daemon=True).start()
        for _ in range(3):
            time.sleep(0.01)
            gc.collect()
        os._exit(0)
    """)
    assert "gc-pause" in [finding["kind"] for finding in record(*PYTHON, app)["findings"]]


def test_a_library_that_sets_the_switch_interval_to_100_seconds():
    app = script("""
        import sys, threading, time
        sys.setswitchinterval(100)
        other = threading.Thread(target=time.sleep, args=(0.05,))
        other.start()
        end = time.thread_time() + 0.25
        while time.thread_time() < end: pass  # busy
        other.join()
    """)
    result = sound(record(*PYTHON, app))
    assert result["gils"][0]["interval_us"] == 100_000_000
    assert culprit(result) == ("app.py", line_with(app, "busy"))
    assert any("setswitchinterval" in finding["advice"] for finding in result["findings"])


def test_each_of_several_gils_gets_its_own_waits():
    if "3.14" not in PYTHONS:
        pytest.skip("Python 3.14 is not installed; scripts/pythons fetches it")
    app = script("""
        import threading, time
        from concurrent import interpreters

        INNER = '''
        import threading, time
        def crunch(end=time.monotonic() + 0.5):
            while time.monotonic() < end: pass
        other = threading.Thread(target=crunch)
        other.start()
        crunch()
        other.join()
        '''
        inner = interpreters.create()
        host = threading.Thread(target=inner.exec, args=(INNER,), name="host")
        host.start()
        while host.is_alive():
            time.sleep(0.002)
        inner.close()
    """)
    result = sound(record(*PYTHONS["3.14"], app))
    calm, busy = sorted(result["gils"], key=lambda gil: gil["wait_ns"])
    assert busy["subinterpreter"] and busy["wait_ns"] > 0.1e9 and not calm["subinterpreter"]
    assert result["blame"][0]["function"] == "crunch"
