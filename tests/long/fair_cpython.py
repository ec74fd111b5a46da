"""Runs CPython's own tests with and without --gil fair, and compares them case by case.

The interpreters need their `test` package, which Debian ships as libpython3.X-testsuite.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import PYTHON, TREADLE  # noqa: E402

SUITES = """test_thread test_threading test_threading_local test_threadsignals test_queue
    test_fork1 test_wait3 test_wait4 test_concurrent_futures test_asyncio""".split()


def start(python, suites, policy, folder):
    results = Path(folder) / f"{policy}.xml"
    wrapper = [TREADLE, "run", "--gil", "fair", "--"] if policy == "fair" else []
    command = [*wrapper, python, "-m", "test", "--timeout", "900", "--junit-xml", results, *suites]
    log = results.with_suffix(".log").open("w")
    return results, subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def outcomes(results, process):
    process.wait()
    if not results.exists():
        sys.exit(results.with_suffix(".log").read_text()[-4000:])
    return {
        case.get("name"): next(
            (kind for kind in ("error", "failure", "skipped") if case.find(kind) is not None), "ok"
        )
        for case in ElementTree.parse(results).iter("testcase")
    }


def count_differences(python, suites):
    with tempfile.TemporaryDirectory() as folder:
        runs = [start(python, suites, policy, folder) for policy in ("stock", "fair")]
        stock, fair = (outcomes(*run) for run in runs)
    different = sorted(name for name in {*stock, *fair} if stock.get(name) != fair.get(name))
    passed = sum(outcome == "ok" for outcome in fair.values())
    if not passed:
        sys.exit(f"{python}: no test passed; is its test package installed?")
    print(f"{python}: {len(stock)} cases, {passed} pass under fair, {len(different)} differ")
    for name in different:
        print(f"  {name}: {stock.get(name)} under stock, {fair.get(name)} under fair")
    return len(different)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pythons", nargs="*", default=PYTHON)
parser.add_argument("--suite", action="append", help="run this one instead of all")
options = parser.parse_args()
sys.exit(any([count_differences(each, options.suite or SUITES) for each in options.pythons]))
