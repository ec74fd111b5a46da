"""The forecast of a run with no GIL, on scripted events and on a real interpreter."""

import pytest
from scripted import scripted_report
from support import PYTHON, finding, record, script

pytestmark = pytest.mark.sanitize


def run(*parts, cpus="0-1", end=1000, options=(), ending="main thread_end"):
    """`main` starts `a` and `b`, and joins them."""
    start = f"""
        process python3 pid=100
        thread main tid=100
        resource end join
        resource lock lock type=Lock name=guard
        resource timer sleep
        resource port listener
        resource stop event
        0 - interval gil 5000
        0 main affinity - {cpus}
        0..0.001 main holds gil
    """
    finish = f"{end} a thread_end\n{end} b thread_end\n{end} main woken end\n{end} {ending}"
    return scripted_report(start, *parts, finish, options=options)


def take_turns(start, end):
    """`a` and `b` each work for half of that time, and wait for the GIL for the other half."""
    yield f"{start} main wait end app.py:9\n{start} b wait gil"
    for turn, at in enumerate(range(start, end, 5)):
        holder = "ab"[turn % 2]
        yield f"{at}..{at + 5} {holder} holds gil app.py:3 asked"
        yield f"{at + 5} {holder} wait gil" if at + 10 < end else ""


def forecast(result):
    (gil,) = result["gils"]
    return gil["speedup_without_gil"] and round(gil["speedup_without_gil"], 1), gil["forecast"]


def test_independent_work_scales_as_far_as_the_cpus_go():
    result = run(take_turns(1, 1001), end=1001)
    assert forecast(result)[0] == 2 and forecast(result)[1]["limit"] == "threads"
    assert "free-threaded build" in finding(result, "saturated")["advice"]

    result = run(take_turns(1, 1001), end=1001, cpus="0")
    assert forecast(result)[0] == 1
    assert forecast(result)[1]["speedup_on_more_cpus"] == pytest.approx(2, rel=0.02)
    assert "too few CPUs" in finding(result, "saturated")["advice"]


def test_a_serial_phase_is_the_next_limit():
    serial = "1..3000 main holds gil\n2999 main sample - app.py:7"
    result = run(serial, take_turns(3000, 4000), end=4000)
    speedup, details = forecast(result)
    assert (speedup, details["limit"], details["site"]["line"]) == (1.1, "serial", 7)
    assert "Neither" in finding(result, "saturated")["advice"]


def test_work_that_is_handed_on_through_a_lock_stays_in_single_file():
    turns = ["0.5 main wait end app.py:9\n0.5..0.6 b holds gil\n1 b wait lock app.py:4"]
    for turn, at in enumerate(range(1, 1001, 10)):
        owner, waiter = "ab"[turn % 2], "ba"[turn % 2]
        turns.append(f"{at} {owner} take gil\n{at + 10} {owner} wake lock app.py:4")
        turns.append(f"{at + 10} {waiter} woken lock {owner}\n{at + 10} {owner} drop gil")
        turns.append(f"{at + 10} {owner} wait lock app.py:4" if at < 990 else "")
    speedup, details = forecast(run(turns, end=1001))
    assert (speedup, details["limit"], details["lock"]) == (1, "lock", "guard")


def test_a_heartbeat_that_is_told_to_stop_does_not_hold_the_run_back():
    beats = [f"{at} c wait stop app.py:5\n{at + 99} c abandon stop" for at in range(1, 900, 100)]
    stop = "901 c wait stop app.py:5\n1001 b wake stop\n1001 c woken stop b\n1001 c thread_end"
    assert forecast(run("0.5..0.6 c holds gil", beats, take_turns(1, 1001), stop, end=1001))[0] == 2


@pytest.mark.parametrize(
    "change",
    [
        {"parts": "0.5..0.6 c holds gil\n0.7 c wait port app.py:5"},
        {"ending": "- resource_end gil"},
        {"options": ["--to", "900ms"]},
        {"parts": "0.5 - lost gil\n0.6 - found gil 7"},
    ],
    ids=["server", "still-running", "window", "lost-events"],
)
def test_there_is_none_without_a_whole_run_at_its_own_pace(change):
    settings = {key: value for key, value in change.items() if key != "parts"}
    result = run(change.get("parts", ""), take_turns(1, 1001), end=1001, **settings)
    assert forecast(result) == (None, None)


def test_a_real_run_of_two_busy_threads_would_be_faster_on_more_cpus():
    program = script("""
        import threading
        def work():
            for _ in range(12_000_000):
                pass
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """)
    _, details = forecast(record(*PYTHON, program))
    assert 1.3 < details["speedup_on_more_cpus"] < 3.5
