"""What record -p and watch -p cost a memcached that is as busy as one client can keep it."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

from common import ROOT, TREADLE, Command, interleaved, output, table

# Each process has settled, and treadle has read the server's libraries, after this many seconds.
SETTLING = 0.2


@contextlib.contextmanager
def background(command: Command) -> Iterator[int]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(SETTLING)
            yield process.pid
        finally:
            process.send_signal(signal.SIGINT)


def cpu_seconds(pid: int) -> float:
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in files) / 1e9


def measure(command: Command, server: int, load: Command, seconds: float) -> list[float]:
    """Requests a second, the server's CPU time for each, and the share of a core of `command`."""
    with background(command) as watcher:
        output([*load, SETTLING])
        before = cpu_seconds(server), cpu_seconds(watcher)
        rate = float(output([*load, seconds]))
        return [
            rate,
            (cpu_seconds(server) - before[0]) / (rate * seconds),
            (cpu_seconds(watcher) - before[1]) / seconds,
        ]


def watchers(server: int) -> dict[str, Command]:
    return {
        "bare": ["sleep", "600"],
        "record": [TREADLE, "record", "--force", "-o", "trace", "-p", server],
        "watch": [TREADLE, "watch", "--listen", "127.0.0.1:0", "-p", server],
    }


def print_costs(title: str, unit: str, results: dict[str, list[list[float]]]) -> None:
    rows = []
    for name, runs in results.items():
        pairs = list(zip(results["bare"], runs))
        rows.append(
            [
                name,
                f"{statistics.median(run[0] for run in runs):,.0f}",
                f"{statistics.median(bare[0] / run[0] for bare, run in pairs):.3f}x",
                f"{statistics.median(run[1] / bare[1] for bare, run in pairs):.3f}x",
                f"{statistics.median(run[2] for run in runs):.2%}",
            ]
        )
    table([title, f"{unit}s/s", f"time a {unit}", f"its CPU a {unit}", "treadle's CPU"], rows)


def compare(server: int, load: Command, rounds: int, seconds: float) -> None:
    commands = watchers(server)
    results = interleaved(commands, lambda each: measure(each, server, load, seconds), rounds)
    print_costs("memcached", "request", results)
    findings = json.loads(output([TREADLE, "report", "--json", "trace"]))["findings"]
    print("Findings of the last recording:", [each["kind"] for each in findings])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=17)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.chmod(folder, 0o777 if os.geteuid() == 0 else 0o700)
        output(["cc", "-O2", ROOT / "bench/programs/memcached_load.c", "-o", "load"])
        # With port -1 it takes a free one, and writes it to this file.
        os.environ["MEMCACHED_PORT_FILENAME"] = f"{folder}/port"
        words = ["memcached", "-u", "nobody", "-l", "127.0.0.1", "-p", "-1", "-t", "1"]
        # Left free, the two change places, and the rate with them.
        first, *_, last = sorted(os.sched_getaffinity(0))
        with background(["taskset", "-c", first, *words]) as server:
            (port,) = re.findall(r"TCP INET: (\d+)", Path("port").read_text())
            compare(
                server, ["taskset", "-c", last, "./load", port], options.rounds, options.seconds
            )


if __name__ == "__main__":
    main()
