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
from export_support import HOSTILE, contended, every_wait, export, fields, varints
from support import PYTHON, report, script, thread_named, treadle

pytestmark = pytest.mark.sanitize

FORMATS = ["svg", "perfetto", "pprof", "jsonl", "gil-log"]
MS = 10**6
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


def perfetto(trace, *options):
    """Each thread's slices, added up by name, and its ends of flows."""
    names, tids, opened, totals, flows = {}, {}, {}, Counter(), {}
    for packet in map(fields, fields(export("perfetto", trace, *options))[1]):
        for interned in map(fields, packet[12]):
            names.update((name[1][0], name[2][0].decode()) for name in map(fields, interned[2]))
        for track in map(fields, packet[60]):
            tids.update((track[1][0], tids.get(parent)) for parent in track[5])
            tids.update((track[1][0], fields(thread)[2][0]) for thread in track[4])
        for event in map(fields, packet[11]):
            (time,), (track,) = packet[8], event[11]
            if event[9] == [1]:
                assert track not in opened
                opened[track] = time, names[event[10][0]]
            elif event[9] == [2]:
                start, name = opened.pop(track)
                totals[tids.get(track), name] += time - start
            for flow in event[47] + event[48]:
                flows.setdefault(flow, []).append((tids[track], time, bool(event[48])))
    return totals, list(flows.values())


def pprof(trace, *options):
    """For each type of sample, its totals by innermost function."""
    profile = fields(gzip.decompress(export("pprof", trace, *options)))
    strings = [text.decode() for text in profile[6]]
    functions = {each[1][0]: strings[each[2][0]] for each in map(fields, profile[5])}
    places = {each[1][0]: functions[fields(each[4][0])[1][0]] for each in map(fields, profile[4])}
    totals = {strings[fields(kind)[1][0]]: Counter() for kind in profile[1]}
    for sample in map(fields, profile[2]):
        for total, value in zip(totals.values(), varints(sample[2][0])):
            total += {places[next(varints(sample[1][0]))]: value}
    return totals


@pytest.mark.parametrize("whole", [True, False])
def test_perfetto_slices_add_up_to_the_report(whole):
    window = [] if whole else middle()[0]
    totals, _ = perfetto(contended(), *window)
    for thread in report(contended(), *window)["threads"]:
        assert totals[thread["tid"], "holds the GIL"] == thread["held_ns"]
        assert totals[thread["tid"], "waits for the GIL"] == thread["wait_ns"]


def test_perfetto_has_every_state_and_a_flow_from_waker_to_waiter():
    totals, flows = perfetto(every_wait())
    a, b, c = 1000, 1001, 1002
    assert totals[b, "waits for the Lock 'cache_lock'"] == 90 * MS
    assert totals[b, "waits for the GIL"] == 10 * MS
    assert totals[a, "holds the Lock 'cache_lock'"] == 89 * MS
    assert totals[a, "waits for the TCP '10.0.0.5:5432'"] == 75 * MS
    assert totals[c, "idle: waits for a queue"] == 110 * MS
    assert totals[c, "turn of the event loop"] == 40 * MS
    assert totals[c, "order"] == 47 * MS
    assert flows == [[(a, 99 * MS, False), (b, 100 * MS, True)]]


@pytest.mark.parametrize("whole", [True, False])
def test_pprof_has_all_waiting_as_caused_and_as_suffered(whole):
    window = [] if whole else middle()[0]
    totals, result = pprof(contended(), *window), report(contended(), *window)
    waited = sum(gil["wait_ns"] for gil in result["gils"])
    ran = sum(thread["time"]["running_ns"] for thread in result["threads"])
    assert list(totals)[:2] == ["caused", "suffered"]
    assert totals["caused"].total() == totals["suffered"].total() == waited
    assert totals["running"].total() == pytest.approx(ran, abs=1000)
    assert "spin" in totals["caused"] or not whole


def test_pprof_has_other_waits_at_both_ends_and_running_time():
    totals = pprof(every_wait())
    assert totals["wait_suffered"] == {"read": 90 * MS, "load": 75 * MS}
    assert totals["wait_caused"] == {"load": 165 * MS}
    assert totals["running"]["parse"] == 5 * MS


def test_jsonl_describes_every_resource_and_calls_only_a_gil_one():
    every = lines(every_wait())
    [gil] = (line for line in every if line["kind"] == "gil")
    assert set(gil) == {"kind", "gil", "pid", "process", "python"}
    assert {line["gil"] for line in every if "gil" in line} == {gil["gil"]}
    resources = {line["resource"]: line for line in every if line["kind"] == "resource"}
    kinds = [each["resource_kind"] for each in resources.values()]
    assert kinds == ["lock", "socket", "queue", "loop", "mark"]
    _, wait, wake, woken, end = (line for line in every if line.get("resource") == 1)
    stacks = {line["stack"]: line["site"]["line"] for line in every if line["kind"] == "stack"}
    assert (stacks[wait["stack"]], stacks[wake["stack"]]) == (7, 10)
    assert (woken["waker_tid"], end["kind"]) == (wake["tid"], "resource-end")
    assert [line["span"] for line in every if line["kind"] == "mark-end"] == [1, 2]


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
