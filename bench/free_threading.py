#!/usr/bin/env python3
"""What recording costs a free-threaded Python, when its threads scale and when they contend."""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import TREADLE, WORKLOADS, Command, interleaved, medians, printed, python, table

CACHE = """
import functools, json, threading, time
cached = functools.lru_cache(maxsize=64)(abs)

def work():
    for number in range(1_500_000):
        cached(number & 31)

threads = [threading.Thread(target=work) for _ in range(2)]
started = time.perf_counter()
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(json.dumps({"seconds": time.perf_counter() - started}))
"""
LISTS = [WORKLOADS / "stopped_world.py", "--no-collector"]
PROGRAMS: dict[str, Command] = {
    "two threads, a list each": [*LISTS, "--rounds", 24000],
    "two threads, one list": [*LISTS, "--shared"],
    "two threads, one lru_cache": ["-c", CACHE],
}


def measure(program: Command, trace: Path) -> list[str]:
    bare = [python("3.14t"), *program]
    commands: dict[str, Command] = {
        "bare": bare,
        "recorded": [TREADLE, "record", "--force", "-o", trace, "--", *bare],
    }
    times = medians(interleaved(commands, lambda command: float(printed(command)["seconds"]), 9))
    return [f"{times['bare']:.2f} s", f"{times['recorded'] / times['bare']:.2f}x"]


with tempfile.TemporaryDirectory() as folder:
    rows = [[name, *measure(each, Path(folder) / "trace")] for name, each in PROGRAMS.items()]
table(["program", "bare", "recorded"], rows)
