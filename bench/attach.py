"""What attaching costs: the pause, the time until recording, and the overhead afterwards."""

from __future__ import annotations

import contextlib
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Iterator, Sequence

from common import TREADLE, Command, python, table

PYTHON = python("3.13")
ROUNDS = 15

# Each answers a line of input with a figure.
LONGEST_GAP = """
import os, select, time
print(os.getpid(), flush=True)
longest, last = 0, time.perf_counter_ns()
while True:
    now = time.perf_counter_ns()
    longest, last = max(longest, now - last), now
    if select.select([0], [], [], 0)[0]:
        if not os.read(0, 1):
            break
        print(longest, flush=True)
        longest, last = 0, time.perf_counter_ns()
"""
WRITE_COST = """
import os, sys, time
def one_round(fd=os.open(os.devnull, os.O_WRONLY), write=os.write):
    start = time.perf_counter_ns()
    for _ in range(50_000):
        write(fd, b"x")
    return (time.perf_counter_ns() - start) / 50_000
print(os.getpid(), flush=True)
for _ in sys.stdin:
    print(min(one_round() for _ in range(5)), flush=True)
"""


class Program:
    def __init__(self, questions: IO[str], answers: IO[str]) -> None:
        self.questions, self.answers = questions, answers
        self.pid = int(answers.readline())

    def ask(self) -> float:
        print(file=self.questions, flush=True)
        return float(self.answers.readline())


def start(command: Command) -> subprocess.Popen[str]:
    pipe, words = subprocess.PIPE, [str(word) for word in command]
    return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)


@contextlib.contextmanager
def running(source: str, wrapper: Command = ()) -> Iterator[Program]:
    with start([*wrapper, PYTHON, "-c", source]) as process:
        assert process.stdin and process.stdout
        yield Program(process.stdin, process.stdout)


@contextlib.contextmanager
def attached(record: Command, pid: int) -> Iterator[float]:
    """Yields the seconds from starting treadle to the program having its ring."""
    began = time.perf_counter()
    with start([*record, "-p", pid]) as recorder:
        while "memfd:treadle" not in Path(f"/proc/{pid}/maps").read_text():
            assert recorder.poll() is None
            time.sleep(0.001)
        yield time.perf_counter() - began
        recorder.send_signal(signal.SIGINT)


def longest_pause(visitor: Command) -> float:
    """In milliseconds, for a first visit to a program whose only thread is busy."""
    with running(LONGEST_GAP) as program:
        program.ask()
        with start([*visitor, program.pid]) as process:
            process.communicate()
        assert process.returncode == 0
        return program.ask() / 1e6


def spread(values: Sequence[float]) -> list[str]:
    return [f"{statistics.median(values):.2f}", f"{max(values):.2f}"]


def pauses(record: Command) -> None:
    visitors: dict[str, Command] = {
        "nothing (the machine's own noise)": ["sh", "-c", "sleep 0.03"],
        "treadle, attach and detach": [*record, "--duration", "1ms", "-p"],
        "py-spy dump": ["py-spy", "dump", "--pid"],
        "gdb, attach and detach": ["gdb", "-batch", "-nx", "-readnever", "-p"],
    }
    missing = [name for name, command in visitors.items() if not shutil.which(str(command[0]))]
    found: dict[str, list[float]] = {name: [] for name in visitors if name not in missing}
    for _ in range(ROUNDS):
        for name, values in found.items():
            values.append(longest_pause(visitors[name]))
    rows = [[name, *spread(values)] for name, values in found.items()]
    table(["Longest pause caused by", "median, ms", "worst, ms"], rows)
    if missing:
        print(f"Not found: {'; '.join(missing)}\n")


def delays(record: Command) -> None:
    values = []
    for _ in range(ROUNDS):
        with running(WRITE_COST) as program, attached(record, program.pid) as seconds:
            values.append(seconds * 1e3)
    table(["From starting treadle to", "median, ms", "worst, ms"], [["recording", *spread(values)]])


def overhead(record: Command) -> None:
    costs: dict[str, list[float]] = {"bare": [], "launched": [], "attached": [], "detached": []}
    for _ in range(ROUNDS):
        with running(WRITE_COST) as program:
            costs["bare"].append(program.ask())
            with attached(record, program.pid):
                costs["attached"].append(program.ask())
            costs["detached"].append(program.ask())
        with running(WRITE_COST, [*record, "--"]) as program:
            costs["launched"].append(program.ask())
    best = {name: min(values) for name, values in costs.items()}
    rows = [[name, f"{cost:.0f}", f"{cost / best['bare']:.2f}"] for name, cost in best.items()]
    table(["A release and retake", "ns", "ratio to bare"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record = [TREADLE, "record", "--force", "-o", Path(folder) / "out.treadle"]
        pauses(record)
        delays(record)
        overhead(record)


if __name__ == "__main__":
    main()
