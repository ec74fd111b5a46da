"""What the tests share: where things are, and how to run treadle."""

import functools
import json
import os
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TREADLE_BUILD", ROOT / "build")).resolve()
TREADLE = BUILD / "treadle"
PROGRAMS = ROOT / "tests" / "programs"
WORKLOADS = ROOT / "examples" / "workloads"
SHARED = ROOT.parent / "shared"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "treadle"

VERSIONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
PYTHON = ["/usr/bin/python3"]
MODULE = {**os.environ, "PYTHONPATH": str(BUILD / "python")}  # an environment that finds it
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# Other work on the machine then takes little of the CPUs. Only root may ask for that.
URGENT = ["nice", "-n", "-20"] if os.geteuid() == 0 else []
ON_A_TERMINAL = [
    *PYTHON,
    "-c",
    "import os, pty, sys; os.close(0); os.open(os.devnull, 0); exit(pty.spawn(sys.argv[1:]) >> 8)",
]
ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def find_pythons():
    found = {"system": PYTHON}
    for path in CACHE.glob("python/*/bin/python3"):
        version = path.parts[-3]
        found[version] = [str(path), *(["-Xgil=1"] if version.endswith("t") else [])]
    return found


PYTHONS = find_pythons()
FREE_THREADED = {path.parts[-3]: path for path in CACHE.glob("*/3.*t/bin/python3")}
SCRATCH = tempfile.TemporaryDirectory(prefix="treadle-tests-")


def treadle(*words, status=0, wrapper=(), timeout=120, **options):
    """Runs treadle and checks its exit status, unless `status` is None."""
    command = [str(word) for word in (*wrapper, TREADLE, *words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert status in (None, done.returncode), done.stderr
    return done


def report(trace, *options):
    return json.loads(treadle("report", "--json", *options, trace).stdout)


def record(*command, options=(), trace="out.treadle", **settings):
    """Records a command and returns its report, with its output as "stdout" and "stderr"."""
    done = treadle("record", "--force", "-o", trace, *options, "--", *command, **settings)
    return {**report(trace), "stdout": done.stdout, "stderr": done.stderr}


def script(source, name="app.py"):
    """Saves a program in the test's folder and returns its path."""
    path = Path(name).resolve()
    path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return path


def eventually(check, seconds=30, explain=lambda: ""):
    """Returns the first true result of `check`."""
    end = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < end, f"gave up after {seconds} s\n{explain()}"
        time.sleep(0.01)
    return result


def thread_named(result, name):
    (thread,) = (each for each in result["threads"] if each["name"] == name)
    return thread


def finding(result, kind):
    return next((each for each in result["findings"] if each["kind"] == kind), None)


def own_findings(result):
    """Without those that only say how busy other programs kept the machine."""
    machine = ("cpu-starved", "holder-descheduled")
    return [f for f in result["findings"] if f["kind"] not in machine or f["cause"] == "program"]


@functools.cache
def compiled(name, *flags):
    """Builds tests/programs/NAME.c once and returns the result's path."""
    output = Path(tempfile.mkdtemp(dir=SCRATCH.name)) / name
    command = ["cc", "-O1", "-D_GNU_SOURCE", "-pthread", PROGRAMS / f"{name}.c", "-o", output]
    subprocess.run([*command, *flags], check=True)
    return output


def refusing(*calls):
    """A wrapper under which the named system calls fail with EPERM, as in a container."""
    return [compiled("refuse", "-lseccomp"), ",".join(calls)]


def killing(*calls):
    """A wrapper under which they kill the caller, as under systemd's SystemCallFilter=."""
    return [compiled("refuse", "-lseccomp", "-DACTION=SCMP_ACT_KILL_PROCESS"), ",".join(calls)]


@functools.cache
def kernel_allows(what):
    """Whether "perf" or "ptrace" can be used here, as the kernel says and not as treadle does."""
    return subprocess.run([compiled("kernel_allows"), what]).returncode == 0
