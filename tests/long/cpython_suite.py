"""Runs CPython's own tests bare and under treadle, and compares them case by case.

The interpreters need their `test` package, which Debian ships as libpython3.X-testsuite.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import PYTHON, TREADLE, report  # noqa: E402

SUITES = """test_thread test_threading test_threading_local test_threadsignals test_queue
    test_fork1 test_wait3 test_wait4 test_concurrent_futures test_asyncio test_subprocess
    test_multiprocessing_fork test_signal test_gc test_embed test__xxsubinterpreters
    test__interpreters test_interpreters test_free_threading""".split()
WRAPPERS = {
    "bare": ["env", "LD_PRELOAD="],  # a test that uses strace skips itself when this is set
    "record": [TREADLE, "record", "-o", "suite.treadle", "--"],
    "fair": [TREADLE, "run", "--gil", "fair", "--"],
}


@dataclass
class Outcome:
    kind: str
    text: str = field(default="", compare=False, repr=False)


def start(python, suites, way, folder):
    command = [*WRAPPERS[way], python, "-m", "test", "--timeout", "900", "--junit-xml"]
    with open(folder / f"{way}.log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen([*command, folder / f"{way}.xml", *suites], cwd=folder, **streams)


def outcomes(way, folder):
    """Each case's kind of result, and what it said."""
    if not (folder / f"{way}.xml").exists():
        sys.exit((folder / f"{way}.log").read_text()[-4000:])
    found = {}
    for case in ElementTree.parse(folder / f"{way}.xml").iter("testcase"):
        ends = [each for each in case if each.tag in ("error", "failure", "skipped")]
        found[case.get("name")] = Outcome(ends[0].tag, ends[0].text) if ends else Outcome("ok")
    return found


def count_differences(python, suites, ways):
    """Suites that this version does not have fail to load alike, and so add no cases."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for process in [start(python, suites, way, folder) for way in ("bare", *ways)]:
            process.wait()
        bare, *others = (outcomes(way, folder) for way in ("bare", *ways))
        if "record" in ways:
            trace = report(folder / "suite.treadle")
            print(f"{python}: {len(trace['gils'])} GILs, {trace['events']} events", *trace["notes"])

    count = 0
    for way, ours in zip(ways, others):
        different = sorted(case for case in {*bare, *ours} if bare.get(case) != ours.get(case))
        passed = sum(outcome.kind == "ok" for outcome in ours.values())
        if not passed:
            sys.exit(f"{python}: no test passed; is its test package installed?")
        print(f"{python}: {len(bare)} cases, {passed} pass under {way}, {len(different)} differ")
        for case in different:
            print(f"  {case}: {bare.get(case)} bare, {ours.get(case)} under {way}")
            print(*(side[case].text or "" for side in (bare, ours) if case in side))
        count += len(different)
    return count


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pythons", nargs="*", default=PYTHON)
parser.add_argument("--suite", action="append", help="run this one instead of all")
parser.add_argument("--under", action="append", choices=["record", "fair"], help="default: both")
options = parser.parse_args()
# A background job inherits it ignored, and then some of the tests never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
suites, ways = options.suite or SUITES, options.under or ["record", "fair"]
sys.exit(any([count_differences(each, suites, ways) for each in options.pythons]))
