"""Event loops in real programs. test_rules_loops.py has the rules' thresholds and wording."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from attach_support import recording
from background import Job, Watch, get, gunicorn, line_with, listener
from support import (
    MODULE,
    PROGRAMS,
    PYTHON,
    PYTHONS,
    TREADLE,
    finding,
    record,
    refusing,
    report,
    script,
    treadle,
)

STALL = PROGRAMS / "stall.py"
SERVICE = PROGRAMS / "async_service.py"
LOOPS = ["asyncio", "uvloop", "trio", "gevent"]


def late_turns(result):
    """By line. Findings would do, but a crowded machine is rightly blamed for a computation."""
    (loop,) = result["loops"]
    stalls = [each for each in loop["stalls"] if each["late_ns"] and each["site"]]
    return {each["site"]["line"]: each for each in reversed(stalls)}


def check_stalls(result):
    assert finding(result, "loop-stall")
    for how, took in json.loads(result["stdout"]).items():
        stall = late_turns(result)[line_with(STALL, how)]
        assert stall["task"] == "job" and sum(stall["time"].values()) == stall["duration_ns"]
        others = stall["time"]["runnable_ns"] + stall["time"]["unknown_ns"]
        assert 0 <= stall["duration_ns"] - took < 5e6 + others


@pytest.mark.parametrize("version", sorted(PYTHONS))
def test_asyncio_stalls_on_every_version(version):
    check_stalls(record(PYTHONS[version][0], STALL, "asyncio"))


@pytest.mark.parametrize("loop", LOOPS[1:])
def test_other_loops_stall(loop):
    result = record(*PYTHON, STALL, loop)
    assert result["loops"][0]["type"] == loop
    check_stalls(result)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_task_that_is_alone_makes_nothing_late(loop):
    result = record(*PYTHON, STALL, loop, "alone")
    assert not finding(result, "loop-stall")
    assert result["loops"][0]["stalls"][1]["duration_ns"] > 150e6


def test_stalls_are_found_without_reading_memory():
    result = record(*PYTHON, STALL, "asyncio", wrapper=refusing("process_vm_readv"))
    assert line_with(STALL, "sleeps") in late_turns(result)


def test_what_follows_a_loop_is_no_turn():
    program = """
        import asyncio, selectors, time
        asyncio.run(asyncio.sleep(0.01))
        end = time.monotonic() + 0.15
        while time.monotonic() < end:
            pass
        asyncio.run(asyncio.sleep(0.01))
        for _ in range(2):
            selectors.EpollSelector().select(0.001)
            time.sleep(0.075)
    """
    (loop,) = record(*PYTHON, script(program))["loops"]
    assert loop["turns"] >= 2 and loop["percentiles"]["max_ns"] < 140e6


def test_a_client_that_waits_is_late_too():
    program = """
        import asyncio, socket, time

        async def main():
            served = asyncio.Event()
            server = await asyncio.start_server(lambda *_: served.set(), "127.0.0.1", 0)
            with socket.create_connection(server.sockets[0].getsockname()) as client:
                await served.wait()
                await asyncio.sleep(0.01)
                client.send(b"?")
                time.sleep(0.15)  # blocks
                await asyncio.sleep(0.01)

        asyncio.run(main())
    """
    found = finding(record(*PYTHON, script(program)), "loop-stall")
    assert found["site"]["line"] == line_with("app.py", "blocks")


@pytest.mark.parametrize("version", sorted({"system", "3.14t"} & set(PYTHONS)))
def test_the_collector_stops_a_single_thread(version):
    program = """
        import asyncio, gc, os, time
        gc.disable()
        heap = [[] for _ in range(500_000)]

        async def main():
            await asyncio.sleep(0.001)
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                gc.collect()  # collects
            await asyncio.sleep(0.001)
            os._exit(0)

        asyncio.run(main())
    """
    result = record(PYTHONS[version][0], script(program))
    assert finding(result, "gc-pause")["site"]["line"] == line_with("app.py", "collects")
    assert not finding(result, "loop-stall")


def check_service(result):
    late = late_turns(result)
    for how in "sleeps", "computes", "calls":
        assert late[line_with(SERVICE, how)]["task"] == how
    assert late[line_with(SERVICE, "calls")]["site"]["state"] == "io"
    spans = {each["name"]: each for each in result["spans"]}
    assert spans["GET /sleeps"]["slowest"][0]["culprit"]["line"] == line_with(SERVICE, "sleeps")
    return spans


def visit_service(url):
    for path in "items/1?token=secret", "sleeps", "computes", "calls", "items/2":
        get(f"{url}/{path}")


@pytest.mark.parametrize("loop", LOOPS[:2])
def test_uvicorn_launched(loop):
    words = TREADLE, "record", "-o", "out.treadle", "--", *PYTHON, SERVICE, loop
    with Job(*words, env=MODULE) as job:
        url = job.expect(r"serving (\S+)")[1]
        visit_service(url)
        job.finish(signal.SIGTERM)
    spans = check_service(report("out.treadle"))
    assert set(spans) == {"GET /items/{number}", "GET /sleeps", "GET /computes", "GET /calls"}


@pytest.mark.parametrize("loop", LOOPS[:2])
def test_uvicorn_attached(loop):
    with Job(*PYTHON, SERVICE, loop, env=MODULE) as job:
        url = job.expect(r"serving (\S+)")[1]
        get(f"{url}/items/1")
        with recording(job.process.pid, "healthy.treadle"), ThreadPoolExecutor(4) as clients:
            list(clients.map(get, [f"{url}/items/{number}" for number in [150, 1, 2, 3] * 3]))
        with recording(job.process.pid, "faulty.treadle"):
            visit_service(url)
    healthy = report("healthy.treadle")
    assert healthy["loops"][0]["type"] == loop and not finding(healthy, "loop-stall")
    check_service(report("faulty.treadle"))


def test_watch_saves_a_stalled_loop():
    with Watch("--keep", "2s", "--", *PYTHON, SERVICE, "uvloop", env=MODULE) as watch:
        url = watch.expect(r"serving (\S+)")[1]
        get(f"{url}/items/1")
        get(f"{url}/sleeps")
        line = line_with(SERVICE, "sleeps")
        saved = watch.expect(rf"event loop .* sleeping at async_service.py:{line} .* saved (\S+)")[
            1
        ]
        assert watch.total("treadle_loop_stalls_total") >= 1
        assert watch.total("treadle_loop_busy_seconds_total") >= 0.2
        assert watch.total("treadle_loop_turn_duration_seconds_sum") >= 0.2
    clip = report(saved)
    assert line in late_turns(clip) and clip["start_time"]
    assert "GET /sleeps" in [each["name"] for each in clip["spans"]]


def test_top_shows_a_loops_load():
    lines = treadle("top", "--plain", "--interval", "250ms", "--", *PYTHON, STALL, "asyncio").stdout
    assert re.search(
        r"^loop: asyncio in MainThread \(\d+\): busy \S*\d\d%, longest turn [\d.]+ m?s$",
        lines,
        re.M,
    )


def test_a_synchronous_server_has_no_loop():
    with listener() as (fd, url):
        words = TREADLE, "record", "-o", "out.treadle", "--", *gunicorn(fd)
        with Job(*words, pass_fds=[fd], env={**os.environ, "PYTHONPATH": str(PROGRAMS)}) as job:
            get(url)
            job.finish(signal.SIGTERM)
    assert report("out.treadle")["loops"] == []
