"""A real Prometheus scrapes treadle watch on a gunicorn with several workers."""

import contextlib
import json
import signal
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from background import Job, Watch, get, gunicorn, line_with, listener
from support import PROGRAMS, ROOT, eventually, report

SLOW = line_with(PROGRAMS / "service.py", "the slow line")


@contextlib.contextmanager
def prometheus(metrics_url):
    """Runs the example's configuration, and gives a function that asks it a question."""
    examples = ROOT / "examples" / "prometheus"
    config = (examples / "prometheus.yml").read_text()
    config = config.replace("127.0.0.1:9473", urllib.parse.urlsplit(metrics_url).netloc)
    config = config.replace("15s", "500ms").replace("alerts.yml", str(examples / "alerts.yml"))
    Path("prometheus.yml").write_text(config)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with Job(
        "prometheus", *options, "--web.listen-address=127.0.0.1:0", log="server.log"
    ) as server:
        address = server.expect(r'msg="Listening on" address=(\S+)')[1]
        server.expect("ready to receive")

        def ask(query):
            text = get(f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}")
            return [float(each["value"][1]) for each in json.loads(text)["data"]["result"]]

        yield ask


@pytest.mark.parametrize("attach", [False, True])
def test_prometheus_sees_a_planted_stall_and_its_trace_names_the_line(attach):
    with contextlib.ExitStack() as stack:
        fd, url = stack.enter_context(listener())
        server = gunicorn(fd, "--pythonpath", PROGRAMS, "--workers", 3, "--threads", 4)
        if attach:
            running = stack.enter_context(Job(*server, pass_fds=[fd], log="gunicorn.log"))
            running.expect("Booting worker", 3)
            watch = stack.enter_context(Watch("-p", running.process.pid))
        else:
            watch = stack.enter_context(Watch("--", *server, pass_fds=[fd]))
        ask = stack.enter_context(prometheus(watch.url()))
        eventually(lambda: ask("treadle_gils") == [4])

        with ThreadPoolExecutor(12) as pool:
            list(pool.map(get, [url] * 200 + [f"{url}/slow", url, url] * 3 + [url] * 200))
        trace = watch.expect(rf"held the GIL .*at service.py:{SLOW}\b.*; saved (\S+)")[1]
        eventually(lambda: ask("treadle_stalls_total > 0 and treadle_saved_traces_total > 0"))
        assert ask('treadle_gil_held_seconds_total{thread="ThreadPoolExecutor-*_*"}')[0] > 0.85
        assert ask(f'treadle_gil_blame_seconds_total{{line="service.py:{SLOW}"}}')[0] > 0.1
        worst = "histogram_quantile(1, sum by (le) (treadle_gil_wait_duration_seconds_bucket))"
        assert ask(worst)[0] > 0.1
        assert ask("sum(treadle_runqueue_seconds_total)")[0] > 0
        assert ask("treadle_lost_events_total") == [0]
        assert ask("min_over_time(up[1m])") == [1]
        subprocess.run(
            ["promtool", "check", "metrics"], input=get(watch.url()).encode(), check=True
        )
        assert watch.finish(signal.SIGTERM) == 0

    assert report(trace)["stalls"][0]["culprit"]["line"] == SLOW
