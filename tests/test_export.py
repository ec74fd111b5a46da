"""treadle export: every format agrees with the report."""

import gzip
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from export_support import HOSTILE, contended, export, fields, varints
from support import PYTHON, report, script, thread_named, treadle

pytestmark = pytest.mark.sanitize

FORMATS = ["svg", "perfetto", "pprof", "jsonl", "gil-log"]
SVG = "{http://www.w3.org/2000/svg}"


def middle():
    """A window around the spinner's longest wait: its options, start and end."""
    stalls = report(contended(), "--thread", "spinner")["stalls"]
    start = stalls[0]["start_ns"] // 20_000_000 * 20_000_000
    end = min(start + 200_000_000, report(contended())["duration_ns"])
    return ["--from", f"{start}ns", "--to", f"{end}ns"], start, end


def picture(trace, *options):
    return ElementTree.fromstring(export("svg", trace, *options))


def words_in(svg):
    return [text.text or "" for text in svg.iter(SVG + "text")]


def lines(trace, *options):
    return [json.loads(line) for line in export("jsonl", trace, *options).splitlines()]


def long_log(count, threads=2):
    """Each thread in turn holds for 3 ticks, and the next waits for the last of them."""
    with open("long.log", "w") as log:
        for turn in range(count):
            holder, tick = turn % threads + 1, 3 * turn
            log.write(
                f"take gil: {holder} {tick}\nbusy gil: {holder % threads + 1} {tick + 2} 5000\n"
                f"drop gil: {holder} {tick + 3}\n"
            )
    return "long.log"


@pytest.mark.parametrize("whole", [True, False])
def test_perfetto_slices_add_up_to_the_report(whole):
    window = [] if whole else middle()[0]
    names, tids, opened, totals = {}, {}, {}, Counter()
    for packet in map(fields, fields(export("perfetto", contended(), *window))[1]):
        for interned in map(fields, packet[12]):
            names.update((name[1][0], name[2][0].decode()) for name in map(fields, interned[2]))
        for track in map(fields, packet[60]):
            tids.update((track[1][0], fields(thread)[2][0]) for thread in track[4])
        for event in map(fields, packet[11]):
            (time,), (track,) = packet[8], event[11]
            if event[9] == [1]:
                assert track not in opened
                opened[track] = time, names[event[10][0]]
            elif event[9] == [2]:
                start, name = opened.pop(track)
                totals[tids.get(track), name] += time - start
    for thread in report(contended(), *window)["threads"]:
        assert totals[thread["tid"], "holds the GIL"] == thread["held_ns"]
        assert totals[thread["tid"], "waits for the GIL"] == thread["wait_ns"]


@pytest.mark.parametrize("whole", [True, False])
def test_pprof_has_all_waiting_as_caused_and_as_suffered(whole):
    window = [] if whole else middle()[0]
    profile = fields(gzip.decompress(export("pprof", contended(), *window)))
    strings = [text.decode() for text in profile[6]]
    values = [list(varints(fields(sample)[2][0])) for sample in profile[2]]
    total = sum(gil["wait_ns"] for gil in report(contended(), *window)["gils"])
    assert [strings[fields(kind)[1][0]] for kind in profile[1]] == ["caused", "suffered"]
    assert [sum(column) for column in zip(*values)] == [total, total]
    assert "spinner" in strings and ("spin" in strings or not whole)


def test_jsonl_has_every_event_in_order_and_defines_stacks_first():
    result, defined, events = report(contended()), {0}, []
    for line in lines(contended()):
        if line["kind"] == "stack":
            defined.add(line["stack"])
        elif "time_ns" in line:
            assert line.get("stack", 0) in defined
            events.append(line)
    assert len(events) == result["events"]
    assert events == sorted(events, key=lambda event: event["time_ns"])
    takes = Counter(event["thread"] for event in events if event["kind"] == "take")
    assert takes["napper"] == thread_named(result, "napper")["takes"]


def test_jsonl_keeps_to_the_window():
    window, start, end = middle()
    times = [line["time_ns"] for line in lines(contended(), *window) if "time_ns" in line]
    assert start <= min(times) and max(times) <= end


def test_a_gil_log_carries_the_ticks_of_each_thread():
    Path("logs").write_bytes(export("gil-log", contended("--ticks")))
    recorded = {str(t["tid"]): t["ticks"] for t in report(contended("--ticks"))["threads"]}
    assert {t["name"]: t["held_ticks"] for t in report("logs")["threads"]} == recorded


def test_a_gil_log_without_ticks_says_what_it_counts():
    text = export("gil-log", contended()).decode()
    assert "microseconds" in text
    for line in text.splitlines():
        assert re.fullmatch(r"#[^:]*|(take|drop) gil: \d+ \d+|busy gil: \d+ \d+ 5000", line)


def test_the_picture_is_labelled_and_its_bars_have_the_true_length():
    window, _, _ = middle()
    svg = picture(contended(), *window, "--thread", "spinner")
    assert {"spinner", "Holding the GIL", "Waiting for the GIL"} <= set(words_in(svg))
    assert "napper" not in words_in(svg)
    widths = Counter()
    for rect in svg.iter(SVG + "rect"):
        widths[rect.get("class")] += float(rect.get("width").rstrip("%"))
    spinner = thread_named(report(contended(), *window), "spinner")
    waited = spinner["wait_ns"] / spinner["duration_ns"]
    assert widths["wait"] / widths["track"] == pytest.approx(waited, abs=0.03)


def test_a_pattern_that_matches_no_thread_is_refused():
    done = treadle("export", "--thread", "typo", "-o", "a.svg", contended(), status=1)
    assert "no thread" in done.stderr


def test_crowded_spans_are_drawn_as_their_share():
    svg = picture(long_log(120_000))
    row = next(rect for rect in svg.iter(SVG + "rect") if rect.get("class") == "track")
    for name, share in ("hold", 1 / 2), ("wait", 1 / 6):
        path = next(path for path in svg.iter(SVG + "path") if path.get("class") == name)
        base, *levels = map(float, re.findall(r"V([\d.]+)", path.get("d")))
        for level in levels:
            assert abs(level - base) / float(row.get("height")) == pytest.approx(share, abs=0.03)
    assert os.path.getsize("exported") < 50_000


def test_threads_left_out_of_a_picture_are_counted():
    assert any("1,900 threads" in text for text in words_in(picture(long_log(4000, 2000))))


def test_the_tick_axis_needs_ticks():
    assert "ticks" in words_in(picture(contended("--ticks"), "--axis", "ticks"))
    done = treadle("export", "--axis", "ticks", "-o", "a.svg", contended(), status=1)
    assert "record --ticks" in done.stderr


def test_a_log_holds_one_gil_and_says_so():
    program = script("import os\nif os.fork(): os.wait()")
    treadle("record", "-o", "two.treadle", "--", *PYTHON, program)
    assert b"the busiest of 2" in export("gil-log", "two.treadle")
    logs = [export("gil-log", "two.treadle", "--interpreter", n).split()[-2] for n in "12"]
    assert {int(tid) for tid in logs} == {t["tid"] for t in report("two.treadle")["threads"]}


def test_hostile_names_stay_text():
    svg = picture(contended())
    tags = {element.tag.removeprefix(SVG) for element in svg.iter()}
    assert tags <= {"svg", "style", "pattern", "path", "rect", "text", "title"}
    assert any(text.startswith("</text>") for text in words_in(svg))
    assert any(line.get("thread", "").startswith(HOSTILE) for line in lines(contended()))
    assert export("jsonl", contended()).isascii()
    for data in export("perfetto", contended()), gzip.decompress(export("pprof", contended())):
        assert rb"\x1b[31m\u202e" in data and b"\x1b[31m" not in data


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_says_that_a_trace_was_cut(kind):
    Path("cut.treadle").write_bytes(contended().read_bytes()[:-8])
    new = set(lines("cut.treadle")[0]["notes"]) - set(lines(contended())[0]["notes"])
    data = export(kind, "cut.treadle")
    assert new.pop()[:20].encode() in (gzip.decompress(data) if kind == "pprof" else data)


def test_files_are_private_and_never_replaced_unasked():
    treadle("export", "-o", "a.SVG", contended())
    assert os.stat("a.SVG").st_mode & 0o777 == 0o600
    assert "--force" in treadle("export", "-o", "a.SVG", contended(), status=1).stderr
    shutil.copy(contended(), "mine")
    treadle("export", "--format", "svg", "--force", "-o", "./mine", "mine", status=2)
    assert Path("mine").read_bytes() == contended().read_bytes()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_full_disk_fails(kind):
    done = treadle("export", "--format", kind, "-o", "/dev/full", contended(), status=1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("-o out", "--format"),
        ("--format png -o out", "not a format"),
        ("--format svg", "-o"),
        ("-o a.svg --axis cycles", "not an axis"),
        ("-o a.svg --from 2x", "not a duration"),
        ("-o a.svg --interpreter 9", "no GIL 9"),
        ("-o a.jsonl --thread x", "--thread"),
    ],
)
def test_mistakes_are_named(words, complaint):
    assert complaint in treadle("export", *words.split(), contended(), status=2).stderr
    assert not os.listdir()
