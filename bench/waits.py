"""What the hooks on locks, queues and I/O cost, against the bare program."""

from __future__ import annotations

import argparse
import contextlib
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Sequence

from common import ROOT, TREADLE, WORKLOADS, Command, interleaved, printed, table

PRIMITIVES = ROOT / "bench" / "programs" / "primitives.py"
# Two threads that take turns run twice as fast on one CPU, and unbound runs flip between the two.
ONE_CPU = ["taskset", "-c", "0"]
CONNECTIONS = 8
REQUEST = b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n"


def saturate(address: tuple[str, int], seconds: float) -> float:
    """Keeps a request under way on every connection. Returns the nanoseconds for each answer."""
    answers, start = 0, time.perf_counter()
    with contextlib.ExitStack() as open_things:
        selector = open_things.enter_context(selectors.DefaultSelector())
        for _ in range(CONNECTIONS):
            client = open_things.enter_context(socket.create_connection(address, 30))
            selector.register(client, selectors.EVENT_READ, client)
            client.sendall(REQUEST)
        while not answers or time.perf_counter() - start < seconds:
            ready = selector.select(30)
            assert ready, "gunicorn does not answer"
            for key, _ in ready:
                if key.data.recv(4096).endswith(b"ok"):
                    answers += 1
                    key.data.sendall(REQUEST)
    return (time.perf_counter() - start) / answers * 1e9


def serve(command: Command) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [*map(str, command), "--bind", f"fd://{listener.fileno()}"]
        with subprocess.Popen(
            words, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL
        ) as server:
            try:
                saturate(listener.getsockname(), 0.4)
                return saturate(listener.getsockname(), 1)
            finally:
                server.terminate()


def figure(key: str, scale: float = 1) -> Callable[[Command], float]:
    return lambda command: float(printed(command)[key]) * scale


def cases(python: str) -> dict[str, tuple[Command, Callable[[Command], float], str]]:
    typical = figure("median_ns")
    gunicorn = ["gunicorn", "--threads", 4, "--graceful-timeout", 0, "--pythonpath", ROOT / "bench"]
    return {
        "lock": ([python, PRIMITIVES, "lock"], typical, "1.03x"),
        "queue": ([*ONE_CPU, python, PRIMITIVES, "queue"], typical, "1.10x"),
        "socket": ([*ONE_CPU, python, PRIMITIVES, "socket"], typical, ""),
        "release_loop": ([python, WORKLOADS / "release_loop.py"], figure("ns_per_write"), "1.06x"),
        "handover_storm": (
            [python, WORKLOADS / "handover_storm.py"],
            figure("seconds", 1e9 / 100_000),
            "1.05x",
        ),
        "gunicorn": ([*gunicorn, "live:app"], serve, "1.02x"),
    }


def compare(name: str, python: str, recorder: Sequence[object], rounds: int) -> list[str]:
    """The bare program runs twice over, to show how far two equal runs differ."""
    command, measure, target = cases(python)[name]
    commands = {"bare": command, "recorded": [*recorder, *command], "again": command}
    runs = interleaved(commands, measure, rounds)
    bare, recorded, again = (statistics.median(runs[each]) for each in commands)
    return [name, f"{bare:,.0f}", f"{recorded / bare:.3f}x", f"{again / bare:.3f}x", target]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=list(cases("")), action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        recorder = [TREADLE, "record", "--force", "-o", Path(folder) / "bench.treadle", "--"]
        rows = [
            compare(name, options.python, recorder, options.rounds)
            for name in options.only or cases("")
        ]
    table(["workload", "bare, ns each", "recorded", "bare again", "target"], rows)


if __name__ == "__main__":
    main()
