"""The rules about the GIL, on scripted events: each just fires, and just misses."""

import pytest
from scripted import kinds, scripted_report
from support import finding, thread_named

INTERVAL = "0 - interval gil 5000"


def hold(length, start=0, stack="app.py:7"):
    """`busy` keeps `victim` waiting for `length` milliseconds."""
    end = start + length
    return f"""
        {start}..{end} busy holds gil {stack} asked
        {start}..{end} victim waits gil app.py:20
        {end}..{end + 0.1} victim holds gil
    """


def convoy(count, start=0, step=6, length=5, stack="app.py:3"):
    return [hold(length, start + step * turn, stack) for turn in range(count)]


def turns(count, start=0, lengths=(5, 5), stacks=("app.py:3", "app.py:3"), step=0):
    """Two busy threads hand the GIL to each other on request, with a pause of `step` a round."""
    lines = []
    for turn in range(count):
        me, other = ("a", "b") if turn % 2 == 0 else ("b", "a")
        end = start + lengths[turn % 2]
        lines += [
            f"{start}..{end} {me} holds gil {stacks[turn % 2]} asked",
            f"{start}..{end} {other} waits gil app.py:3",
        ]
        start = end + step * (turn % 2)
        if turn == count - 1 or (step and turn % 2):
            lines += [f"{end}..{end} {other} holds gil"]
    return lines


def retakes(*lengths, start=0):
    """`greedy` drops the GIL after each length and takes it straight back, while `victim` waits."""
    lines, end = [f"{start}..{start + sum(lengths)} victim waits gil app.py:20"], start
    for length in lengths:
        lines += [f"{end}..{end + length} greedy holds gil app.py:{8 if length > 10 else 5}"]
        end += length
    return [*lines, f"{end}..{end + 0.1} victim holds gil"]


def storm(count=2000, start=0, cpus=2, held=0.09, idle=0.01):
    lines = []
    for turn in range(count):
        me, other = ("a", "b") if turn % 2 == 0 else ("b", "a")
        begin, took_on = start + turn * (held + idle), (turn % cpus + 1) << 1
        lines += [
            f"{begin:.4f} {me} take gil {took_on}",
            f"{begin:.4f} {other} wait gil",
            f"{begin + held / 2:.4f} {other} retry gil",
            f"{begin + held:.4f} {me} hold_stack gil app.py:4",
            f"{begin + held:.4f} {me} drop gil",
        ]
    return [*lines, f"+{idle} {other} take gil", f"+0 {other} drop gil"]


def test_a_long_hold_starts_at_20_ms():
    result = scripted_report(INTERVAL, hold(20))
    assert kinds(result) == ["long-hold"]
    assert result["findings"][0]["site"]["line"] == 7
    assert kinds(scripted_report(INTERVAL, hold(19.9))) == []


def test_a_hold_that_nobody_waits_for_is_no_fault():
    assert kinds(scripted_report(INTERVAL, "0..900 busy holds gil app.py:7")) == []


def test_a_hold_with_no_stack_takes_100_ms():
    assert kinds(scripted_report(INTERVAL, hold(100, stack="-"))) == ["long-hold"]
    assert kinds(scripted_report(INTERVAL, hold(99, stack="-"))) == []


def test_a_hold_within_a_long_interval_takes_50_ms_and_names_the_interval():
    interval = "0 - interval gil 40000"
    assert "setswitchinterval" in scripted_report(interval, hold(50))["findings"][0]["advice"]
    assert kinds(scripted_report(interval, hold(49))) == []


def test_the_three_worst_sites_are_reported():
    holds = [hold(20 + line, 100 * line, f"app.py:{line}") for line in range(1, 6)]
    result = scripted_report(INTERVAL, holds)
    assert [each["site"]["line"] for each in result["findings"]] == [5, 4, 3]


@pytest.mark.parametrize("seen, expected", [(20, ["gc-pause"]), (9, ["long-hold"])])
def test_a_gc_pause_is_not_also_a_long_hold(seen, expected):
    collecting = f"1 busy collecting gil 1\n{1 + seen} busy collecting gil 1"
    assert kinds(scripted_report(INTERVAL, hold(40), collecting)) == expected


def test_a_convoy_takes_ten_waits():
    result = scripted_report(INTERVAL, convoy(10))
    assert kinds(result) == ["convoy"]
    assert "victim queued behind a busy thread 10 times" in result["findings"][0]["text"]
    assert result["findings"][0]["end_ns"] - result["findings"][0]["start_ns"] == 5 * 10**6
    assert kinds(scripted_report(INTERVAL, convoy(9))) == []


def test_no_convoy_of_brief_or_rare_waits():
    assert kinds(scripted_report(INTERVAL, convoy(50, length=0.9))) == []
    assert kinds(scripted_report(INTERVAL, convoy(100, step=300))) == []
    assert kinds(scripted_report(INTERVAL, convoy(100, step=2000))) == []


@pytest.mark.parametrize("kind, expected", [("future", []), ("queue", ["convoy"])])
def test_collecting_the_results_of_busy_threads_is_no_convoy(kind, expected):
    results = [f"{10 * n + 7}..{10 * n + 10} victim waits it app.py:20 busy" for n in range(20)]
    result = scripted_report(f"resource it {kind}", INTERVAL, results, convoy(20, 10, step=10))
    assert kinds(result) == expected


def test_a_long_quiet_life_does_not_hide_a_convoy():
    quiet = "0..300 victim holds gil\n400s..401s victim holds gil"
    assert kinds(scripted_report(INTERVAL, quiet, convoy(60, 100_000))) == ["convoy"]
    assert kinds(scripted_report(INTERVAL, quiet, convoy(20, 100_000))) == []


def test_the_fair_policy_is_advised_only_where_it_is_off():
    assert "--gil fair" in scripted_report(INTERVAL, convoy(20))["findings"][0]["advice"]
    fair = scripted_report("fact gil_policy '\"fair\"'", INTERVAL, convoy(20))
    assert "--gil fair" not in fair["findings"][0]["advice"]


def test_a_convoy_and_a_long_hold_on_two_lines_are_two_findings():
    result = scripted_report(INTERVAL, convoy(20), hold(150, 200))
    assert {each["kind"]: each["site"]["line"] for each in result["findings"]} == {
        "convoy": 3,
        "long-hold": 7,
    }


def test_no_convoy_is_pinned_on_a_line_with_next_to_none_of_the_waiting():
    assert kinds(scripted_report(INTERVAL, convoy(10), hold(900, 100))) == ["long-hold"]


def test_one_line_never_gets_opposite_advice():
    ordinary = convoy(20, stack="app.py:7")
    assert kinds(scripted_report(INTERVAL, ordinary, hold(150, 200))) == ["long-hold"]
    mostly_ordinary = scripted_report(INTERVAL, ordinary, hold(30, 200))
    assert "leaves the few long holds" in finding(mostly_ordinary, "convoy")["advice"]


def test_starvation_starts_at_50_ms():
    result = scripted_report(INTERVAL, retakes(*[2] * 25))
    assert kinds(result) == ["starvation"]
    assert result["findings"][0]["site"]["line"] == 5
    assert kinds(scripted_report(INTERVAL, retakes(*[2] * 24))) == []


def test_starvation_takes_four_intervals():
    interval = "0 - interval gil 30000"
    assert kinds(scripted_report(interval, retakes(*[15] * 8))) == ["starvation"]
    assert kinds(scripted_report(interval, retakes(*[15] * 7))) == []


def test_one_brief_release_before_a_long_hold_is_not_starvation():
    assert kinds(scripted_report(INTERVAL, retakes(2, 120))) == ["long-hold"]


def test_a_longer_wait_behind_a_long_hold_does_not_hide_starvation():
    result = scripted_report(INTERVAL, retakes(2, 120), retakes(*[2] * 30, start=1000))
    assert "for 60.0 ms" in finding(result, "starvation")["text"]


def test_saturation_takes_100_ms():
    assert kinds(scripted_report(INTERVAL, turns(20))) == ["saturated"]
    assert kinds(scripted_report(INTERVAL, turns(19))) == []


def test_saturation_takes_two_fifths_of_the_time_and_more_than_one_busy_thread():
    assert "saturated" in kinds(scripted_report(INTERVAL, turns(200, step=14)))
    assert "saturated" not in kinds(scripted_report(INTERVAL, turns(200, step=17)))
    assert "saturated" not in kinds(scripted_report(INTERVAL, turns(200, lengths=(5, 2))))


def test_a_quiet_start_does_not_hide_saturation():
    result = scripted_report(INTERVAL, turns(120, start=30_000))
    assert result["findings"][0]["text"].startswith("For 600 ms, threads wanted more Python time")
    assert kinds(scripted_report(INTERVAL, turns(58, start=30_000))) == []


def test_saturation_names_the_busiest_line_though_its_holds_are_long():
    sorting = turns(10, lengths=(80, 80), stacks=["app.py:7"] * 2)
    result = scripted_report(INTERVAL, sorting, turns(2, start=800))
    assert finding(result, "saturated")["site"]["line"] == 7


def test_a_free_threaded_build_is_not_advised_to_one():
    assert "use a free-threaded" in scripted_report(INTERVAL, turns(40))["findings"][0]["advice"]
    free = scripted_report("resource gil flags=gil_free_threaded", INTERVAL, turns(40))
    assert "PYTHON_GIL=0" in finding(free, "saturated")["advice"]
    assert "use a free-threaded" not in finding(free, "saturated")["advice"]


def test_a_storm_takes_many_quick_wakes_and_an_idle_gil():
    result = scripted_report(INTERVAL, storm())
    assert kinds(result) == ["handover-storm"]
    assert "--bind db --per process" in result["findings"][0]["advice"]
    for near_miss in storm(450), storm(idle=0.004), storm(held=1, idle=0.1):
        assert "handover-storm" not in kinds(scripted_report(INTERVAL, near_miss))


def test_a_quiet_start_does_not_hide_a_storm():
    assert kinds(scripted_report(INTERVAL, storm(6000, start=30_000))) == ["handover-storm"]
    assert kinds(scripted_report(INTERVAL, storm(2000, start=30_000))) == []


def test_binding_is_not_advised_to_a_storm_that_has_it():
    apart = scripted_report("""fact binding '{"per": "thread"}'""", INTERVAL, storm())
    assert "add '--per process'" in apart["findings"][0]["advice"]
    together = scripted_report(INTERVAL, storm(cpus=1))
    assert "--bind" not in finding(together, "handover-storm")["advice"]


def test_a_storm_that_a_short_interval_forces_names_the_interval():
    requests = [line.replace("retry", "request") for line in storm() if "retry" in line]
    result = scripted_report("0 - interval gil 50", storm(), requests)
    assert "switch interval" in finding(result, "handover-storm")["advice"]


def test_other_resources_stay_out_of_the_figures_of_the_gil():
    result = scripted_report(
        INTERVAL,
        """
        resource loop loop
        resource db lock
        0..1 a holds gil
        10..200 b holds loop app.py:3
        10..15 c waits db app.py:4
        """,
    )
    assert [(gil["takes"], gil["held_ns"], gil["wait_ns"]) for gil in result["gils"]] == [
        (1, 10**6, 0)
    ]
    assert thread_named(result, "a")["takes"] == 1
    assert not any(thread["wait_ns"] for thread in result["threads"])
    assert result["blame"] == result["stalls"] == []
    assert "long-hold" not in kinds(result)
