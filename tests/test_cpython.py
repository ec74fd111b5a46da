"""The walker, against each interpreter's headers and against what it says of its own stacks."""

import os
import subprocess
from pathlib import Path

import pytest
from support import FREE_THREADED, PROGRAMS, PYTHONS, ROOT, VERSIONS, compiled

WALKER = [f"-I{ROOT / 'src'}", *ROOT.glob("src/runtimes/cpython/*.c")]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_each_supported_version_is_under_test(version):
    if version not in PYTHONS:
        pytest.skip(f"no test ran on Python {version}; with micromamba, scripts/pythons fetches it")
    assert output_of(*PYTHONS[version], "-V").startswith(f"Python {version.rstrip('t')}.")


def test_layout_matches_the_headers(python):
    check_layout(python[0])


@pytest.mark.parametrize("version", ["3.13", "3.15"])
def test_free_threaded_layout_matches_the_headers(version):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed")
    check_layout(FREE_THREADED.get(f"{version}t", PYTHONS[version][0]), "-DPy_GIL_DISABLED=1")


def check_layout(python, *flags):
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    include = Path(output_of(python, "-c", ask).strip())
    if not (include / "Python.h").exists():
        pytest.skip("this interpreter's headers are not installed")
    layouts = ROOT / "src/runtimes/cpython/layouts.c"
    program = compiled("layout", "-O0", WALKER[0], layouts, f"-I{include}", *flags)
    rows = [line.split() for line in output_of(program).splitlines()]
    assert len(rows) > 30
    assert [row for row in rows if row[1] != row[2]] == []


def test_walker_agrees_with_the_interpreter(python):
    walker = compiled("walker", "-shared", "-fPIC", *WALKER)
    environment = {**os.environ, "LD_PRELOAD": str(walker)}
    assert output_of(*python, PROGRAMS / "walk_self.py", walker, env=environment) == "agreed\n"
