"""Two I/O-bound jobs that rewrite a small file each.

Every open, write and close releases the GIL, so no thread has to be asked for it. The files go
to a temporary folder. Prints how long the jobs took.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PAGE = "warp and weft\n" * 64


def rewrite(path: Path, rounds: int) -> None:
    for _ in range(rounds):
        path.write_text(PAGE, encoding="ascii")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-threads", action="store_true", help="run the jobs in turn")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=50, help="times that each file is written")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.txt") for number in range(options.jobs)]
        started = time.perf_counter()
        with ThreadPoolExecutor(options.jobs, thread_name_prefix="writer") as pool:
            if options.without_threads:
                for path in paths:
                    rewrite(path, options.rounds)
            else:
                list(pool.map(rewrite, paths, [options.rounds] * options.jobs))
        print(json.dumps({"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
