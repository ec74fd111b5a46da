"""Programs to attach to, and looking at what attaching left in them."""

import contextlib
import os
import signal
import struct
import subprocess
from pathlib import Path

from support import PROGRAMS, TREADLE, eventually, report, treadle


@contextlib.contextmanager
def running(*command, says=None):
    """Yields a program once it has printed a line. It must end well when its input does."""
    pipe = subprocess.PIPE
    words = [str(word) for word in command]
    program = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
    try:
        program.first_line = program.stdout.readline()
        assert program.first_line
        yield program
        output, _ = program.communicate(timeout=30)
        assert program.returncode == 0
        assert says in (None, output.strip()), output
    finally:
        if program.returncode is None:
            os.killpg(program.pid, signal.SIGKILL)
            program.communicate()


def busy(python, mode):
    return running(*python, PROGRAMS / "attach_busy.py", mode, says="unharmed")


def visit(pid, duration="1ms", **options):
    words = ["record", "--force", "-o", "out.treadle", "--duration", duration, "-p", pid]
    return treadle(*words, **options)


def attached(pid, duration="300ms"):
    visit(pid, duration)
    return report("out.treadle")


@contextlib.contextmanager
def recording(pid, trace="long.treadle"):
    """Records until the block ends, as Ctrl-C would."""
    command = [TREADLE, "record", "--force", "-o", trace, "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            eventually(lambda: redirected_calls(pid))
            yield recorder
        finally:
            recorder.send_signal(signal.SIGINT)
            _, words = recorder.communicate(timeout=30)
        assert recorder.returncode in (0, -signal.SIGKILL), words


def mappings(pid):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, rights, _, _, _, *path = line.split(maxsplit=5)
        yield range(*(int(end, 16) for end in span.split("-"))), rights, "".join(path)


def probes(pid):
    return [span for span, rights, path in mappings(pid) if rights == "r-xp" and not path]


def has_ring(pid):
    return any("memfd:treadle" in path for _, _, path in mappings(pid))


def redirected_calls(pid):
    """Counts the words in Python's own image that point into the probe."""
    count, found = 0, probes(pid)
    image = [each for each in mappings(pid) if "python3" in each[2].rpartition("/")[2]]
    code_end = max((span.stop for span, rights, _ in image if "x" in rights), default=0)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, rights, _ in image:
            if found and span.start >= code_end and rights != "---p":
                # The tables of calls lie on either side of the end of the read-only part.
                size = min(len(span), 1 << 15)
                memory.seek(span.start if "w" in rights else span.stop - size)
                words = struct.unpack(f"{size // 8}Q", memory.read(size))
                count += sum(word in probe for probe in found for word in words)
    return count
