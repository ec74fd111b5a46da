#!/usr/bin/env python3
"""The forecast from a run with the GIL, beside what the same binary measures without it."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from pathlib import Path

from common import ROOT, TREADLE, Command, output, python, seconds, table

SHAPES = ["scales", "lock", "pipeline", "serial", "uneven", "waits"]
RUNS = 3


def program(shape: str, gil: int) -> Command:
    return [python("3.14t"), f"-Xgil={gil}", ROOT / "bench/programs/shapes.py", shape]


def compare(shape: str, trace: Path) -> list[str]:
    forecasts, measured, limit = [], [], ""
    for _ in range(RUNS):
        output([TREADLE, "record", "-f", "-o", trace, "--", *program(shape, 1)])
        (gil,) = json.loads(output([TREADLE, "report", "--json", trace]))["gils"]
        forecasts.append(gil["speedup_without_gil"])
        limit = gil["forecast"]["limit"]
        measured.append(seconds(program(shape, 1)) / seconds(program(shape, 0)))
    forecast, truth = statistics.median(forecasts), statistics.median(measured)
    return [shape, f"{forecast:.2f}x", f"{truth:.2f}x", f"{forecast / truth - 1:+.0%}", limit]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(shape, Path(folder) / "trace") for shape in sys.argv[1:] or SHAPES]
    table(["program", "forecast", "measured", "error", "next limit"], rows)


if __name__ == "__main__":
    main()
