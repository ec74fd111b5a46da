"""The speed of `treadle export`, and the cost of `record --ticks`."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from common import (
    ROOT,
    TREADLE,
    Command,
    interleaved,
    medians,
    output,
    printed,
    python,
    seconds,
    table,
)

SPANS = 20_000

# One patch for each span, saved as a picture.
PATCHES = """
import sys
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
figure = Figure(figsize=(20, 10))
axes = figure.add_subplot(xlim=(0, 5 * int(sys.argv[1])), ylim=(0, 2))
for span in range(int(sys.argv[1])):
    axes.add_patch(Rectangle((span // 2 * 10, span % 2), 10, 1, color="gr"[span // 2 % 2]))
figure.savefig(sys.argv[2])
"""

TIMED = """
import json, time
def leaf(): pass
def work():
    for i in range({turns}): {body}
started = time.perf_counter()
work()
print(json.dumps({{"seconds": time.perf_counter() - started}}))
"""

RELEASES = """
import os
sink = os.open(os.devnull, os.O_WRONLY)
for _ in range(2_500_000): os.write(sink, b"x")
"""


def picture(folder: Path) -> None:
    log = folder / "spans.log"
    with log.open("w") as out:
        for turn in range(SPANS // 2):
            holder, waiter, tick = 1 + turn % 2, 2 - turn % 2, 10 * turn
            out.write(f"take gil: {holder} {tick}\nbusy gil: {waiter} {tick} 5000\n")
            out.write(f"drop gil: {holder} {tick + 10}\n")
    command: Command = [TREADLE, "export", "--force", "-o", folder / "ours.svg", log]
    ours = medians(interleaved({"svg": command}, seconds, 9))["svg"]
    rows = [["treadle export", f"{ours * 1e3:.0f} ms", "1x"]]
    if importlib.util.find_spec("matplotlib"):
        theirs = seconds([sys.executable, "-c", PATCHES, SPANS, folder / "theirs.svg"])
        rows.append(
            ["a matplotlib patch for each span", f"{theirs:.1f} s", f"{theirs / ours:.0f}x"]
        )
    else:
        print("Not found: matplotlib\n")
    table([f"an SVG of {SPANS:,} spans", "time", "ratio"], rows)


def peak_megabytes(command: Command) -> float:
    words = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def formats(folder: Path) -> None:
    trace = folder / "releases.treadle"
    output([TREADLE, "record", "-o", trace, "--", sys.executable, "-c", RELEASES])
    commands: dict[str, Command] = {"report": [TREADLE, "report", trace]}
    for name in "svg", "perfetto", "pprof", "jsonl", "gil-log":
        commands[name] = [TREADLE, "export", "--format", name, "-o", "/dev/null", trace]
    times = medians(interleaved(commands, seconds, 3))
    table(
        ["5 million events", "time", "against report", "peak memory"],
        [
            [
                name,
                f"{time:.2f} s",
                f"{time / times['report']:.1f}x",
                f"{peak_megabytes(commands[name]):.0f} MB",
            ]
            for name, time in times.items()
        ],
    )


def ticks(folder: Path) -> None:
    programs: dict[str, Command] = {
        "empty calls": ["-c", TIMED.format(turns=2_000_000, body="leaf()")],
        "a loop with no calls": ["-c", TIMED.format(turns=2_000_000, body="i * i")],
        "examples/cpu_bound.py": [ROOT / "examples" / "cpu_bound.py", "--rounds", "1"],
    }
    record: Command = [TREADLE, "record", "--force", "-o", folder / "ticks.treadle"]
    rows = []
    for version in "3.8", "3.10", "3.11", "3.12", "3.15":
        if not python(version).exists():
            print(f"Not found: Python {version}\n")
            continue
        row = [version]
        for program in programs.values():
            commands: dict[str, Command] = {
                "without": [*record, "--", python(version), *program],
                "with": [*record, "--ticks", "--", python(version), *program],
            }
            times = medians(interleaved(commands, lambda run: float(printed(run)["seconds"]), 3))
            row.append(f"{times['with'] / times['without']:.2f}x")
        rows.append(row)
    table(["record --ticks against record", *programs], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in picture, formats, ticks:
            part(Path(scratch))
