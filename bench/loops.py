"""What recording costs an event loop, a marked span and uvicorn at saturation."""

from __future__ import annotations

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

from common import ROOT, TREADLE, Command, interleaved, medians, printed, table

PROGRAMS = ROOT / "bench" / "loop_programs"
LOOPS = ["asyncio", "uvloop"]
CONNECTIONS = 32


def nanoseconds(command: Command) -> float:
    return float(printed(command)["ns"])


def empty_steps(runners: dict[str, list[object]], rounds: int) -> None:
    rows = []
    for what in [*LOOPS, "span"]:
        commands = {name: [*run, PROGRAMS / "turns.py", what] for name, run in runners.items()}
        bare, recorded = medians(interleaved(commands, nanoseconds, rounds)).values()
        rows.append([what, f"{bare:.0f} ns", f"{recorded:.0f} ns", f"{recorded / bare:.3f}x"])
    table(["empty turn or span", "bare", "recorded", "ratio"], rows)


@contextlib.contextmanager
def serving(command: Command) -> Iterator[list[socket.socket]]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            address = "127.0.0.1", int(server.stdout.readline())
            with contextlib.ExitStack() as stack:
                yield [
                    stack.enter_context(socket.create_connection(address))
                    for _ in range(CONNECTIONS)
                ]
        finally:
            server.terminate()


def seconds_a_request(clients: list[socket.socket]) -> float:
    """Every connection always has a request under way."""
    request = b"GET /items/7 HTTP/1.1\r\nHost: localhost\r\n\r\n"
    passes, start = 10, time.perf_counter()
    for turn in range(passes + 1):
        for client in clients:
            while turn and not client.recv(4096).endswith(b"7"):
                pass
            if turn < passes:
                client.sendall(request)
    return (time.perf_counter() - start) / passes / len(clients)


def saturation(runners: dict[str, list[object]], rounds: int) -> None:
    """Both servers run at once and get short bursts in turn, so that drift affects both alike."""
    rows = []
    for loop in LOOPS:
        pairs = []
        for _ in range(rounds):
            bare, recorded = (
                serving([*run, PROGRAMS / "serve.py", loop]) for run in runners.values()
            )
            with bare as first, recorded as second:
                pairs += [(seconds_a_request(first), seconds_a_request(second)) for _ in range(50)][
                    10:
                ]
        rates = [f"{1 / statistics.median(side):,.0f}" for side in zip(*pairs)]
        rows.append([loop, *rates, f"{statistics.median(b / a for a, b in pairs):.3f}x"])
    table(["uvicorn, requests a second", "bare", "recorded", "time a request"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3", help="with FastAPI and uvloop")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["turns", "uvicorn"])
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(TREADLE.parent / "python")
    os.environ["PYTHONHASHSEED"] = "0"
    # The program gets a CPU to itself, and the client and the recorder share the others.
    *others, own = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [own])
    python = ["taskset", "-c", str(own), options.python]
    with tempfile.TemporaryDirectory() as folder:
        record = [TREADLE, "record", "--force", "-o", Path(folder, "bench.treadle"), "--"]
        runners: dict[str, list[object]] = {"bare": [*python], "recorded": [*record, *python]}
        if options.only != "uvicorn":
            empty_steps(runners, options.rounds)
        if options.only != "turns":
            saturation(runners, options.rounds)


if __name__ == "__main__":
    main()
