"""The worst case for a recorder: release and retake the GIL as fast as Python can.

usage: release_loop.py [ROUNDS]    Each round is 100,000 writes, so 200,000 events.
Prints the best round's nanoseconds per write.
"""

import json
import os
import sys
import time

WRITES = 100_000


def one_round(fd: int) -> float:
    write = os.write
    start = time.perf_counter_ns()
    for _ in range(WRITES):
        write(fd, b"x")
    return (time.perf_counter_ns() - start) / WRITES


sink = os.open(os.devnull, os.O_WRONLY)
rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
print(json.dumps({"ns_per_write": min(one_round(sink) for _ in range(rounds))}))
