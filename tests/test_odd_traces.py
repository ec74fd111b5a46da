"""Traces whose checksums are sound and whose contents are not, in the first release's format."""

import json
import struct
import zlib
from pathlib import Path

import pytest
from support import report, treadle

pytestmark = pytest.mark.sanitize

TAKE, DROP, WAIT, HOLD_STACK, UNKNOWN = 1, 2, 3, 9, 63
PROCESS, GIL, THREAD, FRAME, STACK = 1, 2, 3, 4, 5
FAR = 4_000_000_000
END = 100_000


def varints(*numbers):
    data = bytearray()
    for number in numbers:
        while number > 0x7F:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def chunk(kind, payload=b"", end=0, count=0):
    """The zstd frame has one block, which is not compressed."""
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(payload))
    frame += (len(payload) << 3 | 1).to_bytes(3, "little") + payload
    header = struct.pack("<4s3I2Q3I", b"TRCK", kind, len(frame), len(payload), 0, end, count, 0, 0)
    return header + struct.pack("<I", zlib.crc32(header)) + frame


def entry(table, id, numbers, *strings):
    head = varints(table, id, len(numbers), len(strings), *numbers)
    return head + b"".join(string.encode() + b"\0" for string in strings)


def write(process=1, frame=1, middle=(WAIT, 2, 0)):
    """One thread holds the GIL for 30 us, and the other waits for it."""
    catalog = [
        entry(PROCESS, 1, [7, 1], "python3"),
        entry(GIL, 1, [1, 0], "3.12.0"),
        entry(THREAD, 1, [process, 8], "holder", ""),
        entry(THREAD, 2, [1, 9], "waiter", ""),
        entry(FRAME, 1, [3, 1], "app.py", "work", ""),
        entry(STACK, 1, [0, frame]),
    ]
    steps = [(TAKE, 1, 0), (WAIT, 2, 0), middle, (HOLD_STACK, 1, 1), (DROP, 1, 0)]
    low, high = struct.pack("<H", 7500)
    events = bytes(kind | 0xC0 for kind, _, _ in steps)
    events += bytes([low] * len(steps) + [high] * len(steps))
    events += b"".join(varints(thread, 1, 0, value) for _, thread, value in steps)
    chunks = chunk(2, b"".join(catalog)) + chunk(1, events, END, len(steps)) + chunk(4)
    Path("odd.treadle").write_bytes(struct.pack("<8s2HI", b"\x89TREADLE", 1, 16, 0) + chunks)
    return "odd.treadle"


@pytest.mark.parametrize(
    "fault",
    [{}, {"process": FAR}, {"frame": FAR}, {"middle": (UNKNOWN, 999, 0)}],
    ids=["sound", "process", "frame", "event"],
)
def test_it_opens_everywhere_and_keeps_its_figures(fault):
    trace = write(**fault)
    assert [thread["held_ns"] for thread in report(trace)["threads"]] == [30_000, 0]
    assert "holder" in treadle("report", trace).stdout
    for kind in "svg", "perfetto", "pprof", "jsonl", "gil-log":
        treadle("export", "--format", kind, "-o", kind, trace)
    kinds = [json.loads(line)["kind"] for line in Path("jsonl").read_text().splitlines()]
    assert kinds.count("take") == kinds.count("drop") == 1
