"""A handler with two enemies. Sampling profilers rank only the first.

Right answer: crunch() causes most of the handler's total wait (a `convoy`);
the json.dumps line in export() causes its longest stalls (a `long-hold`).
The culprit shown is that line of this file, not one inside the json package.
Prints how late the handler woke.
"""

import json
import threading
import time

ROWS = [{"id": i, "name": f"row {i}", "score": i / 7} for i in range(80_000)]
END = time.monotonic() + 3


def export() -> None:
    while time.monotonic() < END:
        time.sleep(0.4)
        json.dumps(ROWS)


def crunch() -> None:
    while time.monotonic() < END:
        sum_of_squares = 0
        for i in range(100_000):
            sum_of_squares += i * i


def handle() -> None:
    late = []
    while time.monotonic() < END:
        due = time.monotonic() + 0.001
        time.sleep(0.001)
        late.append((time.monotonic() - due) * 1e3)
    late.sort()
    print(json.dumps({"p50_ms": late[len(late) // 2], "max_ms": late[-1]}))


threads = [threading.Thread(target=job, name=job.__name__) for job in (export, crunch, handle)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
