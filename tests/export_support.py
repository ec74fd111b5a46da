"""Traces for the export tests, and readers for what they write."""

import functools
from collections import defaultdict
from pathlib import Path

from scripted import scripted_trace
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


def every_wait():
    """b waits 90 ms for a's lock, with a GIL wait inside; c is idle, then turns a loop."""
    return scripted_trace("""
        resource cache lock type=Lock name=cache_lock
        resource db socket type=TCP name=10.0.0.5:5432
        resource work queue
        resource loop loop type=asyncio
        resource order mark name=order
        0 a run - 0
        5 a sample - app.py:4:parse
        10..100 b waits cache app.py:7:read a
        20..95 a waits db app.py:9:load
        40..50 b waits gil app.py:7:read
        50..51 b holds gil
        99 a wake cache app.py:10:load
        0..110 c waits work app.py:2:serve
        110..150 c holds loop
        111 c mark_begin order 4294967296
        112 c mark_begin order 8589934592
        130 c mark_end order 4294967296
        140 c mark_end order 8589934592
        150 - resource_end cache
    """)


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
        if key & 7 == 1:
            value = int.from_bytes(bytes(next(stream) for _ in range(8)), "little")
        else:
            assert key & 7 in (0, 2)
            value = next(numbers)
        if key & 7 == 2:
            value = bytes(next(stream) for _ in range(value))
        found[key >> 3].append(value)
    return found
