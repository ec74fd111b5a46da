"""Two workers on a free-threaded Python, and a thread that collects garbage now and then.

Every collection stops both workers for as long as it takes to visit the heap.
"""

import argparse
import gc
import json
import threading
import time

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=4000, help="that each worker does")
parser.add_argument("--shared", action="store_true", help="let the workers share one list")
parser.add_argument("--no-collector", action="store_true")
options = parser.parse_args()
shared = list(range(200_000))
heap: list[list[int]] = [[] for _ in range(0 if options.no_collector else 2_000_000)]
done = threading.Event()


def work() -> None:
    time.sleep(0.01)  # until the other has started too
    numbers = shared if options.shared else list(shared)
    for _ in range(options.rounds):
        numbers.reverse()


def collect() -> None:
    while not options.no_collector and not done.wait(0.04):
        gc.collect()


workers = [threading.Thread(target=work, name=f"worker-{number}") for number in (1, 2)]
started = time.perf_counter()
for thread in [threading.Thread(target=collect, name="collector"), *workers]:
    thread.start()
for thread in workers:
    thread.join()
done.set()
print(json.dumps({"seconds": time.perf_counter() - started}))
