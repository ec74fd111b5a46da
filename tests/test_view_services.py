"""Finding one's way in the viewer: many processes and threads, long names, and a lost server."""

import pytest
from browser import serving
from scripted import scripted_trace
from support import TREADLE, report, thread_named
from viewing import (
    MS,
    click,
    column,
    hover,
    is_whole,
    kept,
    label,
    names,
    nanoseconds,
    page_of,
    select,
    show,
    steps,
)


def crowd(threads=100):
    """Threads that take turns, busier than `late`, which waits 60 ms behind `hog`."""
    yield "0 - interval gil 5000"
    for turn in range(threads):
        yield f"{turn * 100}..{turn * 100 + 99} worker-{turn} holds gil"
    end = threads * 100
    yield f"{end}..{end + 61} late waits gil app.py:9"
    yield f"{end}..{end + 61} hog holds gil app.py:20:export:json.dumps(ROWS) asked"
    yield f"{end + 61}..{end + 62} late holds gil"


def convoy(turns=40):
    """`handle` queues behind `crunch` after each brief sleep, once for longer."""
    yield "0 - interval gil 5000"
    time = 0
    for turn in range(turns):
        end = time + (9 if turn == 25 else 6)
        yield f"{time}..{end} crunch holds gil app.py:27 asked"
        yield f"{time + 1}..{end} handle waits gil app.py:34"
        yield f"{end}..{end + 0.01} handle holds gil"
        time = end + 0.01


def saturation(turns=60):
    yield "0 - interval gil 5000"
    for turn in range(turns):
        holder, waiter = ("left", "right")[:: 1 if turn % 2 else -1]
        yield f"{turn * 5}..{turn * 5 + 5} {holder} holds gil app.py:27 asked"
        yield f"{turn * 5 + 0.01}..{turn * 5 + 5} {waiter} waits gil app.py:34"


@pytest.mark.parametrize(
    ("script", "kind", "lines"),
    [
        (convoy, "convoy", (34, 27)),
        (saturation, "saturated", (34, 27)),
        (crowd, "long-hold", (9, 20)),
    ],
)
def test_a_finding_shows_its_worst_instance_with_both_rows_and_stacks(browser, script, kind, lines):
    show(browser, list(script()))
    browser("click", f".finding:has(b:text-is('{kind}'))")
    chain = steps(browser)
    for (_, _, site), line in zip(chain, lines, strict=True):
        assert f"app.py:{line}" in site
    assert {thread for thread, *_ in chain} <= set(names(browser))
    assert kind != "convoy" or "waited 8.00 ms" in chain[0][1]


@pytest.mark.parametrize("served", [False, True])
def test_the_list_stays_put_and_n_keeps_to_a_selection(browser, served):
    with serving(TREADLE, show(browser, list(convoy(12)))) as (address, _):
        if served:
            browser.open(address)
        before = browser.box("#stalls")
        browser("click", "#stalls .item >> nth=1")
        assert steps(browser) and browser.box("#stalls") == before

        browser("keyboard.press", "0")
        select(browser, "handle", 0.5, 0.65)
        low, high = kept(browser, "range")
        visited = set()
        for _ in range(3):
            browser("keyboard.press", "n")
            _, start, end = kept(browser, "wait")
            assert start < high and end > low
            visited.add(start)
        assert len(visited) == 2 and kept(browser, "range") == (low, high)


def server():
    """A dead wrapper and its helpers, then three workers, of which the second is the busiest."""
    for helper in range(20):
        yield f"process sed{helper} pid={200 + helper}"
        yield f"{helper} helper{helper} run - 0"
        yield f"{helper + 0.1} helper{helper} thread_end"
    for worker, length in (1, 2), (2, 3), (3, 1):
        yield f"process worker{worker} pid={700 + worker}"
        for index in range(12):
            start = 30 + index * 5
            yield f"{start}..{start + length} pool{worker}_{index} holds gil{worker}"
    yield "process beam pid=900"
    yield "30 starved thread_start"
    yield "90 starved runqueue_time - 0.5ms"


def pool(worker):
    return [f"pool{worker}_{index}" for index in range(12)]


def test_processes_can_be_filtered_folded_and_told_apart(browser):
    show(browser, list(server()))
    assert names(browser)[:12] == pool(2)
    assert "pool2_0 in worker2 702" in hover(browser, "pool2_0", 0.35)
    for word in "703", "worker3":
        browser("fill", "#filter", word)
        assert names(browser) == pool(3)

    browser("keyboard.press", "Escape")
    assert browser.each("#filter", "e.value") == [""]
    assert names(browser)[:12] == pool(2)

    browser("evaluate", "scroller.scrollTop = 150")
    assert "pool2_0" not in names(browser)
    assert browser.box(label("worker2 702"))["y"] == browser.box("#plot")["y"]
    browser("click", label("worker2 702"))
    browser("evaluate", "scroller.scrollTop = 0")
    assert names(browser)[:12] == pool(1)


def test_ordering_by_waiting_counts_the_run_queue_and_its_menu_keeps_the_keys(browser):
    show(browser, list(server()))
    browser("focus", "#sort")
    for _ in range(2):
        browser("keyboard.press", "ArrowDown")
    assert browser.each("#sort", "e.value") == ["wait"]
    assert names(browser)[0] == "starved"


def test_no_two_threads_have_one_colour(browser):
    show(browser, list(crowd(14)))
    colours = browser.each(".label .chip", "e.style.background")
    assert len(set(colours)) == len(colours) > 12


def take_turns(threads):
    """Each waits behind the one before."""
    for turn, thread in enumerate(threads):
        yield f"{turn * 30}..{turn * 30 + 30} '{thread}' holds gil app.py:{100 + turn}"
        if turn:
            yield f"{turn * 30 - 29}..{turn * 30} '{thread}' waits gil app.py:9"


def test_long_names_can_be_told_apart_everywhere(browser):
    java = "com.example.backend.Consumer-{}-fetcher"
    threads = [java.format(each) for each in ("orders-12", "orders-13", "refunds-12")]
    threads += ["ThreadPoolExecutor-10_11", "ThreadPoolExecutor-10_12", "ThreadPoolExecutor-11_12"]
    show(browser, list(take_turns(threads)))
    shown = names(browser)
    for part in "orders-12", "orders-13", "refunds-12", "10_11", "10_12", "11_12":
        assert sum(part in name for name in shown) == 1
    assert is_whole(browser, ".label.thread > span")
    assert is_whole(browser, "#stalls .pair > *")
    assert "app.py:10" in browser.each("#stalls .item")[0]
    assert select(browser, threads[0], 0.01, 0.99).keys() < set(threads)
    assert is_whole(browser, "#range caption")


def test_names_in_any_script_stay_as_written_and_leave_figures_in_place(browser):
    threads = ["می\u200cخواهم", "עובד", "👩\u200d💻"]
    show(browser, list(take_turns(threads)), "0..90 other waits gil", "90..90.1 other holds gil")
    assert set(threads) < set(names(browser))
    assert browser.each(".label.thread bdi, #stalls bdi", "e.textContent").count("עובד") > 1
    left = "e.getBoundingClientRect().left"
    browser("click", "#stalls .item:has-text('עובד') >> nth=0")
    assert steps(browser)
    assert browser.each(".step b", left)[0] < browser.box(".step")["x"] + 20


def test_a_share_is_of_the_threads_life_as_in_the_report(browser):
    trace = show(
        browser,
        """
        0..2000    busy    holds gil app.py:3
        1800       request thread_start
        1808..2000 request waits gil app.py:9
        2000       request take gil
        2000       request drop gil
        2000       request thread_end
        """,
    )
    request = thread_named(report(trace), "request")
    assert request["wait_ns"] / request["duration_ns"] == 0.96
    assert browser.each(label("request") + " small")[0].endswith("GIL wait 96% of its life")
    assert column(browser, "request", 0.5, "track") == [0]


def test_a_call_into_c_keeps_its_holder_on_the_tick_axis(browser):
    """`sorter` spends 100 ms in a call that takes no ticks, just before `other` takes over."""
    script = ["0 - ticks gil 0"]
    for turn in range(3000):
        script += [
            f"{turn / 100} - ticks gil {turn * 2}",
            f"{turn / 100}..{(turn + 0.5) / 100} other holds gil",
        ]
    script += """
        40  - ticks gil 10000
        40  sorter take gil
        41  other wait gil app.py:9
        50  - ticks gil 30000
        150 sorter hold_stack gil app.py:5
        150 sorter drop gil
        150 other take gil
        160 - ticks gil 50000
        160 other drop gil
    """.splitlines()
    show(browser, script, fragment=f"#view={80 * MS}-{120 * MS}")
    browser("selectOption", "#axis", {"label": "Ticks"})
    browser.settle()
    assert hover(browser, "sorter", 0.5).startswith("Holding the GIL")
    assert nanoseconds(select(browser, "sorter", 0.2, 0.8)["sorter"]["held"][0]) > 0
    click(browser, "other", 0.5)
    assert [step[0] for step in steps(browser)] == ["other", "sorter"]


def test_reload_keeps_the_scroll_and_the_wait_and_back_returns_to_the_last_zoom(browser):
    waits = [f"{turn * 100 - 50}..{turn * 100} worker-{turn} waits gil" for turn in range(1, 60)]
    browser.open(page_of(scripted_trace(waits, list(crowd(60)))) + f"#view={3900 * MS}-{4100 * MS}")
    browser("evaluate", "scroller.scrollTop = 700")
    browser.settle()
    click(browser, "worker-40", 0.4)
    shown, chain = names(browser), steps(browser)
    assert [step[0] for step in chain] == ["worker-40", "worker-39"]
    browser("reload")
    assert (names(browser), steps(browser)) == (shown, chain)

    browser("keyboard.press", "0")
    assert kept(browser, "view") is None
    browser("goBack")
    assert kept(browser, "view") == (3900 * MS, 4100 * MS)


def test_a_stopped_server_is_reported_and_nothing_stale_is_shown(browser):
    with serving(TREADLE, scripted_trace(list(crowd()))) as (address, _):
        browser.open(address)
        assert browser.each("#lost", "e.hidden") == [True]
    assert select(browser, "worker-1\\a ", 0.1, 0.5) == {}
    assert "Measuring" not in browser.each("#range")[0]
    assert "treadle view scripted.treadle" in browser.each("#lost:not([hidden])")[0]
    assert browser.each("#stalls .item") == []

    browser("evaluate", "scroller.scrollTop = 1500")
    row = names(browser)[5] + "\\a "
    assert column(browser, row, 0.7, "track") == [0]
    assert column(browser, row, 0.7, "line")[0] > 0
