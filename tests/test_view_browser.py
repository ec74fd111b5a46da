"""The viewer in Chromium, used as a person would, with its figures checked against `report`."""

import re
from pathlib import Path

import pytest
from browser import serving, synthesize
from support import PYTHON, TREADLE, record, refusing, report, script, thread_named, treadle
from viewing import (
    click,
    column,
    drag,
    hover,
    kept,
    names,
    nanoseconds,
    page_of,
    point,
    select,
    steps,
)

STALLING = """
    import threading, time

    def add(number):
        return number + 1

    def hog():
        for _ in range(2):
            time.sleep(0.05)
            sum(range(6_000_000))
            for number in range(1000):
                add(number)

    def poll():
        while worker.is_alive():
            time.sleep(0.002)

    worker = threading.Thread(target=hog, name="hog")
    poller = threading.Thread(target=poll, name="poller")
    worker.start()
    poller.start()
    poller.join()
"""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalling")
    program = script(STALLING, folder / "app.py")
    record(*PYTHON, program, options=["--ticks"], trace=folder / "app.treadle")
    return folder / "app.treadle"


@pytest.fixture(params=["served", "offline"])
def address(request, trace):
    if request.param == "offline":
        yield page_of(trace)
    else:
        with serving(TREADLE, trace) as (served, _):
            yield served


def test_a_stall_links_waiter_to_holder_with_the_reports_figures(browser, address, trace):
    figures = report(trace)
    stall = figures["stalls"][0]
    browser.open(address)
    assert browser.each(".finding b") == [each["kind"] for each in figures["findings"]]

    browser("click", "#stalls .item")
    low, high = kept(browser, "view")
    assert low <= stall["start_ns"] and stall["start_ns"] + stall["wait_ns"] <= high
    assert high - low < 3 * stall["wait_ns"]
    times = browser.each("#focus h2 small")[0]
    assert list(map(nanoseconds, times.split(","))) == [stall["wait_ns"], stall["start_ns"]]
    chain = waiter, holder = steps(browser)
    assert [waiter[0], holder[0]] == [stall["thread"], stall["culprit"]["thread"]]
    assert f"app.py:{stall['at']['line']}" in waiter[2]
    assert holder[2].endswith("sum(range(6_000_000))")

    middle = (stall["start_ns"] + stall["wait_ns"] / 2 - low) / (high - low)
    assert hover(browser, stall["thread"], middle).startswith("Waiting for the GIL")
    cells = list(map(nanoseconds, browser.each("#tooltip td")[:2]))
    assert cells == [stall["wait_ns"], stall["start_ns"]]

    browser("keyboard.press", "Escape")
    assert steps(browser) == []
    click(browser, stall["thread"], middle)
    assert steps(browser) == chain


def test_a_selection_has_the_reports_figures(browser, address, trace):
    browser.open(address)
    tables = select(browser, "hog", 0.3, 0.8)
    low, high = kept(browser, "range")
    figures = report(trace, "--from", f"{low}ns", "--to", f"{high}ns")

    assert nanoseconds(tables["hog"]["held"][0]) == thread_named(figures, "hog")["held_ns"]
    poller = thread_named(figures, "poller")
    waits = list(map(nanoseconds, tables["poller"]["GIL wait"]))
    assert waits == [poller["wait_ns"], poller["max_wait_ns"]]


def test_the_flame_graph_has_the_reports_blame(browser, trace):
    figures = report(trace)
    worst = figures["blame"][0]
    browser.open(page_of(trace))
    boxes = browser.each(".flame")
    box = next(each for each in boxes if f"app.py:{worst['line']} " in each)
    assert nanoseconds(box) == pytest.approx(worst["wait_ns"], rel=0.006)


def test_wheel_keys_and_drag_move_the_view_and_the_address_keeps_it(browser, trace):
    browser.open(page_of(trace))
    assert kept(browser, "view") is None
    browser("mouse.move", *point(browser, "hog", 0.5))
    browser("mouse.wheel", 0, -300)
    low, high = kept(browser, "view")
    assert (low + high) / 2 == pytest.approx(report(trace)["duration_ns"] / 2, rel=0.02)

    browser("keyboard.press", "w")
    closer = kept(browser, "view")
    assert low < closer[0] < closer[1] < high
    browser("keyboard.press", "d")
    later = kept(browser, "view")
    assert later[0] > closer[0]
    browser("keyboard.down", "Shift")
    drag(browser, point(browser, "hog", 0.5), point(browser, "hog", 0.6))
    browser("keyboard.up", "Shift")
    earlier = kept(browser, "view")
    assert later[0] - earlier[0] == pytest.approx((later[1] - later[0]) / 10, rel=0.05)

    browser("reload")
    assert kept(browser, "view") == earlier
    browser("keyboard.press", "0")
    assert kept(browser, "view") is None


def test_threads_can_be_filtered_and_sorted(browser, trace):
    browser.open(page_of(trace))
    browser("selectOption", "#sort", "start")
    assert names(browser) == ["MainThread", "hog", "poller"]
    browser("selectOption", "#sort", "held")
    ranked = sorted(report(trace)["threads"], key=lambda each: -each["held_ns"])
    assert names(browser) == [each["name"] for each in ranked]
    browser("fill", "#filter", " PO*R , (")
    assert names(browser) == ["poller"]


def test_the_tick_axis_counts_the_reports_ticks(browser, address, trace):
    ticks = sum(each["ticks"] for each in report(trace)["threads"])
    browser.open(address)
    browser("selectOption", "#axis", {"label": "Ticks"})
    browser.settle()
    assert browser.each("#span") == [f"Showing {ticks:,} ticks"]
    assert sorted(names(browser)) == ["MainThread", "hog", "poller"]
    assert "tick" in hover(browser, "MainThread", 0.02)


def write_log(turns, stall_at):
    """Threads 1 and 2 alternate, holding for 3 ticks and for 1; once, 1 holds for 150."""
    lines, tick = ["take gil: 1 0"], 0
    for turn in range(turns):
        for holder, waiter, ticks in ((1, 2, 150 if turn == stall_at else 3), (2, 1, 1)):
            lines.append(f"busy gil: {waiter} {tick} 5000")
            tick += ticks
            lines += [f"drop gil: {holder} {tick}", f"take gil: {waiter} {tick}"]
    Path("run.log").write_text("\n".join(lines))
    return "run.log"


def test_a_pixel_shows_true_shares_and_a_thin_stall_stays_visible(browser):
    browser.open(page_of(write_log(50_000, stall_at=25_000)))
    first, second = sorted(names(browser))
    for name, expected in ((first, 0.75), (second, 0.25)):
        holding, waiting = column(browser, name, 0.3, "hold", "wait")
        assert holding / (holding + waiting) == pytest.approx(expected, abs=0.03)

    click(browser, second, 0.5)
    assert browser.each("#focus h2")[0].startswith("A wait of 150 ticks")
    assert [step[0] for step in steps(browser)] == [second, first]
    shown = browser("evaluate", "document.body.innerText")
    assert not re.search(r"\d (ns|µs|us|ms|s)\b", shown)


def test_a_large_page_fits_and_marks_what_it_left_out(browser):
    large_trace = synthesize(TREADLE, 1_000_000, 8, Path("large.treadle"))
    stall = report(large_trace)["stalls"][0]
    page = page_of(large_trace)
    assert Path("page.html").stat().st_size <= 20_000_000
    browser.open(f"{page}#view={stall['start_ns'] - 20_000}-{stall['start_ns']}")
    assert browser.each("#status") == [""]
    browser.open(f"{page}#view=1000000000-1000200000")
    assert "Hatched" in browser.each("#status")[0]
    with serving(TREADLE, large_trace) as (address, _):
        browser.open(f"{address}#view=1000000000-1000200000")
        assert browser.each("#status") == [""]


def test_what_a_recording_lacks_is_shown(browser, trace):
    Path("cut.treadle").write_bytes(trace.read_bytes()[:-5])
    browser.open(page_of("cut.treadle"))
    notes = browser.each("#notes p")
    text = " ".join(treadle("report", "cut.treadle").stdout.split())
    assert notes and all(note in text for note in notes)


@pytest.mark.parametrize(("served", "file"), [(False, "<u>'\".py"), (True, "<u>'\"\udcff.py")])
def test_names_stay_text(browser, served, file):
    name = '</script><img src=x onerror="document.title=1"><!--\'\\'
    source = STALLING.replace('"hog"', repr(name + "\x1b[31m\u202e\udcff"))
    program = script(source.replace("000))", "000))  # </script><b>"), file)
    record(*PYTHON, program, trace="<s>&amp;.treadle", errors="replace")
    with serving(TREADLE, "<s>&amp;.treadle") as (address, _):
        browser.open(address if served else page_of("<s>&amp;.treadle"))
        browser("keyboard.press", "n")
        holder, _, line = steps(browser)[1]
        assert holder.startswith(name + "\\x1b[31m\\u202e")
        assert "<u>'\"" in line
        # The source of a file whose name is not UTF-8 cannot be found.
        assert served or line.endswith("# </script><b>")
        assert "<u>'\"" in browser.each("#command")[0]
        assert browser("evaluate", "document.title") == "<s>&amp;.treadle · treadle"
        assert browser.each("img, u, s, code b") == []


def test_among_many_threads_a_stall_shows_its_waiter_and_holder_together(browser):
    crowd = synthesize(TREADLE, 100_000, 2000, Path("crowd.treadle"))
    stall = report(crowd)["stalls"][0]
    with serving(TREADLE, crowd) as (address, _):
        browser.open(address)
        assert len(names(browser)) < 40
        browser("keyboard.press", "n")
        assert {stall["thread"], stall["culprit"]["thread"]} <= set(names(browser))


def test_without_switch_records_cpu_rows_show_where_threads_were_seen(browser):
    figures = record(*PYTHON, script(STALLING), wrapper=refusing("perf_event_open"))
    browser.open(page_of("out.treadle"))
    seen = {f"CPU {cpu}" for thread in figures["threads"] for cpu in thread["cpus"] or []}
    assert seen and set(browser.each(".label.cpu > span")) == seen
    assert "sightings only" in browser.each(".label.heading small")


def test_a_program_without_python_has_a_page_that_does_not_speak_of_a_gil(browser):
    record("sleep", "0.02")
    browser.open(page_of("out.treadle"))
    assert browser.each("#findings p")[0].startswith("No findings about")
    assert "GIL" not in browser("evaluate", "document.body.innerText")
