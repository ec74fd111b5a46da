"""Each package is installed outside the checkout and does the main job there."""

import os
import shutil
import sys

import pytest
from platforms import check_main_job, debian_root, needs, run
from support import PYTHON, ROOT, WORKLOADS

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="entering a Debian root needs root")


def package(kind, folder):
    run(ROOT / "scripts" / "package", "-o", folder, kind)
    (path,) = folder.glob("treadle*")
    return path


@pytest.fixture
def clean(tmp_path):
    """A Debian with Python and none of treadle's libraries, and the words that enter it."""
    base = debian_root("python", "--variant=apt", "--include=python3-venv")
    root = tmp_path / "root"
    run("cp", "-a", base, root)
    shutil.copy(WORKLOADS / "two_culprits.py", root)
    enter = 'mount -t proc proc "$0/proc" && mount --rbind /sys "$0/sys" && exec chroot "$0" "$@"'
    yield root, ["unshare", "--mount", "sh", "-c", enter, root]
    shutil.rmtree(root)


@as_root
@needs("mmdebstrap", "dpkg-shlibdeps")
def test_the_deb_on_a_clean_debian(clean, tmp_path):
    root, inside = clean
    deb = package("deb", root)
    run(*inside, "apt-get", "update")
    run(*inside, "apt-get", "install", "-y", "--no-install-recommends", f"/{deb.name}")

    check_main_job([*inside, "treadle"], ["python3"], "/two_culprits.py")
    run(*inside, "python3", "-c", "import treadle; treadle.span('work')")
    assert (root / "usr/share/man/man1/treadle-record.1.gz").exists()
    run(*inside, "dpkg", "--purge", "treadle")
    assert not list((root / "usr").rglob("*treadle*"))


@as_root
@needs("mmdebstrap")
def test_the_wheel_on_a_clean_debian(clean):
    root, inside = clean
    wheel = package("wheel", root)
    run(*inside, "python3", "-m", "venv", "/my env")
    run(*inside, "/my env/bin/pip", "install", "--no-index", f"/{wheel.name}")

    treadle = [*inside, "/my env/bin/treadle"]
    assert not list(root.glob("usr/lib/*/libhwloc*"))
    check_main_job(treadle, ["/my env/bin/python"], "/two_culprits.py")
    run(*treadle, "run", "--bind", "db", "--gil", "fair", "--", "python3", "-c", "pass")
    run(*inside, "/my env/bin/python", "-c", "import treadle\nwith treadle.record(): pass")
    run(*treadle, "view", "-o", "page.html", "job.treadle")
    run(*inside, "/my env/bin/pip", "uninstall", "-y", "treadle")
    assert not [path for path in (root / "my env").rglob("*treadle*") if path.is_file()]


@pytest.mark.parametrize("source", ["git", "sdist"])
def test_pip_builds_from_source(source, tmp_path):
    url = f"git+{ROOT.as_uri()}" if source == "git" else package("sdist", tmp_path)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-index", url)
    check_main_job(["env/bin/treadle"], PYTHON)
