"""Topologies and bind orders, against real erl: its saved answers and a live one."""

import json
import os
import random
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from bind_support import A, needs_erl
from support import BUILD, ROOT, SHARED, treadle

# Two processors, each a node with four cores of two threads.
TWO_SOCKETS = "L0-3t0c0-3p0N0:L8-11t1c0-3p0N0:L4-7t0c0-3p1N1:L12-15t1c0-3p1N1"
TYPES = {
    "ns": "no_spread",
    "ts": "thread_spread",
    "ps": "processor_spread",
    "s": "spread",
    "nnts": "no_node_thread_spread",
    "nnps": "no_node_processor_spread",
    "tnnps": "thread_no_node_processor_spread",
    "db": "default_bind",
}
needs_lstopo = pytest.mark.skipif(not shutil.which("lstopo"), reason="hwloc is not installed")


def described(*source):
    return json.loads(treadle("topo", "--format", "json", *source).stdout)


def answers(result):
    return {key: result[key] for key in ("cpu_topology", "orders")}


def saved(name):
    if not (SHARED / name).exists():
        pytest.skip(f"the saved answers of erl ({name}) are not here")
    return [json.loads(line) for line in (SHARED / name).read_text().splitlines()]


def ask_erl(sct=None):
    """What a live erl makes of a topology, or None when it refuses it."""
    program = f"""
        erts_debug:set_internal_state(available_internal_state, true),
        io:format("= ~w~n", [erlang:system_info(cpu_topology)]),
        [io:format("= ~w~n", [erts_debug:get_internal_state({{fake_scheduler_bindings, T}})])
         || T <- [{",".join(TYPES.values())}]],
        halt()."""
    quiet = ["+S", "1", "+sbwt", "none", "-noshell", "-kernel", "logger_level", "none"]
    words = ["erl", *quiet, *(["+sct", sct] if sct else []), "-eval", program]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    if "bad cpu topology" in done.stderr:
        return None
    term, *orders = re.findall(r"^= (.*)", done.stdout, re.MULTILINE)
    orders = [[int(cpu) for cpu in re.findall(r"\d+", order)] for order in orders]
    return {"cpu_topology": term, "orders": dict(zip(TYPES, orders))}


def random_sct(chance):
    """An irregular machine with gaps in its ids. About one in five breaks a rule."""
    layout = chance.choice(["none", "outside", "inside", "mixed", "mixed"])
    places = []
    for processor in chance.sample(range(9), chance.randint(1, 4)):
        inside = layout == "inside" or (layout == "mixed" and chance.random() < 0.5)
        for node in chance.sample(range(4), chance.randint(1, 3) if inside else 1):
            above = f"N{node}p{processor}" if inside else f"P{processor}"
            above += f"n{node}" if layout != "none" and not inside else ""
            for core in chance.sample(range(12), chance.randint(1, 4)):
                places.append((chance.sample(range(5), chance.randint(1, 3)), f"c{core}{above}"))
    if chance.random() < 0.2:
        places.append(([0], chance.choice(["c20p20", places[0][1], "c20n1p20n1", "c20p0n9"])))
    chance.shuffle(places)
    logical = chance.sample(range(500), sum(len(threads) for threads, _ in places))
    return ":".join(
        f"L{','.join(str(logical.pop()) for _ in threads)}t{','.join(map(str, threads))}{rest}"
        for threads, rest in places
    )


def test_every_saved_valid_string_agrees_with_erl():
    for case in saved("erlang/valid.jsonl"):
        ours = described("--sct", case["sct"])
        assert answers(ours) == answers(case), case["sct"]
        assert answers(described("--sct", ours["sct"])) == answers(case), case["sct"]


def test_every_saved_invalid_string_is_refused():
    for case in saved("erlang/invalid.jsonl"):
        done = treadle("topo", "--sct", case["sct"], status=2)
        assert done.stdout == "" and done.stderr.endswith("^\n"), case["sct"]


@pytest.mark.sanitize
def test_saved_machines_give_the_orders_of_erl():
    for case in saved("machines/erl_detected.jsonl"):
        path = SHARED / "machines" / case["file"]
        ours = described("--input", path)
        assert answers(described("--sct", ours["sct"])) == answers(ours)
        assert "CPUS" in treadle("topo", "--input", path).stdout
        cpus = sorted(row[0] for row in case["cpu_package_core_node"])
        assert all(sorted(order) == cpus for order in ours["orders"].values())
        # erl misreads a machine without package ids, and gives up on a CPU outside every node.
        if case["orders"] and case["cpu_package_core_node"][0][1] >= 0:
            assert answers(ours) == answers(case), case["file"]


@needs_erl
@pytest.mark.parametrize("seed", range(int(os.environ.get("TREADLE_ERL_SEEDS", 10))))
def test_random_topologies_agree_with_a_live_erl(seed):
    sct = random_sct(random.Random(seed))
    expected = ask_erl(sct)
    if expected is None:
        treadle("topo", "--sct", sct, status=2)
    else:
        assert answers(described("--sct", sct)) == expected
        assert ask_erl(treadle("topo", "--sct", sct, "--format", "sct").stdout.strip()) == expected


@needs_erl
def test_this_machine_is_what_erl_detects():
    ours = treadle("topo", "--format", "erlang").stdout.strip()
    assert ask_erl(treadle("topo", "--format", "sct").stdout.strip())["cpu_topology"] == ours
    detected = ask_erl()["cpu_topology"]
    if "processor" not in detected:
        pytest.skip("erl cannot read this machine's packages")
    assert ours == detected


@pytest.mark.parametrize(
    "kinds, order",
    [
        (["u"], ""),
        (["ns"], "0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15"),
        (["ts", "tnnps", "db"], "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"),
        (["ps", "s"], "0,4,1,5,2,6,3,7,8,12,9,13,10,14,11,15"),
        (["nnts", "nnps"], "0,1,2,3,8,9,10,11,4,5,6,7,12,13,14,15"),
    ],
)
def test_each_type_by_each_of_its_names(kinds, order):
    for kind in kinds:
        for name in (kind, kind.upper(), TYPES.get(kind, "unbound").title()):
            assert treadle("topo", "+sct", TWO_SOCKETS, "--order", name).stdout == order + "\n"
    side_by_side = [
        line.split() for line in treadle("topo", "+sct", TWO_SOCKETS).stdout.split("\n")
    ]
    assert not order or kinds + order.split(",") in side_by_side


@pytest.mark.sanitize
def test_only_this_machines_order_loses_forbidden_cpus():
    confined = {"wrapper": ["taskset", "-c", A]}
    assert treadle("topo", "--order", "db", **confined).stdout == f"{A}\n"
    assert treadle("topo", "--order", "ns", "--sct", "L9-8c0-1", **confined).stdout == "9,8\n"
    struck = treadle("topo", "--order", "ps", "--sct", TWO_SOCKETS, "--cpus", "1-13:4")
    assert struck.stdout == "1,5,9,13\n"


@pytest.mark.parametrize(
    "sct, column, rule",
    [
        ("", 0, "starts with a capital L"),
        ("L0-3c0-2", 4, "c has 3 ids and L has 4"),
        ("L0-3c0-3p0:L3-6c0-3p1", 12, "CPU 3 is listed twice"),
        ("L0c0t0", 4, "L t c p n"),
        ("L0c70000", 3, "at most 65535"),
        ("L0c0: L1c1", 5, "spaces"),
        ("L0c0L1c1", 4, "separated by ':'"),
        ("L0c1:L1c1", 5, "a place of its own"),
        ("L0p0:L1p1n0", 5, "every CPU a node"),
        ("L0c0n0:L1c1n1", 7, "more than one node"),
    ],
)
@pytest.mark.sanitize
def test_a_bad_string_gets_a_caret_and_its_rule(sct, column, rule):
    message, shown, caret = treadle("topo", "--sct", sct, status=2).stderr.splitlines()
    assert rule in message and shown == f"  {sct}" and caret == " " * (2 + column) + "^"


def test_a_line_end_after_a_string_is_ignored():
    assert treadle("topo", "--sct", "L1-0c0-1\r", "--order", "ns").stdout == "1,0\n"


@pytest.mark.sanitize
def test_the_caret_finds_a_fault_far_into_a_string():
    sct = ":".join(f"L{n}c{n}" for n in range(500)) + "\x1b[2J" + "x" * 99
    _, shown, caret = treadle("topo", "--sct", sct, status=2).stderr.splitlines()
    assert len(shown) <= 80 and shown[caret.index("^") :].startswith("\\x1b[2J")


@pytest.mark.sanitize
def test_the_largest_machine():
    sct = "L0-32767t0c0-32767:L65535-32768t1c0-32767"
    order = treadle("topo", "--sct", sct, "--order", "ns").stdout.split(",")
    assert order[:4] == ["0", "65535", "1", "65534"] and len(order) == 65536
    treadle("topo", "--sct", "L0c" + ",".join(["0-65535"] * 9000), status=2)


@pytest.mark.parametrize("text", [None, "", "lscpu output", "<topology><object type='Mach"])
@pytest.mark.sanitize
def test_a_bad_file_is_named(text):
    if text is not None:
        Path("machine.xml").write_text(text)
    done = treadle("topo", "--input", "machine.xml", status=1)
    assert "cannot read machine.xml" in done.stderr and "lstopo" in done.stderr


def save_machine():
    shape = "pack:2 l3:2(size=8388608) [numa(memory=17179869184)] core:2 pu:2"
    subprocess.run(["lstopo", "-i", shape, "machine.xml"], check=True, capture_output=True)
    return Path("machine.xml").read_text()


@needs_lstopo
@pytest.mark.sanitize
def test_line_ends_and_pipes_make_no_difference():
    xml = save_machine()
    for end in ("\r\n", "\r"):
        piped = treadle("topo", "--format", "json", "-i", "-", input=xml.replace("\n", end))
        assert json.loads(piped.stdout) == described("-i", "machine.xml")


@needs_lstopo
def test_a_file_that_crashes_hwloc_does_not_crash_treadle():
    xml = save_machine()
    for cut in list(re.finditer(r' complete_cpuset="[^"]*"', xml))[:20]:
        Path("cut.xml").write_text(xml[: cut.start()] + xml[cut.end() :])
        done = treadle("topo", "-i", "cut.xml", status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "cut.xml" in done.stderr)


@needs_lstopo
@pytest.mark.sanitize
def test_a_saved_machine_shows_its_memory_and_caches():
    save_machine()
    result = described("--input", "machine.xml")
    assert result["orders"]["s"][:4] == [0, 8, 4, 12]
    assert result["cpu_topology"].startswith("[{processor,[{node,[{core,[{thread,{logical,0}}")
    rows = [line.split() for line in treadle("topo", "-i", "machine.xml").stdout.splitlines()]
    assert ["3", "12-15", "16", "GiB"] in rows
    assert ["L3", "8", "MiB", "4", "[0-3]", "[4-7]", "[8-11]", "[12-15]"] in rows


@pytest.mark.parametrize("kind", list(TYPES)[:-1])
@pytest.mark.sanitize
def test_the_manuals_pictures_are_current_and_show_their_order(kind):
    drawn = treadle("topo", "--sct", TWO_SOCKETS, "--format", "svg", "--order", kind).stdout
    cells = ElementTree.fromstring(drawn).iter("{http://www.w3.org/2000/svg}g")
    turns = sorted((int(cell[1].text), int(cell[2].text.split()[1])) for cell in cells)
    assert turns == list(enumerate(described("--sct", TWO_SOCKETS)["orders"][kind], 1))
    assert drawn == (ROOT / "docs" / "images" / f"bind-{kind}.svg").read_text()


def test_the_library_exports_its_header_and_nothing_else():
    header = (ROOT / "include" / "treadle" / "treadle.h").read_text()
    listed = subprocess.check_output(
        ["nm", "-D", "--defined-only", BUILD / "src" / "topology" / "libtreadle.so"], text=True
    )
    exported = set(re.findall(r" T (\w+)", listed))
    assert exported == set(re.findall(r"\b(treadle_\w+)\(", header))


def test_the_example_pool_binds_its_workers():
    cpus = sorted(os.sched_getaffinity(0), reverse=True)[:4]
    sct = ":".join(f"L{cpu}c{core}" for core, cpu in enumerate([*cpus, 9000]))
    pool = BUILD / "src" / "topology" / "worker-pool"
    lines = subprocess.check_output([pool, "ts", sct], text=True).splitlines()
    placed = [f"worker {n} ran on CPU {cpu}" for n, cpu in enumerate(cpus)]
    assert lines == [*placed, "17984 primes below 200000"]
