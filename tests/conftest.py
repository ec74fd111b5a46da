import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support import BUILD, PYTHONS

# A background job inherits it ignored, and so would every program under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("two_cpus") and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")


@pytest.fixture(params=sorted(PYTHONS))
def python(request):
    """Each installed interpreter in turn, as a command. test_cpython.py names the missing ones."""
    return PYTHONS[request.param]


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
