"""A trace knows the time of day."""

import os
from datetime import datetime, timedelta, timezone

import pytest
from support import PYTHON, ROOT, record, report, script, treadle

PROGRAM = """
    import threading, time
    time.sleep(0.05)
    print(time.time())
    threading.Thread(target=int, name="late").start()
    time.sleep(0.05)
    print(time.time())
"""


def recorded(zone):
    result = record(*PYTHON, script(PROGRAM), env={**os.environ, "TZ": zone})
    return result, [float(line) for line in result["stdout"].split()]


def test_times_of_day_choose_a_window():
    result, (before, after) = recorded("XXX-5:30")
    start = datetime.fromisoformat(result["start_time"])
    assert start.utcoffset() == timedelta(hours=5.5)
    (thread,) = (each for each in result["threads"] if each["name"] == "late")
    assert before - 0.001 < start.timestamp() + thread["start_ns"] / 1e9 < after + 0.001

    local = datetime.fromtimestamp(before, start.tzinfo)
    for text in (
        local.strftime("%H:%M:%S.%f"),
        local.strftime("%Y-%m-%d %H:%M:%S.%f"),
        local.isoformat(),
        local.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    ):
        part = report("out.treadle", "--from", text)
        assert part["start_ns"] / 1e9 == pytest.approx(before - start.timestamp(), abs=1e-5)

    whole = report("out.treadle", "--from", start.strftime("%H:%M"))
    assert whole["duration_ns"] == result["duration_ns"]


def test_bad_times_are_explained():
    result, _ = recorded("UTC")
    hour = datetime.fromisoformat(result["start_time"]).hour

    def refusal(*words, trace="out.treadle"):
        return treadle("report", *words, trace, status=2).stderr

    assert "'25:61' is not a time" in refusal("--from", "25:61")
    assert "is not a time" in refusal("--from", "9999-01-01T00:00:00Z")
    assert result["start_time"][11:23] in refusal("--from", f"{(hour + 2) % 24}:00")
    assert "outside the trace" in refusal("--to", f"{(hour - 2) % 24}:00")
    old = next((ROOT / "tests").rglob("forks*.treadle"))
    assert "does not know the time of day" in refusal("--from", "12:00", trace=old)
