import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from browser import AVAILABLE, MISSING, Browser
from support import BUILD, PYTHONS, kernel_allows

# A background job inherits it ignored, and so would every program under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

CAN_FETCH_PYTHONS = shutil.which("micromamba")
# In CI any other skip is a failure, so that no test can go quiet unnoticed. Each entry is a pattern
# for the reason, and whether this machine has that excuse.
EXPECTED_SKIPS = {
    # What scripts/test installs when it can.
    r"Python 3\S+ is not installed|no test ran on Python|^uv is not": not CAN_FETCH_PYTHONS,
    r"^(?!Python|uv ).* (is|are) not installed|^it needs chromium": not shutil.which("apt-get"),
    # Rights.
    r"(needs|takes) root": os.geteuid() != 0,
    r"takes CAP_SYS_ADMIN|ptrace_scope forbids|is (refused|not allowed) here": True,
    r"^cannot make |namespaces (cannot be created|are not allowed) here|mounted nosuid": True,
    # The hardware and the kernel.
    r"needs two CPUs|only one CPU": len(os.sched_getaffinity(0)) < 2,
    r"too large to follow": os.cpu_count() > 8,
    r"^this kernel |needs AVX|made for an x86-64 host|erl cannot read this machine": True,
    # Other people's data, which is not part of the project.
    r"^the saved .* are not here|is not beside the project": True,
}


def is_expected_skip(reason):
    return any(excused and re.search(each, reason) for each, excused in EXPECTED_SKIPS.items())


def fail_unexpected_skip(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not is_expected_skip(reason):
            report.outcome = "failed"
            report.longrepr = f"unexpected skip: {reason}\nSee EXPECTED_SKIPS in tests/conftest.py."


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_unexpected_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_unexpected_skip((yield).get_result())


def pytest_runtest_setup(item):
    if item.get_closest_marker("two_cpus") and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    if item.get_closest_marker("perf") and not kernel_allows("perf"):
        pytest.skip("perf_event_open is refused here")


@pytest.fixture(params=sorted(PYTHONS))
def python(request):
    """Each installed interpreter in turn, as a command. test_cpython.py names the missing ones."""
    return PYTHONS[request.param]


@pytest.fixture(params=sorted({"3.8", "system", "3.12", "3.15"} & set(PYTHONS)))
def some_python(request):
    """A few interpreters, oldest to newest, for tests that take seconds on each."""
    return PYTHONS[request.param]


@pytest.fixture(scope="session")
def browser():
    if not AVAILABLE:
        pytest.skip(MISSING)
    running = Browser()
    yield running
    running.close()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def public_folder():
    """A folder with a copy of treadle, which the user NOBODY can enter and write to."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "src/preload").mkdir(parents=True)
        for file in "treadle", "src/preload/libtreadle-probe.so":
            shutil.copy(BUILD / file, folder / file)
        if os.geteuid() == 0:
            os.chown(folder, 65534, 65534)
        yield folder
