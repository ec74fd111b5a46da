"""What the tests of other platforms and of packages share: Debian roots, and the main job."""

import json
import shutil
import subprocess

import pytest
from support import CACHE, WORKLOADS


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def debian_root(name, *options):
    """Debian 12 in a folder, made once and kept in the cache."""
    root = CACHE / "roots" / name
    if not root.exists():
        draft = root.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.parent.mkdir(parents=True, exist_ok=True)
        run("mmdebstrap", "--quiet", *options, "bookworm", draft)
        draft.rename(root)
    return root


def check_main_job(treadle, python, workload=WORKLOADS / "two_culprits.py", trace="job.treadle"):
    """Records the workload with the given commands; the longest stall must name the right line."""
    run(*treadle, "record", "--force", "-o", trace, "--", *python, workload)
    result = json.loads(run(*treadle, "report", "--json", trace))

    (gil,) = result["gils"]
    assert result["complete"]
    assert gil["switches"] == gil["interpreter_switches"] > 0
    culprit = result["stalls"][0]["culprit"]
    source = (WORKLOADS / "two_culprits.py").read_text().splitlines()
    assert "json.dumps(ROWS)" in source[culprit["line"] - 1]
    return result
