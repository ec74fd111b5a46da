"""The rules about the GIL, on scripted events: each just fires, and just misses."""

from scripted import kinds, scripted_report
from support import thread_named

INTERVAL = "0 - interval gil 5000"


def hold(length, start=0, stack="app.py:7"):
    """`busy` keeps `victim` waiting for `length` milliseconds."""
    end = start + length
    return f"""
        {start}..{end} busy holds gil {stack} asked
        {start}..{end} victim waits gil app.py:20
        {end}..{end + 0.1} victim holds gil
    """


def test_a_long_hold_starts_at_20_ms():
    result = scripted_report(INTERVAL, hold(20))
    assert kinds(result) == ["long-hold"]
    assert result["findings"][0]["site"]["line"] == 7
    assert kinds(scripted_report(INTERVAL, hold(19.9))) == []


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
