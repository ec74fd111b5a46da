"""Threads that pass the GIL between CPUs around tiny system calls.

usage: handover_storm.py [WORK]    WORK is the size of the job between two calls.
Right answer at 500 (the default): a `handover-storm` finding; on one CPU it ran 2x faster.
At 50 the winner changed between runs on one machine (one CPU: 1.3x slower to 2.4x faster),
which is why `tune` measures and does not guess.
Prints the elapsed time.
"""

import json
import os
import sys
import threading
import time

work = int(sys.argv[1]) if len(sys.argv) > 1 else 500


def poll() -> None:
    for _ in range(15_000_000 // (work + 100)):
        os.stat(os.devnull)
        sum(range(work))


start = time.perf_counter()
threads = [threading.Thread(target=poll, name=f"poll-{i}") for i in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps({"seconds": time.perf_counter() - start}))
