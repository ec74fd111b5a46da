"""What record -p and watch -p cost Erlang processes that only pass messages."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import time

from common import ROOT, Command, interleaved, output
from native import SETTLING, background, cpu_seconds, print_costs, watchers


def measure(command: Command, erl: subprocess.Popen[str], seconds: float) -> list[float]:
    """Round trips a second, erl's CPU time for each, and the share of a core of `command`."""

    def readings(watcher: int) -> list[float]:
        assert erl.stdin and erl.stdout
        print(file=erl.stdin, flush=True)
        trips = 100 * json.loads(erl.stdout.readline())[0]
        return [time.perf_counter(), trips, cpu_seconds(erl.pid), cpu_seconds(watcher)]

    with background(command) as watcher:
        time.sleep(SETTLING)
        before = readings(watcher)
        time.sleep(seconds)
        elapsed, trips, own, watching = (b - a for a, b in zip(before, readings(watcher)))
    return [trips / elapsed, own / trips, watching / elapsed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=17)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    words = ["erl", "-noshell", "-run", "beam_scenes", "main", "ping"]
    pipe = subprocess.PIPE
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        output(["erlc", ROOT / "tests/programs/beam_scenes.erl"])
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as erl:
            assert erl.stdout and erl.stdout.readline()
            results = interleaved(
                watchers(erl.pid), lambda each: measure(each, erl, options.seconds), options.rounds
            )
    print_costs("ping-pong", "round trip", results)


if __name__ == "__main__":
    main()
