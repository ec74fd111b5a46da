"""Traces that released versions wrote still open, whole, with the figures that they gave then.

Each NAME.json beside a trace holds figures() of the report from the release that recorded it.
"""

import json

import pytest
from support import ROOT, report, treadle

TRACES = sorted((ROOT / "tests" / "traces").glob("*/*.treadle"))
SPANS = "takes waits held_ns wait_ns max_hold_ns max_wait_ns hold_p50_ns wait_p99_ns"
FIELDS = {
    "gils": f"pid python interval_us switches interpreter_switches handover_ns {SPANS}",
    "threads": f"pid tid name start_ns duration_ns ticks cpu_ns runqueue_ns cpus {SPANS}",
    "blame": "file line function wait_ns max_hold_ns thread",
    "stalls": "thread start_ns wait_ns",
}
TOTALS = "complete start_ns duration_ns events lost_events wait_ns handover_ns cpu_source"

pytestmark = pytest.mark.sanitize


def row(item, keys):
    return " ".join(f"{key}={item.get(key)}" for key in keys.split())


def figures(result):
    lists = {name: [row(item, keys) for item in result[name]] for name, keys in FIELDS.items()}
    lines = [f"{stall['at']['line']}<{stall['culprit']['line']}" for stall in result["stalls"]]
    return {"totals": row(result, TOTALS), **lists, "stall_lines": " ".join(lines)}


@pytest.fixture(params=TRACES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def trace(request):
    return request.param


def test_every_kind_of_recording_is_there():
    names = {path.stem for path in TRACES if path.parent.name == "v1"}
    assert names == {"clip", "forks", "lost", "proc", "ticks", "torn"}


def test_the_figures_are_those_of_its_release(trace):
    expected = json.loads(trace.with_suffix(".json").read_text())
    assert figures(report(trace)) == expected["whole"]
    assert figures(report(trace, *expected["window"])) == expected["part"]


def test_every_command_reads_it(trace):
    assert "app.py" in treadle("report", trace).stdout
    assert json.loads(treadle("diff", "--json", trace, trace).stdout)
    treadle("view", "-o", "page.html", trace)
    for kind in "svg", "perfetto", "pprof", "jsonl":
        treadle("export", "--format", kind, "-o", kind, trace)
