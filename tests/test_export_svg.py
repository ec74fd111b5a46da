"""What the SVG picture says, on scripted traces."""

import re
from xml.etree import ElementTree

import pytest
from scripted import scripted_trace
from support import treadle

pytestmark = pytest.mark.sanitize


def picture(*script, options=()):
    done = treadle("export", "--format", "svg", "-o", "-", *options, scripted_trace(*script))
    return ElementTree.fromstring(done.stdout)


def text_of(svg):
    return " ".join(text.text or "" for text in svg.findall("{*}text"))


def rectangles(svg, style):
    return [
        (float(rect.get("x")), float(rect.get("width")))
        for rect in svg.findall(f"{{*}}rect[@class='{style}']")
    ]


def test_a_range_inside_a_wait_says_at_least():
    svg = picture(
        "0..130 hog holds gil app.py:3",
        "0..130 late waits gil app.py:9",
        "130..131 late holds gil",
        options=["--from", "40ms", "--to", "90ms"],
    )
    assert "late waited at least 50.0 ms" in text_of(svg)
    assert "waited 50.0 ms" not in text_of(svg)


def test_it_shows_the_states_and_a_locks_owner():
    svg = picture("""
        resource db lock type=Lock name=db
        resource disk file
        0..100 owner  waits disk app.py:3
        25     waiter wait db app.py:9
        100    owner  wake db app.py:2
        100    waiter woken db owner
    """)
    ((_, whole),), ((_, waited),) = rectangles(svg, "outside"), rectangles(svg, "lock")
    assert waited / whole == pytest.approx(0.75, abs=0.01)
    for words in "Waiting for a lock", "Lock 'db'", "owner: at least 75.0 ms at app.py:3":
        assert words in text_of(svg)


def test_a_row_is_blank_outside_its_threads_life():
    svg = picture("0..100 main holds gil", "50..60 brief waits gil", "60 brief thread_end")
    (left, whole), (start, width) = rectangles(svg, "track")
    assert ((start - left) / whole, width / whole) == pytest.approx((0.5, 0.1), abs=0.01)


def test_a_hundred_threads_with_long_names_stay_legible():
    name = "com.example.backend.Consumer-orders-{}-fetcher".format
    script = ["fact command '\"" + "WIDE-" * 60 + "\"'"]
    for turn in range(100):
        script += [f"{turn * 30}..{turn * 30 + 30} {name(turn)} holds gil app.py:3"]
        script += [f"{turn * 30 + 1}..{turn * 30 + 30} {name(turn + 1)} waits gil app.py:9"]
        script += [f"{turn * 30 + ask} {name(turn + 1)} request gil" for ask in range(6, 30, 5)]
    svg = picture(script)
    assert len(set(re.findall(r"…\S*orders-(\d+)", text_of(svg)))) == 100
    assert svg.findall("{*}path[@class='request']") == []
    for text in svg.findall("{*}text"):
        style = text.get("class").split()
        width = len(text.text or "") * (11 if "title" in style else 6.6)
        left = float(text.get("x")) - width * ("figure" in style) - width / 2 * ("mark" in style)
        assert left >= 0 and left + width <= float(svg.get("width")), text.text


def test_a_range_that_ends_inside_lost_events_says_how_much_is_missing():
    script = (
        "0..10 main holds gil",
        "20 - lost gil",
        "80 - found gil 1234",
        "90..100 main holds gil",
    )
    options = "--from", "5ms", "--to", "50ms"
    report = " ".join(treadle("report", *options, scripted_trace(*script)).stdout.split())
    for text in report, text_of(picture(*script, options=options)):
        assert "Some events were lost, over 30.0 ms" in text
