"""A program names its source files, so they are read only as that program could read them."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import NOBODY, PYTHON, eventually, record, refusing, report, script

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing user takes root")

# Runs code that claims to come from the file argv[1], while another thread waits for the GIL.
CLAIMS = """
    import os, sys, threading, time
    def claim():
        code = compile("for _ in range(3_000_000): pass", sys.argv[1], "exec")
        thread = threading.Thread(target=exec, args=(code, {}))
        thread.start()
        while thread.is_alive():
            time.sleep(0.001)
    """


def sources(result):
    return {each["source"] for each in result["blame"]}


def test_lines_are_read_without_openat2_and_through_links():
    Path("real/deep").mkdir(parents=True)
    Path("real/text.py").write_text("the_line()\n")
    Path("relative").symlink_to("real/deep")
    Path("absolute").symlink_to(Path("relative").absolute())
    app = script(CLAIMS + "claim()")
    result = record(*PYTHON, app, "absolute/../text.py", wrapper=refusing("openat2"))
    assert "the_line()" in sources(result)


@needs_root
def test_a_link_does_not_lead_out_of_the_programs_root():
    Path("outside.py").write_text("outside()\n")
    inside = Path("jail", *Path("outside.py").absolute().parts[1:])
    inside.parent.mkdir(parents=True)
    inside.write_text("inside()\n")
    Path("jail/link.py").symlink_to(Path("outside.py").absolute())
    app = script(CLAIMS + "os.chroot('jail'); claim()")
    assert "inside()" in sources(record(*PYTHON, app, "/../link.py"))


@needs_root
def test_a_later_set_user_id_exec_opens_no_file(public_folder):
    if os.statvfs(public_folder).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    secret, cat = public_folder / "secret.txt", shutil.copy("/bin/cat", public_folder)
    secret.write_text("SECRET\n")
    for path, mode in (secret, 0o600), (cat, 0o4750):
        os.chown(path, 60002, 65534)
        os.chmod(path, mode)
    steps = f"print(os.getpid(), flush=True); input(); claim(); os.execv({str(cat)!r}, ['cat'])"
    app = shutil.copy(script(CLAIMS + steps), public_folder)
    command = [
        public_folder / "treadle",
        "record",
        "-o",
        "out.treadle",
        "--",
        *NOBODY,
        *PYTHON,
        app,
        secret,
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as recorder:
        program = int(recorder.stdout.readline())
        # The stop stands for the recorder's lag behind the program.
        recorder.send_signal(signal.SIGSTOP)
        try:
            print(file=recorder.stdin, flush=True)
            eventually(lambda: Path(f"/proc/{program}/comm").read_text() == "cat\n")
        finally:
            recorder.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        recorder.communicate(timeout=30)
    blame = report("out.treadle")["blame"]
    assert str(secret) in {each["file"] for each in blame}
    assert "SECRET" not in {each["source"] for each in blame}
