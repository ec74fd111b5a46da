"""Times one of Python's primitives, and prints the best round's nanoseconds for each use.

usage: primitives.py lock|queue|simple-queue|socket
"""

from __future__ import annotations

import json
import queue
import socket
import sys
import threading
import time
from typing import Callable

SECONDS = 0.4


def uncontended_lock() -> tuple[Callable[[int], None], int]:
    lock = threading.Lock()

    def run(count: int) -> None:
        for _ in range(count):
            with lock:
                pass

    return run, 20_000


def round_trip(
    ask: Callable[[bytes], object],
    hear: Callable[[], bytes],
    answer: Callable[[bytes], object],
    get_answer: Callable[[], bytes],
) -> tuple[Callable[[int], None], int]:
    def echo() -> None:
        while True:
            answer(hear())

    def run(count: int) -> None:
        for _ in range(count):
            ask(b"x")
            get_answer()

    threading.Thread(target=echo, daemon=True).start()
    return run, 500


def prepare(name: str) -> tuple[Callable[[int], None], int]:
    if name == "lock":
        return uncontended_lock()
    if name == "socket":
        ours, theirs = socket.socketpair()
        return round_trip(ours.send, lambda: theirs.recv(1), theirs.send, lambda: ours.recv(1))
    kind = queue.Queue[bytes] if name == "queue" else queue.SimpleQueue[bytes]
    there, back = kind(), kind()
    return round_trip(there.put, there.get, back.put, back.get)


def main() -> None:
    run, count = prepare(sys.argv[1])
    rounds = []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        start = time.perf_counter_ns()
        run(count)
        rounds.append((time.perf_counter_ns() - start) / count)
    print(json.dumps({"best_ns": min(rounds), "median_ns": sorted(rounds)[len(rounds) // 2]}))


if __name__ == "__main__":
    main()
