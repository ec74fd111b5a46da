"""--gil fair beside stock CPython and beside the best switch interval.

Each section takes under half a minute for one Python.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
from pathlib import Path
from typing import Any, Callable, Dict, List

from common import TREADLE, WORKLOADS, interleaved, printed, python, table

PROGRAMS = Path(__file__).resolve().parent / "fair_programs"
INTERVALS = ["5us", "100us"]
ALIKE = {
    "only busy threads": "4 2000 1000 none",
    "only I/O threads": "4 3000 50 socket",
    "threads that compute and write": "4 600 3000 write",
    "one thread that writes": "1 200000 0 write",
}

Runs = Dict[str, List[Dict[str, Any]]]
Row = List[object]


def compare(version: str, words: list[object], rounds: int, intervals: list[str]) -> Runs:
    command = [python(version), *words]
    commands = {"stock": command, "fair": [TREADLE, "run", "--gil", "fair", "--", *command]}
    for interval in intervals:
        commands[interval] = [TREADLE, "run", "--switch-interval", interval, "--", *command]
    return interleaved(commands, printed, rounds)


def median(runs: Runs, key: str) -> dict[str, float]:
    return {name: statistics.median(run[key] for run in each) for name, each in runs.items()}


def best(values: dict[str, float], choose: Callable[..., str]) -> str:
    return choose(INTERVALS, key=values.get)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def convoy(version: str, busy: int, rounds: int) -> Row:
    runs = compare(version, [WORKLOADS / "convoy.py", busy, 0.6], 2 * rounds, INTERVALS)
    rate, work = median(runs, "requests_per_s"), median(runs, "busy_turns_per_s")
    interval = best(rate, max)
    kept = min(run["busy_turns_per_s"] for run in runs["fair"]) / work["stock"]
    over_stock, over_interval = rate["fair"] / rate["stock"], rate["fair"] / rate[interval]
    return [
        busy,
        f"{rate['stock']:,.0f}",
        f"{rate[interval]:,.0f} ({interval})",
        f"{rate['fair']:,.0f}",
        f"{over_stock:,.0f}x",
        f"{over_interval:.1f}x",
        f"{kept:.0%}",
        verdict(over_stock >= 100 and over_interval >= 2 and kept >= 0.4),
    ]


def paced(version: str, busy: int, rounds: int) -> Row:
    runs = compare(version, [WORKLOADS / "convoy.py", busy, 0.8, 0.0009], rounds, INTERVALS)
    p50, p99 = median(runs, "p50_us"), median(runs, "p99_us")
    work, interval = median(runs, "busy_turns_per_s"), best(p99, min)
    kept = work["fair"] / work["stock"]
    stock, other, fair = (f"{p50[of]:,.0f} / {p99[of]:,.0f}" for of in ("stock", interval, "fair"))
    met = p99["fair"] < 200 and kept >= 0.9
    return [busy, stock, f"{other} ({interval})", fair, f"{kept:.0%}", verdict(met)]


def starvation(version: str, rounds: int) -> Row:
    runs = compare(version, [WORKLOADS / "starvation.py"], rounds, INTERVALS)
    delay = median(runs, "worst_delay_ms")
    interval = best(delay, min)
    other = f"{delay[interval]:,.1f} ({interval})"
    return [f"{delay['stock']:,.1f}", other, f"{delay['fair']:,.1f}", verdict(delay["fair"] < 20)]


def alike(version: str, name: str, rounds: int) -> Row:
    runs = compare(version, [PROGRAMS / "alike.py", *ALIKE[name].split()], 9 * rounds, [])
    ratios = [a["seconds"] / b["seconds"] for a, b in zip(runs["fair"], runs["stock"])]
    low, middle, high = statistics.quantiles(ratios)
    return [name, f"{middle:.2f}x", f"{low:.2f} to {high:.2f}", verdict(middle <= 1.02)]


def server(version: str, kind: str, rounds: int) -> Row:
    try:
        runs = compare(version, [PROGRAMS / "serve.py", kind, 1.2], rounds, INTERVALS)
    except subprocess.CalledProcessError as failure:
        if "ModuleNotFoundError" not in failure.stderr:
            raise
        return [kind, "", "", "", "", "Flask or gunicorn not found"]
    p99 = {}
    for name, each in runs.items():
        latencies = sorted(latency for run in each for latency in run["latencies"])
        p99[name] = latencies[len(latencies) * 99 // 100] * 1e3
    interval, lower = best(p99, min), p99["stock"] / p99["fair"]
    figures = [f"{p99['stock']:.1f}", f"{p99[interval]:.1f} ({interval})", f"{p99['fair']:.1f}"]
    return [kind, *figures, f"{lower:.1f}x", verdict(lower >= 10)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [each.__name__ for each in (convoy, paced, starvation, alike, server)]
    parser.add_argument("--only", action="append", choices=names, help="a section; repeatable")
    parser.add_argument("--python", action="append", help="a version; 3.8, 3.11 and 3.15 if none")
    parser.add_argument("--quick", action="store_true", help="3.11 alone, 1 and 4 busy threads")
    parser.add_argument("--rounds", type=int, default=1, help="repeat everything this often")
    options = parser.parse_args()
    versions = options.python or (["3.11"] if options.quick else ["3.8", "3.11", "3.15"])
    counts = [1, 4] if options.quick else [1, 2, 4, 8]
    for version in [each for each in versions if not python(each).exists()]:
        print(f"Python {version} was not found.\n")
        versions.remove(version)

    def section(title: str, header: str, row: Callable[..., Row], cases: list[Any]) -> None:
        if row.__name__ not in (options.only or names):
            return
        print(title + "\n")
        each_case = [[case] for case in cases] or [[]]
        rows = [[of, *row(of, *case, options.rounds)] for of in versions for case in each_case]
        table(["Python", *header.split(", "), "target"], rows)

    section(
        "convoy.py, requests a second. Target: 100x stock, 2x the interval, 40% of busy work.",
        "busy threads, stock, best interval, fair, over stock, over interval, least work kept",
        convoy,
        counts,
    )
    section(
        "convoy.py at 1,000 requests a second, p50 / p99 in us. Target: p99 of 200, 90% kept.",
        "busy threads, stock, best interval, fair, busy work kept",
        paced,
        counts,
    )
    section(
        "starvation.py, worst delay in ms. Target: 20.",
        "stock, best interval, fair",
        starvation,
        [],
    )
    section(
        "Programs with nothing to gain, time under fair over stock. Target: 1.02x.",
        "program, median, quartiles",
        alike,
        list(ALIKE),
    )
    section(
        "A server beside a busy thread, p99 in ms. Target: 10x lower than stock.",
        "server, stock, best interval, fair, lower by",
        server,
        ["flask", "asyncio"],
    )


if __name__ == "__main__":
    main()
