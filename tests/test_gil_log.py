"""Logs of a patched interpreter, as they really come out."""

import random
from pathlib import Path

import pytest
from support import report, treadle

pytestmark = pytest.mark.sanitize

LOG = """\
take gil: 11 100
busy gil: -22 130 5000
busy gil: -22 160 5000
drop gil: 11 170
take gil: -22 170
busy gil: 11 200 5000
drop gil: -22 250
take gil: 11 250
drop gil: 11 300
"""


def save(text):
    Path("logs").write_bytes(text.encode("utf-8", "surrogateescape"))
    return "logs"


def understood(text):
    """The events that treadle reads from the text, written out again."""
    lines = treadle("export", "--format", "gil-log", "-o", "-", save(text)).stdout.splitlines()
    return "".join(line + "\n" for line in lines if not line.startswith("#"))


def test_a_clean_log_comes_back_unchanged():
    assert understood(LOG) == LOG


def test_figures_are_in_ticks():
    result = report(save(LOG))
    figures = {t["name"]: (t["takes"], t["held_ticks"], t["wait_ticks"]) for t in result["threads"]}
    assert figures == {"11": (2, 120, 50), "-22": (1, 80, 40)}
    assert result["gils"][0]["interval_us"] == 5000
    assert result["duration_ticks"] == 200
    assert result["stalls"][0]["culprit"]["thread"] == "-22"
    assert result["complete"]


@pytest.mark.parametrize(
    "messy",
    [
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace("\n", "\n\n  \n"),
        LOG.rstrip(),
        "\ufeff" + LOG,
        LOG.upper(),
        LOG.replace(" ", " \t"),
        LOG.replace("\n", "\nresult: 42\ndone\ntake gil: is a phrase\n"),
        LOG.replace("take", "working... 50%take"),
        LOG.replace("drop", "x" * 100_000 + "drop"),
        LOG.replace("busy", "\x00\udcff\x1b[2Kbusy"),
        LOG.replace("drop gil: 11 170\n", "drop gil: 11 170 and a remark\n"),
    ],
    ids="crlf cr blank unended bom upper tabs output shared long binary remark".split(),
)
def test_mess_does_no_harm(messy):
    assert understood(messy) == LOG


def test_output_that_lands_inside_a_line_is_taken_out():
    line = "take gil: 11 250\n"
    for cut in range(1, len(line)):
        torn = line[:cut] + "Hello\nagain\n" + line[cut:]
        assert understood(LOG.replace(line, torn)) == LOG, torn


def test_digits_printed_into_a_tick_are_a_gap_and_not_a_long_hold():
    result = report(save(LOG.replace("11 200 5000", "11 20987654\n0 5000")))
    assert (result["lost_events"], result["complete"]) == (1, False)
    assert result["duration_ticks"] == 200
    assert "ticks in all" in result["notes"][0]


def test_a_gap_survives_export():
    treadle("export", "-o", "again.log", save(LOG.replace("busy gil: 11 200 5000", "busy gil: 1")))
    assert report("again.log")["lost_events"] == 1


def test_a_drop_printed_late_ends_at_the_next_take():
    late = LOG.replace("drop gil: 11 170\ntake gil: -22 170", "take gil: -22 170\ndrop gil: 11 190")
    assert understood(late) == LOG


@pytest.mark.parametrize("start", [2**31 - 200, 2**32 - 200])
def test_the_counter_wraps(start):
    def shifted(fold):
        rows = [line.split() for line in LOG.splitlines()]
        return "".join(
            " ".join([*r[:3], str(fold(int(r[3]) + start)), *r[4:]]) + "\n" for r in rows
        )

    assert understood(shifted(lambda tick: (tick + 2**31) % 2**32 - 2**31)) == shifted(int)


def test_random_logs_with_late_drops_add_up():
    rng = random.Random(5)
    tick, holder, held, lines = 0, 1, {}, ["take gil: 1 0"]
    for _ in range(100_000):
        step, taker = rng.randrange(50), rng.randrange(1, 6)
        tick += step
        held[str(holder)] = held.get(str(holder), 0) + step
        pair = [f"drop gil: {holder} {tick}", f"take gil: {taker} {tick}"]
        if taker != holder and rng.random() < 0.3:
            pair = [pair[1], f"drop gil: {holder} {tick + rng.randrange(9)}"]
        lines += pair
        holder = taker
    result = report(save("\n".join(lines)))
    assert {thread["name"]: thread["held_ticks"] for thread in result["threads"]} == held


def test_two_runs_in_one_file_are_refused():
    error = treadle("report", save(LOG + LOG), status=1).stderr
    assert "line 10" in error and "several runs" in error


@pytest.mark.parametrize("words", [["--format", "perfetto"], ["--format", "svg", "--axis", "time"]])
def test_no_time_is_invented(words):
    assert "no times" in treadle("export", *words, "-o", "out", save(LOG), status=1).stderr
    assert not Path("out").exists()


def test_a_window_is_in_ticks_and_restates_who_held_and_waited():
    words = ["--format", "gil-log", "--from", "140", "--to", "180", "-o", "-", save(LOG)]
    assert treadle("export", *words).stdout.splitlines()[-6:] == [
        "take gil: 11 140",
        "busy gil: -22 140 5000",
        "busy gil: -22 160 5000",
        "drop gil: 11 170",
        "take gil: -22 170",
        "drop gil: -22 180",
    ]
