"""usage: shapes.py SHAPE. Programs of a fixed amount of work that gain differently with no GIL."""

import queue
import sys
import threading
import time
from collections.abc import Callable

Job = Callable[[], None]


def work(units: int) -> None:
    """About a millisecond each, touching nothing that threads share."""
    total = 0
    for number in range(40_000 * units):
        total += number & 3


def together(*jobs: Job) -> None:
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def scales() -> None:
    together(*[lambda: work(300)] * 4)


def lock() -> None:
    guard = threading.Lock()

    def job() -> None:
        for _ in range(40):
            work(1)
            with guard:
                work(6)

    together(*[job] * 4)


def pipeline() -> None:
    items: queue.Queue[int] = queue.Queue(8)

    def produce() -> None:
        for number in range(200):
            work(2)
            items.put(number)

    def consume() -> None:
        for _ in range(200):
            items.get()
            work(4)

    together(produce, consume)


def serial() -> None:
    work(600)  # the serial phase
    together(*[lambda: work(150)] * 4)


def uneven() -> None:
    barrier = threading.Barrier(2)

    def job(first: int) -> None:
        for step in range(first, first + 20):
            work(45 if step % 2 else 15)
            barrier.wait()

    together(lambda: job(0), lambda: job(1))


def waits() -> None:
    def job() -> None:
        for _ in range(25):
            time.sleep(0.03)
            work(8)

    together(*[job] * 3)


globals()[sys.argv[1]]()
