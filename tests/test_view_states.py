"""The viewer's states, chains, resource rows and flame graphs, on scripted traces."""

import pytest
from browser import serving
from scripted import scripted_trace
from support import TREADLE, report, thread_named
from viewing import MS, click, column, hover, label, nanoseconds, select, show, steps

# a waits for db, whose owner b waits for cache, whose owner c reads a socket.
CHAIN = """
    resource db lock type=Lock name=db
    resource cache lock type=RLock name=cache
    resource peer socket type=TCP name=10.0.0.7:5432
    resource jobs queue
    0..1    a holds gil
    1..2    b holds gil
    2..3    c holds gil
    3..4    idler holds gil
    4       idler wait jobs app.py:40
    5..100  c waits peer app.py:30:fetch:sock.recv(9)
    8       b wait cache app.py:20
    10      a wait db app.py:10
    100     c wake cache app.py:31
    100     b woken cache c
    101     b wake db app.py:21
    101     a woken db b
    end 110
"""


def test_a_lock_wait_with_a_gil_wait_inside_reads_as_one_wait(browser):
    trace = show(
        browser,
        """
        resource db lock name=db_lock
        0..60  owner  holds gil app.py:3
        0      waiter thread_start
        10     waiter wait db app.py:9
        50..60 waiter waits gil app.py:9
        60..61 waiter holds gil
        100    owner  wake db app.py:2
        100    waiter woken db owner
        end 110
        """,
    )
    assert thread_named(report(trace), "waiter")["time"]["lock_ns"] == 90 * MS
    for across in 0.3, 0.5:
        assert nanoseconds(hover(browser, "waiter", across)) == 90 * MS
    figures = select(browser, "waiter", 0.02, 0.98)["waiter"]
    assert list(map(nanoseconds, figures["lock wait"])) == [90 * MS, 90 * MS]
    assert "GIL wait" not in figures


def test_each_state_has_its_colour_and_idle_time_recedes(browser):
    show(browser, CHAIN)
    for thread, colour in ("a", "lock"), ("c", "outside"), ("idler", "idle"):
        assert column(browser, thread + "\\a ", 0.85, colour)[0] > 10
    legend = browser.each("#legend span")
    assert {"Waiting for a lock", "In I/O or asleep", "Idle"} <= set(legend)
    assert "Stopped" not in legend
    assert hover(browser, "idler", 0.5).startswith("Idle, waiting for a queue")
    assert "idler" not in "".join(browser.each("#stalls .item"))


@pytest.mark.parametrize("served", [False, True])
def test_a_click_follows_the_chain_to_its_culprit(browser, served):
    with serving(TREADLE, show(browser, CHAIN)) as (address, _):
        if served:
            browser.open(address)
        click(browser, "a\\a ", 0.5)
        (a, b, c) = steps(browser)
    assert a[1] == "a waited 91.0 ms for the Lock 'db'"
    assert b[1] == "b held it and waited 92.0 ms for the RLock 'cache'"
    assert c[1] == "Culpritc held it and waited 95.0 ms for the TCP '10.0.0.7:5432'"
    assert "app.py:10" in a[2] and "app.py:20" in b[2] and c[2].endswith("sock.recv(9)")


def test_a_locks_row_shows_its_owners_in_turn_and_an_owner_is_not_idle(browser):
    show(
        browser,
        """
        resource db lock type=Lock name=db
        resource timer sleep
        0       last   wait db app.py:7
        1       second wait db app.py:7
        2..70   first  waits timer app.py:8
        70      first  wake db app.py:7
        70      second woken db first
        71..100 second waits timer app.py:8
        100     second wake db app.py:7
        100     last   woken db second
        """,
    )
    assert "first" in hover(browser, "Lock 'db'", 0.4)
    assert "second" in hover(browser, "Lock 'db'", 0.9)
    assert column(browser, "first", 0.65, "outside")[0] > 10
    click(browser, "last", 0.9)
    assert (
        "first held it for 70.0 ms of that and waited 68.0 ms for a timer" in steps(browser)[1][1]
    )


def test_a_deadlock_opens_as_its_cycle(browser):
    show(
        browser,
        """
        resource accounts lock name=accounts
        resource ledger lock name=ledger
        10 transfer wait ledger app.py:7
        20 audit wait accounts app.py:11
        30 clerk wait ledger app.py:15
        40 transfer owner accounts app.py:5
        40 audit owner ledger app.py:9
        end 500
        """,
    )
    cycle = {thread: line for thread, _, line in steps(browser)}
    assert cycle.keys() == {"transfer", "audit"} and "app.py:11" in cycle["audit"]
    first, second = cycle
    assert browser.each("#focus h2 span") == [f"Deadlock: {first} → {second} → {first}"]
    assert "holds at app.py:9" in browser.each(".step")[list(cycle).index("audit")]

    click(browser, "clerk", 0.5)
    assert [step[0] for step in steps(browser)] == ["clerk", "audit", "transfer"]


@pytest.mark.parametrize("title", ["event loop", "stopped world", "scheduler"])
def test_whatever_is_held_has_a_row_that_leads_to_the_line(browser, title):
    show(
        browser,
        f"""
        resource held {title.split()[-1]}
        resource disk file name=/srv/log
        0      main thread_start
        20     main take held
        21..79 main waits disk app.py:12
        80     main drop held
        end 100
        """,
    )
    assert nanoseconds(hover(browser, title, 0.5)) == 60 * MS
    click(browser, title, 0.5)
    held, cause = steps(browser)
    assert "for 60.0 ms" in held[1]
    assert "waited 58.0 ms for the file '/srv/log'" in cause[1] and "app.py:12" in cause[2]
    browser("reload")
    assert steps(browser) == [held, cause]


def test_of_marked_spans_that_overlap_the_longest_is_drawn_and_explained(browser):
    show(
        browser,
        """
        resource route mark name=/orders
        resource disk file name=/srv/log
        10     slow  mark_begin route 2
        11..89 slow  waits disk app.py:12
        30     quick mark_begin route 4
        40     quick mark_end route 4
        85     quick mark_begin route 6
        90     slow  mark_end route 2
        95     quick mark_end route 6
        end 100
        """,
    )
    assert nanoseconds(hover(browser, "mark '/orders'", 0.3)) == 80 * MS
    click(browser, "mark '/orders'", 0.3)
    spent, cause = steps(browser)
    assert spent[1] == "slow spent 80.0 ms in the mark '/orders'" and "app.py:12" in cause[2]


def boxes(browser):
    return browser.each(
        ".flame", "[e.textContent, e.offsetTop, e.offsetWidth / flames.offsetWidth]"
    )


def test_the_flame_graph_shows_waiting_caused_waiting_suffered_or_running(browser):
    show(
        browser,
        CHAIN,
        "101 b sample - app.py:50",
        "101..109 b holds gil",
        "109 b sample - app.py:50",
    )
    for measure, lines in ("caused", [30]), ("suffered", [30, 20, 10]), ("Running", [50]):
        browser("click", f"#measures button:has-text('{measure}')")
        found = [text for text, _, width in boxes(browser) if "app.py" in text and width > 0.05]
        assert [int(text.split("app.py:")[1][:2]) for text in found] == lines


def many_paths():
    """One line holds the GIL 96% of the time, by 2,000 paths that start in a loop's frames."""
    loop = " ".join(f"/usr/lib/asyncio/base_events.py:{line}:run" for line in range(1, 6))
    yield "0..2100 waiter waits gil app.py:90"
    for path in range(2000):
        calls = " ".join(f"app.py:{20 + int(bit)}:walk_{bit}" for bit in f"{path:011b}")
        slow = "app.py:11:leaf:SLOW app.py:11:<genexpr>:SLOW"
        yield f"stack s{path} app.py:1:<module> {loop} app.py:30:handler {calls}:{path} {slow}"
        yield f"{path}..{path + 1} busy holds gil s{path}"
    yield "2000..2083 busy holds gil app.py:70"
    yield "2083 waiter take gil"


def test_a_hot_line_is_one_box_however_many_paths_lead_to_it(browser):
    trace = show(browser, list(many_paths()))
    worst = report(trace)["blame"][0]
    text, _, width = boxes(browser)[1]
    assert text.startswith(f"{worst['function']} · app.py:11") and worst["function"] == "leaf"
    assert width == pytest.approx(0.96, abs=0.01)
    assert nanoseconds(text) == pytest.approx(worst["wait_ns"], rel=0.006)

    browser("fill", "#search", "slow")
    assert browser.each("#found") == ["96% found"]
    assert browser.each(".flame.found") == [text]

    for shape, library_boxes in ("calls", 1), ("all", 5):
        browser("selectOption", "#shape", shape)
        assert sum("base_events" in text for text, *_ in boxes(browser)) == library_boxes

    before, edge = browser.box("#flames")["height"], browser.box("#splitter")
    browser("mouse.move", 400, edge["y"] + 3)
    browser("mouse.down")
    browser("mouse.move", 400, edge["y"] - 47)
    browser("mouse.up")
    assert browser.box("#flames")["height"] == pytest.approx(before + 50, abs=2)


def test_waiting_for_a_cpu_adds_up_to_the_reports_figure(browser):
    """Switch records show 10 ms of it; 40 more follow wake-ups, or fall in a pause."""
    trace = scripted_trace(
        """
        0   worker thread_start
        0   worker run - 0
        20  worker preempt
        30  worker run - 0
        40  worker sleep
        80  worker run - 0
        90  worker runqueue_time - 30ms
        100 -      switches_lost
        190 worker runqueue_time - 20ms
        190 worker cpu_time - 50ms
        200 worker run - 0
        end 250
        """
    )
    runnable = thread_named(report(trace), "worker")["runqueue_ns"]
    with serving(TREADLE, trace) as (address, _):
        browser.open(address)
        assert "Waiting for a CPU: 50.0 ms" in browser.each(label("worker"), "e.title")[0]
        assert column(browser, "worker", 0.6, "hold")[0] > 10
        assert hover(browser, "CPU 0", 0.6).startswith("No switch records")
        assert any("1 pause, of 100 ms" in note for note in browser.each("#notes p"))
        figures = select(browser, "worker", 0.002, 0.99)["worker"]
    assert nanoseconds(figures["CPU wait"][0]) == runnable == 50 * MS
