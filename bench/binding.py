#!/usr/bin/env python3
"""What CPU binding costs: at start-up, for each thread, and for the largest topology."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from common import ROOT, TREADLE, Command, interleaved, medians, output, printed, seconds, table

CPUS = ",".join(str(cpu) for cpu in sorted(os.sched_getaffinity(0)))
RUN = "treadle run --bind db"
BINDERS: dict[str, list[object]] = {
    "nothing": [],
    RUN: [TREADLE, "run", "--bind", "db", "--"],
    "hwloc-bind": ["hwloc-bind", "all", "--"],
    "likwid-pin": ["likwid-pin", "-q", "-c", CPUS],
}
PEERS = [name for name in ("hwloc-bind", "likwid-pin") if shutil.which(name)]


def start_up() -> None:
    def measure(names: list[str], rounds: int) -> dict[str, float]:
        commands = {name: [*BINDERS[name], "/bin/true"] for name in names}
        return medians(interleaved(commands, seconds, rounds))

    # likwid-pin takes a second a time, so it gets fewer rounds.
    times = measure(["nothing", RUN, *(peer for peer in PEERS if peer != "likwid-pin")], 60)
    times.update(measure([peer for peer in PEERS if peer == "likwid-pin"], 5))
    bare = times.pop("nothing")
    table(
        ["start-up of an empty program", "added", "against treadle"],
        [
            [name, f"{(time - bare) * 1e3:.1f} ms", f"{(time - bare) / (times[RUN] - bare):.1f}x"]
            for name, time in times.items()
        ],
    )


def thread_creation() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "make_threads"
        output(["cc", "-O2", "-pthread", ROOT / "bench/programs/make_threads.c", "-o", program])
        commands = {name: [*BINDERS[name], program, 3000] for name in ("nothing", RUN)}
        times = medians(interleaved(commands, lambda command: float(printed(command)["us"]), 7))
        if "likwid-pin" in PEERS:
            # It runs nm for each thread, so a few are enough.
            times["likwid-pin"] = printed([*BINDERS["likwid-pin"], program, 21])["us"]
    bare = times["nothing"]
    table(
        ["start and join a thread under", "time", "added", "ratio"],
        [
            [name, f"{time:.1f} us", f"{time - bare:+.1f} us", f"{time / bare:.2f}x"]
            for name, time in times.items()
        ],
    )


def largest_topology() -> None:
    sct = ":".join(
        f"L{first}-{first + 511}t{thread}c0-511p{processor}N{processor}"
        for processor in range(64)
        for thread in range(2)
        for first in [thread * 32768 + processor * 512]
    )
    commands: dict[str, Command] = {
        "1 CPU": [TREADLE, "topo", "--sct", "L0", "--order", "s"],
        "65,536 CPUs": [TREADLE, "topo", "--sct", sct, "--order", "s"],
    }
    times = medians(interleaved(commands, seconds, 15))
    table(
        ["parse, order and print", "whole command", "ratio"],
        [
            [name, f"{time * 1e3:.1f} ms", f"{time / times['1 CPU']:.1f}x"]
            for name, time in times.items()
        ],
    )


def main() -> None:
    start_up()
    thread_creation()
    largest_topology()
    missing = [name for name in ("hwloc-bind", "likwid-pin") if name not in PEERS]
    if missing:
        print("Peers not found:", ", ".join(missing))


if __name__ == "__main__":
    main()
