"""loop-stall, and gc-pause with one thread, on scripted events."""

import pytest
from scripted import kinds, scripted_report
from support import finding

pytestmark = pytest.mark.sanitize

SCENE = """
    resource loop loop type=asyncio
    resource nap sleep
    resource db socket type=TCP name=127.0.0.1:5432
    resource disk file name=/var/log/app.log
    resource cache lock type=Lock name=cache_lock
    stack handler /usr/lib/python3/asyncio/events.py:80:_run app.py:3:handle app.py:7:helper
    stack importing app.py:3:handle /usr/importlib._bootstrap.py:9:_find_and_load
    0 main thread_start
    0 main run - 0
"""


def turn(start, length, *inside, late=None):
    """A turn that is late from its start unless `late` says by how much."""
    end = start + length
    lines = [f"{start} main take loop", *inside]
    if late != 0:
        lines.append(f"{end} main late loop {start if late is None else end - late}")
    return [*lines, f"{end} main drop loop"]


def blocked(start, length, resource="nap", stack="handler", **options):
    return turn(
        start, length, f"{start}..{start + length} main waits {resource} {stack}", **options
    )


def samples(start, end, stack="handler"):
    return [f"{time} main sample - {stack}" for time in range(start + 10, end + 1, 10)]


def collecting(start, end):
    seen = [f"{time} main collecting gil 1" for time in range(start, end + 1, 10)]
    return [f"{start} main take gil", *seen, *samples(start, end), f"{end} main drop gil"]


def stall(*parts):
    return finding(scripted_report(SCENE, *parts, "end 2s"), "loop-stall")


def only_finding(*parts):
    (found,) = scripted_report(SCENE, *parts, "end 2s")["findings"]
    assert "The asyncio loop in main was blocked once, for 200 ms" in found["text"]
    return found


@pytest.mark.parametrize(
    ("inside", "text", "advice"),
    [
        (["100..300 main waits nap handler"], "sleeping at app.py:7", "await asyncio.sleep()"),
        (["100..300 main waits db handler"], "127.0.0.1:5432", "asynchronous client"),
        (["100..300 main waits disk handler"], "/var/log/app.log", "asyncio.to_thread()"),
        (samples(100, 300), "computing at app.py:7", "process pool"),
        (
            ["100..300 main waits cache handler other", "300 other wake cache b.py:2"],
            "the Lock 'cache_lock' at app.py:7 in helper, while other was running at b.py:2",
            "asyncio.Lock",
        ),
    ],
)
def test_the_remedy_fits_the_cause(inside, text, advice):
    wake_first = sorted(inside, key=lambda line: " wake " not in line)
    found = stall(turn(100, 200, *wake_first))
    assert text in found["text"] and "The task handle()" in found["text"]
    assert advice in found["advice"]
    assert (found["site"]["line"], found["start_ns"], found["end_ns"]) == (7, 100e6, 300e6)


def test_a_wait_for_the_gil_is_blamed_on_its_holder():
    inside = (
        "100..300 other holds gil b.py:2",
        "100..300 main waits gil handler",
        "300..300 main holds gil",
    )
    found = only_finding(turn(100, 200, *inside))
    assert (found["kind"], found["thread"], found["site"]["file"]) == ("long-hold", "other", "b.py")


def test_many_short_holds_of_the_gil_stall_a_loop():
    inside = [
        line
        for t in range(100, 200, 5)
        for line in (
            f"{t}..{t + 5} other holds gil b.py:2 asked",
            f"{t}..{t + 5} main waits gil handler",
            f"{t + 5}..{t + 5} main holds gil",
        )
    ]
    found = stall(turn(100, 100, *inside))
    assert (found["thread"], found["site"]["file"]) == ("other", "b.py")


def test_a_collection_that_stalls_a_loop_is_a_gc_pause():
    found = only_finding(turn(100, 200, *collecting(100, 300)))
    assert found["kind"] == "gc-pause" and "gc.freeze()" in found["advice"]


def test_the_loops_own_long_hold_is_a_loop_stall():
    hold = (
        "100..300 main holds gil handler",
        "100..300 other waits gil b.py:2",
        "300..300 other holds gil",
    )
    assert kinds(scripted_report(SCENE, hold, "end 2s")) == ["long-hold"]
    found = only_finding(turn(100, 200, *samples(100, 300), *hold))
    assert found["kind"] == "loop-stall" and "process pool" in found["advice"]


@pytest.mark.parametrize(
    ("waiters", "kind"), [(["main"], "loop-stall"), (["main", "a", "b"], "lock-contention")]
)
def test_a_lock_is_the_loops_finding_unless_others_wait_too(waiters, kind):
    waits = [f"100..300 {name} waits cache handler other" for name in waiters]
    assert only_finding(turn(100, 200, "300 other wake cache b.py:2", *waits))["kind"] == kind


def test_another_cause_keeps_its_own_finding():
    lock = "300 other wake cache b.py:2", "100..300 a waits cache a.py:1 other"
    result = scripted_report(SCENE, lock, blocked(100, 200), "end 2s")
    assert sorted(kinds(result)) == ["lock-contention", "loop-stall"]


@pytest.mark.parametrize(
    ("quota", "advice"), [("", "had no CPU"), ("700 main throttled - 600ms", "quota")]
)
def test_a_loop_without_a_cpu(quota, advice):
    inside = "100 main preempt", "690 main run - 0", "700 main sample - handler"
    assert advice in stall(turn(100, 600, *inside), quota)["advice"]


def test_a_crowded_machine_does_not_excuse_a_computation():
    found = stall(
        turn(100, 200, "100 main preempt", "230 main run - 0", "300 main sample - handler")
    )
    assert "70.0 ms of the worst turn computing" in found["text"]


def test_many_short_tasks_are_not_one_slow_line():
    server = "stack server serve.py:1 /usr/asyncio/events.py:80:_run /usr/lib/h11.py:5"
    found = stall(server, turn(100, 200, *samples(100, 300, "server")))
    assert "more worker processes" in found["advice"]


def test_only_a_turn_that_made_something_late_counts():
    assert not stall(blocked(100, 900, late=0))
    assert not stall(blocked(100, 900, late=19))
    assert "at least 20.0 ms" in stall(blocked(100, 900, late=20))["text"]


def test_lateness_may_show_a_few_turns_later():
    after = "301..302 main holds loop", "303 main late loop 150", "303..304 main holds loop"
    assert "at least 150 ms" in stall(blocked(100, 200, late=0), after)["text"]


def test_a_shorter_stall_has_to_come_back():
    assert stall(blocked(100, 100))
    assert not stall(blocked(100, 99), blocked(300, 99))
    assert stall(blocked(100, 50), blocked(300, 50), blocked(500, 50))
    assert not stall(*(blocked(100 * n, 49) for n in range(1, 10)))


def test_a_first_import_is_forgiven_unless_it_is_slow():
    assert not stall(blocked(100, 300, "disk", "importing"))
    assert "at start-up" in stall(blocked(100, 600, "disk", "importing"))["advice"]


def test_a_turn_that_never_ends():
    hung = "100 main take loop", "100 main wait db handler"
    seen = "110 main hold_stack loop handler", "120 main late loop 115"
    assert "for 1.90 s" in stall(hung, seen)["text"]
    assert scripted_report(SCENE, hung, "end 2s")["loops"] == []


def test_the_figures_of_a_loop():
    shared = "10 main take loop", "10.1 main drop loop 18"
    stopped = "500 main take loop", "600 main drop loop 1"
    (loop,) = scripted_report(SCENE, shared, blocked(100, 30), blocked(200, 60), stopped)["loops"]
    assert (loop["thread"], loop["busy_ns"], loop["turns"]) == ("main", 90.1e6, 12)
    assert loop["percentiles"]["p50_ns"] == pytest.approx(10e3, rel=0.04)
    assert [each["time"]["sleep_ns"] for each in loop["stalls"]] == [60e6, 30e6]


def test_the_collector_needs_no_second_thread():
    def found(*parts):
        return kinds(scripted_report(SCENE, *parts, "end 2s"))

    assert found(turn(100, 50, *collecting(100, 150), late=0)) == ["gc-pause"]
    assert found(turn(100, 50, *collecting(100, 120), late=0)) == []
    assert found(collecting(100, 200)) == []
    assert found(collecting(100, 200), collecting(300, 400), collecting(500, 600)) == ["gc-pause"]
