"""Two CPU-bound jobs that fill a list with random numbers and sort it.

Filling the list enters Python frames all the time and can be interrupted. Sorting is one call
into C and cannot. Prints how long the jobs took.
"""

import argparse
import json
import random
import threading
import time


def fill_and_sort(rounds: int, size: int) -> None:
    for _ in range(rounds):
        numbers = [random.randint(0, 1 << 20) for _ in range(size)]
        numbers.sort()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-threads", action="store_true", help="run the jobs in turn")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2, help="lists that each job sorts")
    parser.add_argument("--size", type=int, default=100_000, help="numbers in a list")
    options = parser.parse_args()

    started = time.perf_counter()
    if options.without_threads:
        for _ in range(options.jobs):
            fill_and_sort(options.rounds, options.size)
    else:
        work = (options.rounds, options.size)
        threads = [
            threading.Thread(target=fill_and_sort, args=work, name=f"sorter-{number + 1}")
            for number in range(options.jobs)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    print(json.dumps({"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
