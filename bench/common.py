"""What the benchmarks share: running commands in turn and printing tables."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence, TypeVar

ROOT = Path(__file__).resolve().parent.parent
TREADLE = ROOT / "build" / "treadle"
WORKLOADS = ROOT / "examples" / "workloads"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "treadle"

Command = Sequence[object]
T = TypeVar("T")


def python(version: str) -> Path:
    """An interpreter fetched by scripts/pythons."""
    return CACHE / "python" / version / "bin" / "python3"


def output(command: Command) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def printed(command: Command) -> dict[str, Any]:
    """The last JSON line that a command prints."""
    lines = [line for line in output(command).splitlines() if line.startswith("{")]
    return dict(json.loads(lines[-1]))


def seconds(command: Command) -> float:
    start = time.perf_counter()
    output(command)
    return time.perf_counter() - start


def interleaved(
    commands: Mapping[str, Command], measure: Callable[[Command], T], rounds: int
) -> dict[str, list[T]]:
    """Measures each command in turn, so that drift in the machine affects all alike."""
    results: dict[str, list[T]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(measure(command))
    return results


def medians(results: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in results.items()}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
