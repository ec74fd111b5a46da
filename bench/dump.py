#!/usr/bin/env python3
"""How long `treadle dump` takes beside `py-spy dump`, which must be on PATH."""

from __future__ import annotations

import subprocess
import time

from common import TREADLE, Command, interleaved, medians, python, seconds, table

SERVICE = """
import queue, sys, threading
jobs, lock = queue.Queue(), threading.Lock()

def serve(depth, number):
    if depth:
        return serve(depth - 1, number)
    if number % 4:
        jobs.get()
    with lock:
        pass

with lock:
    for number in range(int(sys.argv[1]) - 1):
        threading.Thread(target=serve, args=(10, number), daemon=True).start()
    print(flush=True)
    sys.stdin.read()
"""


def measure(threads: int) -> list[str]:
    command = [str(python("3.12")), "-c", SERVICE, str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        assert service.stdout
        service.stdout.readline()
        time.sleep(0.2)
        commands: dict[str, Command] = {
            "treadle": [TREADLE, "dump", "-p", service.pid],
            "py-spy": ["py-spy", "dump", "-p", service.pid],
            "nonblocking": ["py-spy", "dump", "--nonblocking", "-p", service.pid],
        }
        times = medians(interleaved(commands, seconds, 15))
    ratio = times["treadle"] / times["py-spy"]
    return [str(threads), *(f"{each * 1e3:.1f} ms" for each in times.values()), f"{ratio:.2f}x"]


table(
    ["threads", "treadle dump", "py-spy dump", "with --nonblocking", "against py-spy dump"],
    [measure(threads) for threads in (4, 500)],
)
