"""What recording costs, beside the bare program and whichever peers are installed.

Peers: nsys and py-spy on PATH, and gil_load importable by the interpreter.
"""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from common import (
    ROOT,
    TREADLE,
    WORKLOADS,
    Command,
    interleaved,
    medians,
    output,
    printed,
    seconds,
    table,
)

WITH_GIL_LOAD = (
    "import gil_load, runpy, sys; gil_load.init(); gil_load.start(); del sys.argv[0];"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
# Prints how much memory the program has touched, once its ring has had time to fill.
OWN_MEMORY = """
import json, os, runpy, sys
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps({"kb": int(peak.split()[1])}))
"""


def recorded(trace: Path) -> list[object]:
    return [TREADLE, "record", "--force", "-o", trace, "--"]


def runners(python: str, folder: Path) -> dict[str, list[object]]:
    """Each takes a script and its arguments after it."""
    found: dict[str, list[object]] = {
        "bare": [python],
        "treadle": [*recorded(folder / "bench.treadle"), python],
    }
    if not subprocess.run([python, "-c", "import gil_load"], capture_output=True).returncode:
        found["gil_load"] = [python, "-m", "gil_load", "-c", WITH_GIL_LOAD]
    if shutil.which("nsys"):
        options = ["-t", "python-gil", "-s", "none", "--cpuctxsw=none", "-f", "true"]
        found["nsys"] = ["nsys", "profile", *options, "-o", folder / "bench", python]
    if shutil.which("py-spy"):
        # It can exit with an error when the program ends under it.
        spy = ["py-spy", "record", "--gil", "-o", folder / "bench.svg", "--", python]
        found["py-spy"] = ["sh", "-c", '"$@"; true', "sh", *spy]
    for name in sorted({"gil_load", "nsys", "py-spy"} - set(found)):
        print(f"{name} was not found.\n")
    return found


def running(tools: dict[str, list[object]], *words: object) -> dict[str, Command]:
    return {name: [*start, *words] for name, start in tools.items()}


def compare_with_peers(tools: dict[str, list[object]], folder: Path, rounds: int) -> None:
    (folder / "empty.py").touch()
    start = medians(interleaved(running(tools, folder / "empty.py"), seconds, rounds))
    loop = running(tools, WORKLOADS / "release_loop.py")
    write = medians(interleaved(loop, lambda each: float(printed(each)["ns_per_write"]), rounds))
    report = json.loads(output([TREADLE, "report", "--json", folder / "bench.treadle"]))
    assert report["complete"], report["notes"]
    traces = {"treadle": folder / "bench.treadle", "nsys": folder / "bench.nsys-rep"}
    table(
        ["tool", "ns a write", "slowdown", "added to an empty script", "bytes an event"],
        [
            [
                name,
                f"{write[name]:.0f}",
                f"{write[name] / write['bare']:.2f}x",
                f"{(start[name] - start['bare']) * 1e3:.1f} ms",
                f"{traces[name].stat().st_size / report['events']:.2f}" if name in traces else "",
            ]
            for name in tools
        ],
    )


def compare_contended(tools: dict[str, list[object]], rounds: int) -> None:
    """The bare program runs twice over, to show how far two equal runs differ."""
    pair = {"bare": tools["bare"], "treadle": tools["treadle"], "again": tools["bare"]}
    rows = []
    for script, *arguments in ["convoy.py", "1", "1"], ["two_culprits.py"], ["handover_storm.py"]:
        runs = interleaved(running(pair, WORKLOADS / script, *arguments), printed, rounds)
        for key in runs["bare"][0]:
            bare, ours, again = (statistics.median(run[key] for run in runs[n]) for n in pair)
            rows.append([script, key, f"{bare:.4g}", f"{ours / bare:.3f}x", f"{again / bare:.3f}x"])
    table(["workload", "figure", "bare", "recorded", "bare again"], rows)


def peak(command: Command, folder: Path) -> tuple[float, float]:
    """Seconds, and the largest process's peak memory in MB."""
    elapsed = seconds(["/usr/bin/time", "-o", folder / "peak", "-f", "%M", *command])
    return elapsed, int((folder / "peak").read_text()) / 1024


def measure_scale(python: str, folder: Path) -> None:
    loop = WORKLOADS / "release_loop.py"
    starts: list[list[object]] = [[], recorded(folder / "loop")]
    bare, ours = (
        printed([*start, python, "-c", OWN_MEMORY, loop])["kb"] / 1024 for start in starts
    )
    _, recorder = peak([*recorded(folder / "loop"), python, loop, 500], folder)
    print(f"The program's memory grows by {ours - bare:.1f} MB.")
    print(f"The recorder peaks at {recorder:.0f} MB over 10^8 events.\n")

    for threads in 8, 2000:
        output([ROOT / "build/bench/synthesize", "1e8", threads, folder / f"{threads} threads"])
    rows = []
    for name in "loop", "8 threads", "2000 threads":
        events = json.loads(output([TREADLE, "report", "--json", folder / name]))["events"]
        elapsed, megabytes = peak([TREADLE, "report", folder / name], folder)
        rows.append([name, f"{events:,}", f"{events / elapsed / 1e6:.0f}", f"{megabytes:.0f} MB"])
    table(["trace", "events", "report, million events a second", "peak memory"], rows)


def main() -> None:
    parts = ["peers", "contended", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    parts = options.only or parts
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tools = runners(options.python, folder)
        if "peers" in parts:
            compare_with_peers(tools, folder, options.rounds)
        if "contended" in parts:
            compare_contended(tools, options.rounds)
        if "scale" in parts:
            measure_scale(options.python, folder)


if __name__ == "__main__":
    main()
