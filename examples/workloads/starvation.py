"""One thread can monopolise Python 3: each brief release restarts the waiter's timer.

Right answer: a `starvation` finding that blames greedy(); no hold is long.
Prints the main thread's longest delay.
"""

import json
import os
import threading
import time


def greedy() -> None:
    sink = os.open(os.devnull, os.O_WRONLY)
    time.sleep(0.05)
    end = time.perf_counter() + 2
    while time.perf_counter() < end:
        pause = time.perf_counter() + 0.002
        while time.perf_counter() < pause:
            pass
        os.write(sink, b"x")


thread = threading.Thread(target=greedy, name="greedy")
thread.start()
worst = 0.0
while thread.is_alive():
    before = time.perf_counter()
    time.sleep(0.001)
    worst = max(worst, time.perf_counter() - before)
print(json.dumps({"worst_delay_ms": worst * 1e3}))
