"""Marked spans in real programs. test_spans_model.py has how their time is divided."""

import subprocess
from pathlib import Path

import pytest
from attach_support import recording, running
from background import Watch, line_with
from support import (
    BUILD,
    MODULE,
    PROGRAMS,
    PYTHON,
    PYTHONS,
    ROOT,
    compiled,
    record,
    report,
    script,
    treadle,
)

REQUESTS = PROGRAMS / "two_requests.py"


def by_name(result):
    return {each["name"]: each for each in result["spans"]}


def test_the_one_request_in_ten_thousand_that_met_a_lock():
    program = """
        import threading, time, treadle
        cache_lock, held = threading.Lock(), threading.Event()

        def refresh():
            with cache_lock:
                held.set()
                time.sleep(0.3)  # culprit

        @treadle.span("request")
        def request():
            with cache_lock:  # waits
                pass

        for number in range(10_000):
            if number == 7000:
                threading.Thread(target=refresh, name="refresher").start()
                held.wait()
                print(time.time())
            request()
    """
    result = record(*PYTHON, script(program), env=MODULE)
    (spans,) = result["spans"]
    slowest = spans["slowest"][0]
    assert (spans["count"], slowest["object"]) == (10_000, "cache_lock")
    assert slowest["site"]["line"] == line_with("app.py", "waits")
    assert slowest["culprit"]["line"] == line_with("app.py", "culprit")
    assert slowest["time"]["lock_ns"] > slowest["duration_ns"] / 2
    assert spans["percentiles"]["p50_ns"] < 1e6 and slowest["median_cause_ns"] == 0

    text = " ".join(treadle("report", "out.treadle").stdout.split())
    assert "while refresher was sleeping at app.py:7" in text.split("What the slowest")[1]


@pytest.mark.parametrize("version", sorted(PYTHONS))
def test_a_task_is_not_charged_with_another_tasks_time(version):
    program = """
        import asyncio, time, treadle
        shared = treadle.span("innocent")

        async def innocent(done):
            with shared:
                await done.wait()

        async def guilty(done):
            with treadle.span("guilty"):
                await asyncio.sleep(0.01)
                time.sleep(0.15)  # blocks
                done.set()
                await asyncio.sleep(0)

        async def main():
            done = asyncio.Event()
            await asyncio.gather(innocent(done), guilty(done), innocent(done))

        with treadle.span("outer"):
            asyncio.run(main())
    """
    spans = by_name(record(PYTHONS[version][0], script(program), env=MODULE))
    assert spans["guilty"]["time"]["sleep_ns"] > 100e6 < spans["outer"]["time"]["sleep_ns"]
    assert (spans["innocent"]["count"], spans["innocent"]["time"]["sleep_ns"]) == (2, 0)
    assert spans["innocent"]["time"]["signal_ns"] > 2 * 100e6
    assert spans["innocent"]["slowest"][0]["culprit"]["line"] == line_with("app.py", "blocks")


def test_nor_is_a_greenlet():
    program = """
        import gevent, time, treadle

        def work(name, pause, block):
            with treadle.span(name):
                gevent.sleep(pause)
                time.sleep(block)

        innocent = gevent.spawn(work, "innocent", 0.2, 0)
        gevent.joinall([innocent, gevent.spawn(work, "guilty", 0.01, 0.15)])
    """
    spans = by_name(record(*PYTHON, script(program), env=MODULE))
    assert spans["innocent"]["time"]["sleep_ns"] < 75e6 < spans["guilty"]["time"]["sleep_ns"]


def test_names_are_bounded_and_stay_text():
    program = r"""
        import treadle
        for name in "é" * 500, "\x1b[2Jclear\n", "lone \ud800", "", *map(str, range(5000)):
            with treadle.span(name):
                pass
    """
    spans = by_name(record(*PYTHON, script(program), env=MODULE))
    assert {"é" * 100, "\x1b[2Jclear\n", r"lone \ud800", ""} < set(spans)
    assert (len(spans), spans["(other names)"]["count"]) == (4097, 5004 - 4096)
    assert "\x1b" not in treadle("report", "--all", "out.treadle").stdout


def test_spans_that_find_no_room_leave_the_others_right():
    program = """
        import os, signal, time, treadle
        os.kill(os.getppid(), signal.SIGSTOP)
        with treadle.span("work"):
            for _ in range(300_000):
                with treadle.span("x" * 100):
                    pass
        os.kill(os.getppid(), signal.SIGCONT)
        for _ in range(10):
            time.sleep(0.05)
            with treadle.span("work"):
                pass
    """
    result = record(*PYTHON, script(program), env=MODULE)
    assert result["lost_events"] and not result["complete"]
    assert by_name(result)["x" * 100]["count"] > 50_000
    assert by_name(result)["work"]["count"] <= 10 and by_name(result)["work"]["cut"] == 0


def test_spans_start_when_a_recorder_attaches():
    program = """
        import sys, treadle
        with treadle.span("older than the recording"):
            print("ready", flush=True)
            input()
        while input():
            with treadle.span("work"):
                print(treadle.is_recording(), flush=True)
    """
    with running("env", f"PYTHONPATH={BUILD / 'python'}", *PYTHON, script(program)) as child:

        def ask(line="go\n"):
            child.stdin.write(line)
            child.stdin.flush()
            return child.stdout.readline().strip()

        with recording(child.pid, "out.treadle"):
            assert (ask("\ngo\n"), ask(), ask()) == ("True",) * 3
        assert ask() == "False"
        child.stdin.write("\n")
    assert [(each["name"], each["count"]) for each in report("out.treadle")["spans"]] == [
        ("work", 3)
    ]


def test_a_c_program_marks_spans():
    folder = BUILD / "src/topology"
    flags = f"-I{ROOT / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltreadle"
    program = compiled("spans", *flags)
    subprocess.run([program], check=True)
    (spans,) = record(program)["spans"]
    assert (spans["name"], spans["count"]) == ("compact", 6)
    assert spans["duration_ns"] >= 6 * 5e6 and spans["time"]["sleep_ns"] > 0


def test_wsgi_requests_are_named_by_route_alone():
    program = """
        import time, flask
        from treadle.middleware import WSGIMiddleware
        app = flask.Flask("app")
        app.wsgi_app = WSGIMiddleware(app.wsgi_app)

        @app.get("/users/<name>")
        def user(name):
            return (time.sleep(0.02) or word for word in ("slow ", name))

        client = app.test_client()
        for method, path in ("GET", "/users/secret?key=secret"), ("SECRET", "/secret"):
            with client.open(path, method=method, headers={"Cookie": "secret"}) as response:
                print(response.status_code, response.data[:11])
    """
    result = record(*PYTHON, script(program), env=MODULE)
    assert result["stdout"].startswith("200 b'slow secret'\n404")
    assert set(by_name(result)) == {"GET /users/<name>", "HTTP (no route)"}
    assert by_name(result)["GET /users/<name>"]["time"]["sleep_ns"] > 20e6


def test_a_route_finder_that_raises_fails_no_request():
    program = """
        import asyncio
        from treadle.middleware import ASGIMiddleware, WSGIMiddleware
        def wsgi(environ, start):
            start("404 Not Found", [])
            return [b"wsgi"]
        async def asgi(scope, receive, send):
            print("asgi")
        route = lambda request: request["route"]
        print(WSGIMiddleware(wsgi, route)({"REQUEST_METHOD": "GET"}, lambda *answer: None))
        asyncio.run(ASGIMiddleware(asgi, route)({"type": "http", "method": "PUT"}, None, None))
    """
    result = record(*PYTHON, script(program), env=MODULE)
    assert result["stdout"] == "[b'wsgi']\nasgi\n"
    assert set(by_name(result)) == {"GET (no route)", "PUT (no route)"}


def test_django_requests_are_named_by_route_alone():
    program = """
        import asyncio, io
        from django.conf import settings
        from django.core.asgi import get_asgi_application
        from django.core.wsgi import get_wsgi_application
        from django.http import HttpResponse
        from django.urls import include, path, re_path
        from treadle.middleware import ASGIMiddleware, WSGIMiddleware

        def view(request, name=""):
            return HttpResponse(name)

        urlpatterns = [
            path("", view),
            path("users/", include([path("<name>/", view)])),
            re_path("^old/(?P<name>[a-z]+)$", view),
        ]
        settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="key")
        wsgi, asgi = WSGIMiddleware(get_wsgi_application()), ASGIMiddleware(get_asgi_application())

        async def ask(url):
            received = asyncio.Queue()
            received.put_nowait({"type": "http.request"})
            async def send(message):
                if "status" in message:
                    print(message["status"])
            scope = {"type": "http", "method": "PUT", "path": url, "query_string": b"key=secret"}
            await asgi(scope, received.get, send)

        for url in "/", "/users/secret/", "/old/secret", "/secret":
            environ = {"REQUEST_METHOD": "GET", "PATH_INFO": url, "wsgi.input": io.BytesIO()}
            wsgi(environ, lambda status, headers: print(status[:3])).close()
            assert "treadle.django_request" not in environ
            asyncio.run(ask(url))
    """
    result = record(*PYTHON, script(program), env=MODULE)
    assert result["stdout"].split() == ["200"] * 6 + ["404"] * 2
    routes = "/", "/users/<name>/", "/old/(?P<name>[a-z]+)$", "(no route)"
    assert set(by_name(result)) == {f"{how} {route}" for how in ("GET", "PUT") for route in routes}


def test_pytest_makes_each_test_a_span():
    script(
        "import time\ndef test_quick(): pass\ndef test_slow(): time.sleep(0.05)\n", "test_app.py"
    )
    command = *PYTHON, "-m", "pytest", "-q", "--treadle"
    output = subprocess.check_output(command, env=MODULE, text=True, timeout=60)
    assert f"treadle report {Path('trace.treadle').resolve()}" in output
    spans = by_name(report("trace.treadle"))
    assert set(spans) == {"test_app.py::test_quick", "test_app.py::test_slow"}
    assert spans["test_app.py::test_slow"]["time"]["sleep_ns"] > 25e6


def test_watch_has_stalls_only_inside_the_chosen_spans():
    with Watch(
        "--stall", "10ms", "--span", "* /wanted", "--", *PYTHON, REQUESTS, env=MODULE
    ) as watch:
        watch.finish()
    assert "owner-other" not in watch.log() and "no span was named" not in watch.log()
    assert "stall in process" in watch.log()


def test_top_blames_only_for_waits_inside_the_chosen_spans():
    words = "--plain", "--interval", "60s", "--span", "GET /wanted"
    shown = treadle("top", *words, "--", *PYTHON, REQUESTS, env=MODULE).stdout
    assert "in wanted" in shown and "in other" not in shown
