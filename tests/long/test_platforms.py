"""Recording on aarch64, under qemu-user, and in a program that runs on glibc 2.17."""

import json
import os
import platform
import shutil
from pathlib import Path

import pytest
from platforms import check_main_job, debian_root, needs, run
from support import CACHE, PYTHONS, ROOT, TREADLE, WORKLOADS, script

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="made for an x86-64 host")

LIBRARIES = """libc6-dev libdw-dev libelf-dev libevent-dev libglib2.0-dev libhwloc-dev
    libiberty-dev libjansson-dev libncurses-dev libprotobuf-c-dev libzstd-dev python3
    zlib1g-dev""".split()

CROSS_FILE = """
    [binaries]
    c = ['aarch64-linux-gnu-gcc', '--sysroot={root}']
    ar = 'aarch64-linux-gnu-ar'
    strip = 'aarch64-linux-gnu-strip'
    pkgconfig = 'pkg-config'
    [properties]
    sys_root = '{root}'
    pkg_config_libdir = '{root}/usr/lib/aarch64-linux-gnu/pkgconfig:{root}/usr/share/pkgconfig'
    [host_machine]
    system = 'linux'
    cpu_family = 'aarch64'
    cpu = 'aarch64'
    endian = 'little'
"""

# Stands in for binfmt_misc, which would change the whole machine. The preloaded libraries are for
# the emulated loader; the shell's own loader only says that it cannot use them. With a "#!" line,
# treadle would see an x86-64 program and preload nothing.
EMULATED_PYTHON = """
    libraries=$LD_PRELOAD
    unset LD_PRELOAD
    exec qemu-aarch64 -L {root} -E "LD_PRELOAD=$libraries" {root}/usr/bin/python3 "$@"
"""

emulated = needs("mmdebstrap", "aarch64-linux-gnu-gcc", "qemu-aarch64")


@pytest.fixture(scope="module")
def arm_build():
    packages = f"--include={','.join(LIBRARIES)}"
    root = debian_root("arm64", "--variant=extract", "--arch=arm64", packages)
    for link in root.glob("usr/lib/aarch64-linux-gnu/*.so"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))

    build = ROOT / "build-aarch64"
    if not (build / "build.ninja").exists():
        build.mkdir(exist_ok=True)
        cross = script(CROSS_FILE.format(root=root), build / "cross.ini")
        run("meson", "setup", "--cross-file", cross, "-Dwerror=true", build, ROOT)
    run("meson", "setup", "--reconfigure", build, ROOT)
    run("meson", "compile", "-C", build)
    return root, build


@pytest.fixture
def arm(arm_build):
    """The commands for treadle and for Python."""
    root, build = arm_build
    python = script(EMULATED_PYTHON.format(root=root), "python-arm")
    python.chmod(0o755)
    return ["qemu-aarch64", "-L", root, build / "treadle"], [python]


def reported(treadle, *words):
    run(*treadle, "record", "--force", "-o", "arm.treadle", *words)
    return json.loads(run(*treadle, "report", "--json", "arm.treadle"))


@emulated
def test_aarch64_blames_the_right_line(arm):
    result = check_main_job(*arm)
    assert result == json.loads(run(TREADLE, "report", "--json", "job.treadle"))


@emulated
def test_aarch64_follows_forks_and_names_threads(arm):
    treadle, python = arm
    program = script("""
        import os, threading, time
        child = os.fork()
        def nap():
            for _ in range(200):
                time.sleep(0)
        worker = threading.Thread(target=nap, name="parent" if child else "child")
        worker.start()
        worker.join()
        if child:
            os.wait()
    """)
    result = reported(treadle, "--", *python, program)

    assert result["complete"] and len({gil["pid"] for gil in result["gils"]}) == 2
    takes = {thread["name"]: thread["takes"] for thread in result["threads"]}
    assert takes["parent"] > 200 and takes["child"] > 200


@emulated
def test_aarch64_keeps_count_under_the_fair_policy(arm):
    treadle, python = arm
    result = reported(treadle, "--gil", "fair", "--", *python, WORKLOADS / "convoy.py")

    gil = max(result["gils"], key=lambda each: each["switches"])
    assert result["complete"] and gil["switches"] == gil["interpreter_switches"] > 50


@needs("micromamba", "patchelf")
@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_the_preloaded_libraries_work_on_glibc_2_17(version, monkeypatch):
    if version not in PYTHONS:
        pytest.skip(f"Python {version} is not installed; scripts/pythons fetches it")
    prefix = CACHE / "roots" / "glibc-2.17"
    if not prefix.exists():
        run(
            "micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "sysroot_linux-64=2.17"
        )
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    home = Path(PYTHONS[version][0]).parent.parent
    python = [shutil.copy(PYTHONS[version][0], "./python3")]
    loader = ["--set-interpreter", libraries / "ld-2.17.so"]
    run("patchelf", *loader, "--force-rpath", "--set-rpath", f"{libraries}:{home}/lib", *python)
    monkeypatch.setenv("PYTHONHOME", str(home))
    asked = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'), open('/proc/self/maps').read())"

    said = run(
        TREADLE, "run", "--gil", "fair", "--bind", "db", "--main", "--", *python, "-c", asked
    )
    assert said.startswith("glibc 2.17") and "libtreadle-bind" in said
    check_main_job([TREADLE], python)
