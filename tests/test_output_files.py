"""Every writer keeps the old file until the new one is sound, and writes through links."""

import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from background import Job
from support import BUILD, PYTHON, TREADLE, eventually, report, script, treadle

WRITERS = {
    "record": lambda *output: ["record", *output, "--", *PYTHON, "-c", "pass"],
    "export": lambda *output: ["export", "--format", "jsonl", *output, "../in.treadle"],
    "view": lambda *output: ["view", *output, "../in.treadle"],
}
STARTS = {"record": b"\x89TREADLE", "export": b"{", "view": b"<!"}
each_writer = pytest.mark.parametrize("writer", WRITERS)


@pytest.fixture(autouse=True)
def old_file(scratch_folder):
    subprocess.run([BUILD / "bench/synthesize", "1000", "2", "in.treadle"], check=True)
    os.mkdir("folder")
    os.chdir("folder")
    Path("old").write_text("precious")


def assert_untouched():
    assert os.listdir() == ["old"] and Path("old").read_text() == "precious"


@pytest.mark.parametrize("name", ["old", "new"])
def test_a_target_that_cannot_start_costs_no_file(name):
    program = script("#!/no/such/interpreter\n", "../broken")
    program.chmod(0o755)
    treadle("record", "--force", "-o", name, "--", program, status=127)
    treadle("record", "--force", "-o", name, "-p", 2**31 - 1, status=1)
    assert_untouched()


@each_writer
@pytest.mark.parametrize("name", ["old", "new"])
def test_a_full_disk_leaves_no_part_of_a_file(writer, name):
    full = ["prlimit", "--fsize=20"]
    done = treadle(*WRITERS[writer]("--force", "-o", name), wrapper=full, status=1)
    assert f"cannot write {name}" in done.stderr
    assert_untouched()


def test_an_interrupted_export_leaves_no_part_of_a_file():
    subprocess.run([BUILD / "bench/synthesize", "1e7", "2", "../in.treadle"], check=True)
    with Job(TREADLE, *WRITERS["export"]("--force", "-o", "old"), log="../log") as job:
        eventually(lambda: any(new.stat().st_size for new in Path().glob(".*")), seconds=10)
        assert job.finish(signal.SIGINT) == -signal.SIGINT
    assert_untouched()


@pytest.mark.sanitize
@each_writer
@pytest.mark.parametrize("end", ["old", "missing"])
def test_a_link_is_written_through(writer, end):
    os.mkdir("links")
    os.symlink(f"../{end}", "links/second")
    os.symlink("links/second", "first")
    assert "--force" in treadle(*WRITERS[writer]("-o", "first"), status=1).stderr
    treadle(*WRITERS[writer]("--force", "-o", "first"))
    assert os.readlink("first") == "links/second" and os.listdir("links") == ["second"]
    assert Path(end).read_bytes().startswith(STARTS[writer])
    assert stat.S_IMODE(os.stat(end).st_mode) == 0o600


@each_writer
@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_descriptor_is_written_where_it_stands(writer, force):
    # As /dev/stdout is made, but ours to lose.
    os.symlink("/proc/self/fd/1", "stdout")
    around = ["sh", "-c", '{ printf before; "$@"; printf after; } >old', "sh"]
    treadle(*WRITERS[writer](*force, "-o", "stdout"), wrapper=around)
    written = Path("old").read_bytes()
    assert written.startswith(b"before" + STARTS[writer]) and written.endswith(b"after")
    assert Path("stdout").is_symlink()


@each_writer
def test_a_pipe_stays_a_pipe(writer):
    os.mkfifo("pipe")
    with Job("sh", "-c", "cat pipe >copy") as reader:
        treadle(*WRITERS[writer]("--force", "-o", "pipe"))
        assert reader.finish() == 0
    assert Path("pipe").is_fifo() and Path("copy").read_bytes().startswith(STARTS[writer])


def test_a_killed_recorder_leaves_a_trace_in_the_old_file_s_place():
    with Job(TREADLE, "record", "--force", "-o", "old", "--", "cat", log="../log") as job:
        eventually(lambda: Path("old").read_bytes() != b"precious")
        job.finish(signal.SIGKILL)
    assert os.listdir() == ["old"] and "incomplete" in report("old")["notes"][0]
