"""Checks that tune gives the right answer every time, on an otherwise idle machine.

usage: tune_repeats.py [REPEATS]    ten by default
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import PYTHON, WORKLOADS, treadle  # noqa: E402

STORM = [*PYTHON, WORKLOADS / "handover_storm.py"]
SLEEP = [*PYTHON, "-c", "import time; time.sleep(0.1)"]
HASH = f"""
import hashlib, threading
data = bytes(1 << 20)
def work():
    for _ in range(100):
        hashlib.sha512(data)
for _ in range({len(os.sched_getaffinity(0)) + 1}):
    threading.Thread(target=work).start()
"""


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def check(name, command, is_right):
    answers = []
    for _ in range(repeats):
        result = json.loads(treadle("tune", "--json", "--", *command, timeout=300).stdout)
        answers.append(result["best"]["options"])
        print(f"  {name}: {' '.join(answers[-1]) or 'no winner'}", flush=True)
    right = sum(map(is_right, answers))
    print(f"{name}: right {right} times out of {repeats}")
    return right == repeats


repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 10
results = [
    check("sleep", SLEEP, lambda options: not options),
    check("hash", [*PYTHON, "-c", HASH], lambda options: "--bind" not in options),
]
one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *STORM]
gain = statistics.median(seconds(STORM) / seconds(one_cpu) for _ in range(7))
print(f"under taskset, handover_storm.py runs {gain:.2f}x as fast on one CPU")
if gain > 1.1:
    results.append(check("storm", STORM, lambda options: "process" in options))
else:
    print("storm: skipped, as one CPU is not clearly faster here")
sys.exit(not all(results))
