"""Runs random mixes of threads, forks and signals under --gil fair, on every Python.

usage: fair_mix.py [SECONDS [FIRST_SEED]]    ten minutes by default
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import PROGRAMS, PYTHONS, treadle  # noqa: E402

seconds, first_seed = [*map(int, sys.argv[1:]), *[600, 0][len(sys.argv) - 1 :]]
end, failures, runs = time.monotonic() + seconds, 0, 0

with tempfile.TemporaryDirectory() as folder:
    modes = [
        ["run"],
        ["run", "--bind", "db", "--per", "process", "--main"],
        ["record", "--force", "-o", f"{folder}/mix.treadle"],
    ]
    for seed, version in zip(itertools.count(first_seed), itertools.cycle(sorted(PYTHONS))):
        if time.monotonic() > end:
            break
        words = [*modes[seed // len(PYTHONS) % len(modes)], "--gil", "fair", "--"]
        words += [*PYTHONS[version], PROGRAMS / "mix.py", seed, [0.1, 0.5, 2][seed % 3]]
        done = treadle(*words, status=None)
        runs += 1
        if done.returncode or done.stdout != "finished\n":
            failures += 1
            print(f"status {done.returncode}: treadle", *words, "\n" + done.stderr, flush=True)

print(f"{runs} mixes, {failures} failed")
sys.exit(bool(failures))
