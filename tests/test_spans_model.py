"""How the time of marked spans is divided, on scripted events."""

import json
import random
import re

import pytest
from scripted import scripted_report, scripted_trace
from support import treadle

pytestmark = pytest.mark.sanitize

SCENE = """
    resource loop loop type=asyncio
    resource nap sleep
    resource request mark name=request
    resource other mark name=other
    0 main thread_start
    0 main run - 0
"""


def span(start, end, name, serial, task=0, ends_as=None, ends_in="main"):
    value = serial << 32 | task << 1 | bool(task)
    return (
        f"{start} main mark_begin {name} {value}",
        f"{end} {ends_in} mark_end {ends_as or name} {value}",
    )


def spans(*parts, options=()):
    return {each["name"]: each for each in scripted_report(SCENE, *parts, options=options)["spans"]}


def milliseconds(time):
    return {state[:-3]: ns / 1e6 for state, ns in time.items() if ns}


def test_a_task_owns_only_the_turns_in_which_it_was_seen():
    turns = [
        f"{start}..{end} main holds loop"
        for start, end in [(10, 12), (20, 25), (30, 80), (100, 160), (170, 172)]
    ]
    seen = [f"{time} main task - {task}" for time, task in [(40, 1), (50, 1), (110, 2), (120, 2)]]
    waits = "31..79 main waits nap app.py:1", "101..159 main waits nap app.py:2"
    result = spans(turns, seen, waits, span(11, 171, "request", 1, task=1))["request"]
    assert milliseconds(result["time"]) == {"sleep": 48, "running": 2, "signal": 103, "unknown": 7}


def test_another_task_may_run_inside_the_same_turn():
    seen = [f"{time} main task - 2" for time in (20, 30, 40)]
    events = "10..50 main holds loop", "12..45 main waits nap app.py:1", *seen
    result = spans(events, span(11, 46, "request", 1, task=1))["request"]
    assert milliseconds(result["time"]) == {"signal": 35}


def test_one_sample_proves_nothing():
    turns = "10..12 main holds loop", "20..29 main holds loop", "40..42 main holds loop"
    result = spans(turns, "25 main task - 1", span(11, 41, "request", 1, task=1))["request"]
    assert milliseconds(result["time"]) == {"signal": 19, "unknown": 11}


def test_the_slowest_is_explained_by_what_the_median_did_not_do():
    parts = [
        (f"{t + 1}..{t + 61} main waits nap usual.py:1", *span(t, t + 62, "request", t))
        for t in (100, 200, 300)
    ]
    slow = "401..461 main waits nap usual.py:1", "461..491 main waits nap rare.py:2"
    slowest = spans(*parts, slow, span(400, 492, "request", 4))["request"]["slowest"][0]
    assert (slowest["culprit"]["file"], slowest["cause_ns"]) == ("rare.py", 30e6)


def test_spans_that_are_cut_stay_out_of_the_percentiles():
    parts = span(10, 300, "request", 1), span(200, 210, "request", 2), "100 - flush"
    unfinished = span(250, 0, "request", 3)[:1]
    result = spans(*parts, unfinished, "end 400", options=["--from", "150ms"])["request"]
    assert (result["count"], result["cut"], result["percentiles"]["max_ns"]) == (3, 2, 10e6)


def test_a_span_whose_end_was_lost_or_is_elsewhere():
    result = spans(span(10, 20, "request", 1, ends_as="-"), span(30, 40, "other", 2, ends_in="b"))
    assert {name: milliseconds(each["time"]) for name, each in result.items()} == {
        "other": {"unknown": 10}
    }


def test_the_span_option_narrows_waits_and_time():
    trace = scripted_trace(
        SCENE,
        [f"{t + 1}..{t + 9} main waits nap app.py:{t}" for t in (10, 20, 30, 40, 50)],
        span(20, 30, "other", 1, ends_as="request"),
        span(30, 40, "other", 2),
        span(40, 50, "request", 3),
    )
    result = json.loads(treadle("report", "--json", "--span", "req*", trace).stdout)
    assert (result["start_ns"], result["duration_ns"]) == (20e6, 30e6)
    assert sorted(each["at"]["line"] for each in result["waits"]) == [20, 40]
    assert [(each["name"], each["count"]) for each in result["spans"]] == [("request", 2)]
    for words in ("report",), ("export", "--format", "svg", "-o", "-"), ("diff", trace):
        treadle(*words, "--span", "request", trace)
        assert "is named 'nope'" in treadle(*words, "--span", "nope", trace, status=1).stderr


@pytest.mark.parametrize("seed", range(4))
def test_states_add_up_in_any_order_of_events(seed):
    dice = random.Random(seed)
    steps = [
        "take loop",
        "drop loop",
        "drop loop 1",
        "wait nap a.py:1",
        "woken nap",
        "thread_end",
        "late loop 9",
    ]
    lines = []
    for time in range(1, 4000, 3):
        value = dice.randrange(8) << 32 | dice.randrange(6)
        marks = [f"mark_{kind} request {value}" for kind in ("begin", "end", "end")]
        step = dice.choice([*steps, *marks * 3, *[f"task - {dice.randrange(3)}"] * 4])
        lines.append(f"{time} {dice.choice(['main'] * 9 + ['b'])} {step}")
    result = spans(lines, options=["--from", f"{seed * 300}ms"])["request"]
    assert sum(result["time"].values()) == result["duration_ns"] > 0


def test_the_viewer_narrows_its_figures_but_draws_every_wait():
    trace = scripted_trace(
        SCENE,
        "resource db lock name=db",
        [f"{t}..{t + 5} main waits db app.py:{t}" for t in (10, 21, 31, 41, 60)],
        span(20, 30, "other", 1, ends_as="request"),
        span(40, 50, "request", 2),
    )

    page = treadle("view", "-o", "-", "--span", "request", trace).stdout
    model = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["model"]
    assert (model["start"], model["end"]) == (20e6, 50e6)
    assert sorted(each["start"] for each in model["figures"]["stalls"]) == [21e6, 41e6]
    assert model["rows"][0]["totals"]["lock"][:2] == [15e6, 3]
    assert "is named 'nope'" in treadle("view", "-o", "-", "--span", "nope", trace, status=1).stderr
