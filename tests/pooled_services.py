"""Real servers with a pool of a chosen size, recorded under load."""

import os
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from background import Job, get, line_with, listener
from support import PROGRAMS, PYTHON, TREADLE, report

SERVERS = {
    "flask": "-m gunicorn --threads 8 --bind fd://{fd} pooled_flask:app",
    "fastapi": "-m uvicorn --log-level warning --fd {fd} pooled_fastapi:app",
}


def slow_line(name):
    return line_with(PROGRAMS / f"pooled_{name}.py", "the slow line")


def load(url, clients, seconds):
    """Returns the mean time of a request."""

    def client(_):
        times, end = [], time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            get(url)
            times.append(time.monotonic() - start)
        return times

    if not clients:
        return time.sleep(seconds)
    with ThreadPoolExecutor(clients) as pool:
        return statistics.mean(sum(pool.map(client, range(clients)), []))


def serve(name, pool, clients, seconds=1.5, python=PYTHON, wrapper=()):
    """Returns the report, with the mean time of a request as "latency"."""
    variables = {**os.environ, "POOL": str(pool), "PYTHONPATH": str(PROGRAMS)}
    with listener() as (fd, url):
        record = [*wrapper, TREADLE, "record", "-f", "-o", "service.treadle", "--"]
        server = [*python, "-B", *SERVERS[name].format(fd=fd).split()]
        with Job(*record, *server, env=variables, pass_fds=[fd]) as job:
            get(url)
            latency = load(url, clients, seconds)
            job.finish(signal.SIGTERM)
    return {**report("service.treadle"), "latency": latency}
