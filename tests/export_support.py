"""Traces for the export tests, and readers for what they write."""

import functools
from collections import defaultdict
from pathlib import Path

from support import PYTHON, SCRATCH, treadle

HOSTILE = "</text><script>alert(1)</script>&\"'\x1b[31m\u202e\uffff]]>"

CONTENDED = f"""\
import threading, time
def step(): pass
def spin():
    end = time.monotonic() + 0.3
    while time.monotonic() < end: step()
def nap():
    for _ in range(20): time.sleep(0.001)
threads = [threading.Thread(target=spin, name={HOSTILE + chr(0xDCFF)!a}),
           threading.Thread(target=spin, name="spinner"),
           threading.Thread(target=nap, name="napper")]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""


@functools.cache
def contended(*options):
    """A trace of three threads, in which a thread and the file have hostile names."""
    folder = Path(SCRATCH.name) / f"contended{len(options)}"
    folder.mkdir()
    program = folder / "<b>&\"\x1b\udcff'.py"
    program.write_text(CONTENDED)
    treadle("record", *options, "-o", folder / "app.treadle", "--", *PYTHON, program)
    return folder / "app.treadle"


def export(kind, trace, *options):
    treadle("export", "--format", kind, "--force", "-o", "exported", *options, trace)
    return Path("exported").read_bytes()


def varints(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def fields(message):
    """A protobuf message as lists of numbers and bytes, by field number."""
    found, stream = defaultdict(list), iter(message)
    numbers = varints(stream)
    for key in numbers:
        value = next(numbers)
        assert key & 7 in (0, 2)
        found[key >> 3].append(bytes(next(stream) for _ in range(value)) if key & 7 else value)
    return found
