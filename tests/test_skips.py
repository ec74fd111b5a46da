"""CI fails on a skip that it does not expect."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, script

TESTS = """
    import pytest
    def test_expected():
        pytest.skip("this kernel has no such thing")
    def test_in_the_body():
        pytest.skip("nothing was found")
    @pytest.mark.skipif(True, reason="nothing was found")
    def test_marked():
        pass
"""


@pytest.mark.parametrize(
    "ci, summary", [("true", "1 failed, 1 skipped, 2 errors"), ("", "4 skipped")]
)
def test_only_in_ci_is_an_unexpected_skip_a_failure(ci, summary):
    shutil.copy(ROOT / "tests/conftest.py", ".")
    script(TESTS, "test_some.py")
    script("import pytest; pytest.importorskip('no_such_module')", "test_whole_file.py")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"]
    environment = {**os.environ, "CI": ci, "PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.stdout.splitlines()[-1].startswith(summary) and done.returncode == bool(ci)
