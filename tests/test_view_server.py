"""`treadle view` without a browser: its options, its guards, and the data that it sends."""

import base64
import http.client
import json
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browser import serving, synthesize
from support import TREADLE, report, treadle

pytestmark = pytest.mark.sanitize

HOLD, WAIT = "hold", "gil"


@pytest.fixture
def log():
    Path("run.log").write_text("take gil: 1 0\nbusy gil: 2 5 5000\ndrop gil: 1 9\ntake gil: 2 9\n")
    return "run.log"


def get(address, path=None, host=None, method="GET"):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
    target = path or f"{parts.path}?{parts.query}"
    connection.request(method, target, headers={"Host": host} if host else {})
    response = connection.getresponse()
    return response.status, response.read(), response.headers


def ask(address):
    status, body, _ = get(address)
    assert status == 200, body
    return json.loads(body)["value"]


def loaded_model(address):
    while (model := ask(f"{address}model"))["progress"] < 1:
        time.sleep(0.05)
    return model


def lanes_of(text, model):
    """Each lane's blocks as (start, end, count, covered)."""
    data = iter(base64.b64decode(text))

    def number():
        value = shift = 0
        for byte in data:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value
        return None

    lanes = {}
    while (index := number()) is not None:
        kind = model["lanes"][index]["name"]
        end, lanes[kind] = 0, []
        for _ in range(number()):
            start = end + number()
            end = start + number()
            word = number()
            count = (word >> 6) + 1
            covered = [number(), number()][0] if count > 1 else end - start
            lanes[kind].append((start, end, count, covered))
            # Its stack, then its thread and the six numbers of its cause if those are new.
            for _ in range(1 + bool(word & 16) + 6 * bool(word & 32)):
                number()
    return lanes


def test_it_serves_on_loopback_with_a_new_token_each_time(log):
    with serving(TREADLE, log) as (first, _), serving(TREADLE, log) as (second, _):
        assert urlsplit(first).hostname == "127.0.0.1"
        assert urlsplit(first).path != urlsplit(second).path
        status, body, headers = get(first)
        assert status == 200 and b"<canvas" in body
        assert headers["Referrer-Policy"] == "no-referrer"
        assert get(first, urlsplit(second).path)[0] == 403


def test_it_needs_the_whole_token(log):
    with serving(TREADLE, log) as (address, _):
        path = urlsplit(address).path
        for wrong in ("/", "/model", path[:-2] + "/", path[:-2] + "g/model", f"/x{path}"):
            status, body, _ = get(address, wrong)
            assert status == 403 and path.encode() not in body


def test_the_address_works_without_its_last_slash(log):
    with serving(TREADLE, log) as (address, _):
        status, _, headers = get(address[:-1])
        assert (status, headers["Location"]) == (302, urlsplit(address).path)
        assert get(address[:-2])[0] == 403


def test_it_needs_its_own_host_name(log):
    with serving(TREADLE, log) as (address, _):
        for host in ("other.test", "127.0.0.1.other.test", "localhost.other.test:80", ":80"):
            assert get(address, host=host)[0] == 403
        for host in ("localhost:9999", "LOCALHOST", "127.0.0.1"):
            assert get(address, host=host)[0] == 200


def test_it_serves_no_file(log):
    with serving(TREADLE, log) as (address, _):
        for name in (log, f"../{log}", f"%2e%2e/{log}", str(Path(log).resolve())):
            status, body, _ = get(address + name)
            assert status == 404 and b"take gil" not in body
        assert get(address, method="POST")[0] >= 400


def test_it_refuses_what_is_not_in_the_trace_and_goes_on(log):
    with serving(TREADLE, log) as (address, _):
        model = loaded_model(address)
        for query in (
            "tile",
            "tile?axis=0&from=5&to=5&cell=0&rows=t1",
            "tile?axis=7&from=0&to=5&cell=0&rows=t1",
            "tile?axis=0&from=0&to=5&cell=0&rows=1",
            "tile?axis=0&from=0&to=5&cell=0&rows=t1__t2",
            "tile?axis=0&from=0&to=5&cell=0&rows=" + "_".join(["t1"] * 3000),
            "range?from=-1&to=5",
            "range?from=0&to=99999999999999999999",
        ):
            assert get(address + query)[0] == 400, query
        assert ask(f"{address}range?from=1000&to=2000")["threads"] == []
        tile = ask(f"{address}tile?axis=0&from=0&to=9&cell=0&rows=t2_t9")
        assert lanes_of(tile["rows"]["t2"], model)[WAIT] == [(5, 9, 1, 4)]
        assert "t9" not in tile["rows"]


def test_the_browser_gets_an_address_that_works_once(log):
    opener = Path("opener").resolve()
    opener.write_text('#!/bin/sh\necho "$1" >opening && mv opening opened\n')
    opener.chmod(0o700)
    with serving(TREADLE, log, browser=str(opener)) as (address, _):
        deadline = time.monotonic() + 30
        while not Path("opened").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        opened = Path("opened").read_text().strip()
        status, _, headers = get(opened)
        assert (status, headers["Location"]) == (302, urlsplit(address).path)
        assert get(opened)[0] == 403


def test_mistakes_are_explained(log):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = treadle("view", "--listen", taken.getsockname()[1], log, status=1)
    assert "in use" in busy.stderr and "free port" in busy.stderr
    assert "port from 0" in treadle("view", "--listen", "localhost", log, status=2).stderr
    assert "only one" in treadle("view", "--listen", "0", "-o", "a.html", log, status=2).stderr
    assert "no trace" in treadle("view", status=2).stderr
    assert "missing.treadle" in treadle("view", "missing.treadle", status=1).stderr


def test_a_page_is_private_and_replaces_nothing_unasked(log):
    treadle("view", "-o", "page.html", log)
    assert Path("page.html").stat().st_mode & 0o777 == 0o600
    assert "--force" in treadle("view", "-o", "page.html", log, status=1).stderr
    treadle("view", "--force", "-o", "page.html", log)
    assert "trace itself" in treadle("view", "--force", "-o", log, log, status=2).stderr
    assert Path(log).read_text().startswith("take gil")


def test_summaries_and_replayed_detail_add_up_to_the_report():
    large_trace = synthesize(TREADLE, 1_000_000, 8, Path("large.treadle"))
    with serving(TREADLE, large_trace) as (address, _):
        model = loaded_model(address)
        start, end = model["start"], model["end"]
        rows = {row["key"]: row["name"] for row in model["rows"] if "thread" in row}
        middle = (start + end) // 2
        for low, high, cell in ((start, end, (end - start) // 1000), (middle, middle + 10**6, 0)):
            query = f"axis=0&from={low}&to={high}&cell={cell}&rows={'_'.join(rows)}"
            tile = ask(f"{address}tile?{query}")
            figures = report(large_trace, "--from", f"{low}ns", "--to", f"{high}ns")["threads"]
            expected = {each["name"]: (each["held_ns"], each["wait_ns"]) for each in figures}
            merged = False
            for key, name in rows.items():
                lanes = lanes_of(tile["rows"].get(key, ""), model)
                merged |= any(count > 1 for _, _, count, _ in lanes.get(HOLD, []))
                totals = tuple(
                    sum(
                        covered - max(low - a, 0) - max(b - high, 0)
                        for a, b, _, covered in lanes.get(kind, [])
                    )
                    for kind in (HOLD, WAIT)
                )
                assert totals == expected.get(name, (0, 0))
            assert merged == (cell > 0)
