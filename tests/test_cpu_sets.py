"""Names of CPUs, splits and the cache order, against hwloc's own tools."""

import json
import os
import random
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from bind_support import BOTH, CONFINED, SCT, A, B, needs_erl
from support import BUILD, ROOT, SHARED, compiled, treadle

pytestmark = pytest.mark.skipif(not shutil.which("hwloc-calc"), reason="hwloc is not installed")

# The kernel numbers the second threads of all cores after the first ones.
SERVER = "pack:2 group:2 [numa] l3:2 core:3 pu:2(indexes=2*24:1*2)"
SHAPES = [SERVER, "pack:3 [numa] l2:5 core:1 pu:1", "numa:2 pack:2 core:2 pu:4(indexes=8*4:1*8)"]


def tool(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=True)
    return done.stdout


def synthetic(shape):
    tool("lstopo", "-f", "-i", shape, "machine.xml")
    return Path("machine.xml")


def from_list(text):
    ranges = [[int(end) for end in each.split("-")] for each in text.split(",")]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def from_mask(text):
    return {cpu for cpu, bit in enumerate(reversed(bin(int(text, 16))[2:])) if bit == "1"}


def sets(machine, *options):
    lines = treadle("topo", "-i", machine, *options).stdout.split()
    return [from_list(line) for line in lines]


def named(machine, text):
    (cpus,) = sets(machine, "--format", "list", "--cpus", text)
    return cpus


def calculated(machine, text):
    """What hwloc-calc says, unless it gives up on a term, as inside a node beside GPU memory."""
    words = ["hwloc-calc", "-i", machine, "--taskset", *text.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    return None if "failed to use" in done.stderr else from_mask(done.stdout)


def count_of(machine, kind):
    return int(tool("hwloc-calc", "-i", machine, "-N", kind, "all").strip() or 0)


def check_against_hwloc(machine, seed, rounds):
    chance = random.Random(seed)
    counts = {kind: count_of(machine, kind) for kind in ("node", "package", "l3", "core", "pu")}
    kinds = [kind for kind in counts if counts[kind]]

    def term():
        kind = chance.choice(kinds)
        first, last = sorted(chance.choices(range(counts[kind]), k=2))
        ranges = [first, f"{first}-{last}", f"{first}-", f"{last}:2", "even"]
        return f"{kind}:{chance.choice(ranges)}" + chance.choice(["", "", ".pu:0"])

    for _ in range(rounds):
        text = " ".join(
            [term(), *(sign + term() for sign in chance.sample(["", "~", "x", "^"], 2))]
        )
        if expected := calculated(machine, text):
            assert named(machine, text) == expected, (machine, text)
    for count in {1, 2, 3, counts["core"], chance.randint(1, counts["pu"])}:
        expected = tool("hwloc-distrib", "-i", machine, "--taskset", count).split()
        ours = sets(machine, "--split", count)
        assert ours == [from_mask(mask) for mask in expected], (machine, count)
        assert sum(map(len, ours)) == len(set().union(*ours)) == counts["pu"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.sanitize
def test_names_and_splits_agree_with_hwloc_on_synthetic_machines(shape):
    check_against_hwloc(synthetic(shape), shape, rounds=12)


def saved_machines():
    if not (SHARED / "machines").exists():
        pytest.skip("the saved machines are not here")
    return sorted((SHARED / "machines").glob("*.xml"))


def test_names_and_splits_agree_with_hwloc_on_saved_machines():
    for machine in saved_machines():
        rounds = int(os.environ.get("TREADLE_HWLOC_ROUNDS", 2))
        check_against_hwloc(machine, machine.name, rounds)


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ("~core:0", "all ~core:0"),
        ("node:1,~core:6", "node:1 ~core:6"),
        ("core:0,2-3", "core:0 core:2-3"),
        ("Processor:1", "package:1"),
        ("no-smt", "core:all.pu:0"),
        ("l3:2 no-smt", "l3:2.core:all.pu:0"),
        ("0-1, l3:1", "0x3 l3:1"),
        ("0x0000ff00,0x0000000f", "0xff000000000f"),
        ("fast", "all"),
    ],
)
@pytest.mark.sanitize
def test_spellings_beyond_hwlocs(ours, theirs):
    machine = synthetic(SERVER)
    assert named(machine, ours) == calculated(machine, theirs)


def test_the_tree_shows_the_name_of_each_part():
    machine = synthetic("pack:2 [numa(indexes=1,0)] core:2(indexes=7,5,3,1) pu:2")
    rows = re.findall(r"(\S+) +(\w+:\d+)$", treadle("topo", "-i", machine).stdout, re.MULTILINE)
    assert len(rows) == 8
    assert all(from_list(cpus) == calculated(machine, name) for cpus, name in rows)


@pytest.mark.parametrize(
    "options, status, cause",
    [
        (["--cpus", "node:4"], 2, "no node:4, as the machine has 4"),
        (["--cpus", "l3:0.core:3"], 2, "the part before it has 3"),
        (["--cpus", "core:"], 2, "not a list of CPUs"),
        (["--cpus", "~"], 2, "not a list of CPUs"),
        (["--cpus", " "], 2, "not a list of CPUs"),
        (["--cpus", "os=eth9"], 2, "no device os=eth9"),
        (["--cpus", "slow", "--order", "db"], 1, "leaves none"),
        (["--cpus", "9000", "--order", "db"], 1, "leaves none"),
        (["--order", "9000"], 1, "leaves none"),
        (["--split", "49"], 1, "49 disjoint sets of 48 CPUs"),
        (["--split", "0"], 2, "number of sets"),
        (["--split", "2", "--order", "db"], 2, "takes no --order"),
        (["--each", "l2"], 1, "no L2"),
    ],
)
@pytest.mark.sanitize
def test_a_mistake_or_an_empty_answer_fails(options, status, cause):
    done = treadle("topo", "-i", synthetic(SERVER), *options, status=status)
    assert done.stdout == "" and cause in done.stderr


def with_kinds(*kinds):
    """A machine of eight cores, with kinds given as (mask, capacity, MHz), slowest first."""
    machine = synthetic("pack:1 l3:2(size=1048576) core:4 pu:1")
    elements = "".join(
        f'<cpukind cpuset="{mask:#010x}" forced_efficiency="{rank}">'
        f'<info name="LinuxCapacity" value="{capacity}"/>'
        f'<info name="FrequencyMaxMHz" value="{mhz}"/></cpukind>\n'
        for rank, (mask, capacity, mhz) in enumerate(kinds)
    )
    machine.write_text(machine.read_text().replace("</topology>", elements + "</topology>"))
    return machine


HYBRID = [(0x03, 718, 2800), (0x30, 731, 2800), (0x4C, 997, 3900), (0x80, 1024, 3900)]


def kinds_of(machine):
    shown = json.loads(treadle("topo", "-i", machine, "--format", "json").stdout)
    return [(kind["kind"], kind["cpus"]) for kind in shown["core_kinds"]]


@pytest.mark.sanitize
def test_cores_that_differ_by_a_few_percent_are_one_kind():
    machine = with_kinds(*HYBRID)
    assert kinds_of(machine) == [("fastest", "2-3,6-7"), ("slowest", "0-1,4-5")]
    assert named(machine, "fast") == {2, 3, 6, 7} and named(machine, "l3:1 xslow") == {4, 5}
    assert kinds_of(with_kinds((0xFC, 1000, 4800), (0x03, 1024, 5000))) == []


def test_the_kinds_of_saved_machines():
    machines = {machine.stem: machine for machine in saved_machines()}
    assert kinds_of(machines["arm-gb10-hybrid"]) == [
        ("fastest", "5-9,15-19"),
        ("slowest", "0-4,10-14"),
    ]
    assert named(machines["x86-hybrid-6p8e"], "fast no-smt") == set(range(0, 12, 2))


@pytest.mark.sanitize
def test_the_cpus_near_a_device():
    machine = synthetic("pack:2 [numa] core:2 pu:2")
    tree = ElementTree.parse(machine)
    first, second = tree.iterfind(".//object[@type='Package']")

    def plug(package, bus, kind, vendor):
        identity = f"{kind} [{vendor}:0001] [0000:0000] 00"
        attributes = {"type": "PCIDev", "pci_busid": f"0000:{bus}:00.0", "pci_type": identity}
        return ElementTree.SubElement(package, "object", attributes)

    plug(first, "01", "0300", "1a03")  # the console's adapter
    plug(first, "90", "0302", "10de")
    plug(second, "40", "0302", "10de")
    card = plug(second, "41", "0200", "8086")
    ElementTree.SubElement(card, "object", type="OSDev", name="eth0", osdev_type="2")
    tree.write(machine)

    for name in ("os=eth0", "pci=0000:90:00.0"):
        assert named(machine, name) == calculated(machine, name)
    assert [named(machine, f"gpu:{n}") for n in (0, 1)] == [{4, 5, 6, 7}, {0, 1, 2, 3}]
    assert "os=eth0" in treadle("topo", "-i", machine, "--cpus", "os=lo", status=2).stderr


@pytest.mark.sanitize
def test_cache_spread_goes_round_the_caches_before_it_shares_one():
    machine = synthetic(SERVER)
    order = [int(cpu) for cpu in treadle("topo", "-i", machine, "--order", "cs").stdout.split(",")]
    assert sorted(order) == list(range(48))
    for kind, count in (("package", 2), ("node", 4), ("l3", 8), ("core", 24)):
        parts = [calculated(machine, f"{kind}:{n}") for n in range(count)]
        for start in range(0, 48, count):
            assert all(len(part.intersection(order[start : start + count])) == 1 for part in parts)


@pytest.mark.sanitize
def test_each_gives_whole_parts_in_the_order_of_the_type():
    machine = synthetic(SERVER)
    caches = [calculated(machine, f"l3:{n}") for n in range(8)]
    assert sets(machine, "--each", "l3", "--order", "ns") == caches
    assert sets(machine, "--each", "l3", "--order", "cs")[:2] == [caches[0], caches[4]]
    assert sets(machine, "--each", "core", "--order", "core:2 core:0", "--cpus", "~24") == [
        {2, 26},
        {0},
    ]


def test_an_order_may_be_spelled_out():
    shown = treadle("topo", "--sct", "L0-7c0-7", "--order", "6,3-1 core:7", "--cpus", "~2")
    assert shown.stdout == "6,3,1,7\n"


@pytest.mark.sanitize
def test_a_split_of_a_string_is_that_of_the_machine_which_it_describes():
    machine = synthetic("pack:2 group:2 [numa] core:3 pu:2(indexes=2*12:1*2)")
    sct = treadle("topo", "-i", machine, "--format", "sct").stdout.strip()
    for options in (["--split", 3], ["--split", 8], ["--split", 2, "--cpus", "node:1-3 ~core:4"]):
        ours = treadle("topo", "--sct", sct, *options).stdout.split()
        assert [from_list(line) for line in ours] == sets(machine, *options)


@pytest.mark.parametrize(
    "form, text",
    [
        ("list", "0-1,4-5\n2-3,6-7\n"),
        ("taskset", "taskset -c 0-1,4-5\ntaskset -c 2-3,6-7\n"),
        ("systemd", "CPUAffinity=0-1,4-5\nCPUAffinity=2-3,6-7\n"),
        ("omp", "OMP_PLACES={0:2,4:2},{2:2,6:2}\n"),
    ],
)
def test_a_split_is_written_for_other_tools(form, text):
    sct = "L0-3t0c0-3:L4-7t1c0-3"
    assert treadle("topo", "--sct", sct, "--split", 2, "--format", form).stdout == text


def test_a_split_is_drawn_and_given_as_json():
    split = ["topo", "--sct", "L0-3t0c0-3:L4-7t1c0-3", "--split", 2, "--format"]
    assert json.loads(treadle(*split, "json").stdout)["sets"] == ["0-1,4-5", "2-3,6-7"]
    cells = ElementTree.fromstring(treadle(*split, "svg").stdout).findall("{*}g")
    marks = {int(cell[2].text.split()[1]): cell[1].text for cell in cells}
    assert "".join(marks[cpu] for cpu in range(8)) == "11221122"


@needs_erl
@pytest.mark.two_cpus
def test_erl_binds_by_the_flags_of_a_split():
    lines = treadle("topo", "--sct", SCT, "--split", 2, "--format", "erlang").stdout.splitlines()
    program = 'io:format("~w", [erlang:system_info(scheduler_bindings)]), halt().'
    bound = [tool("erl", *line.split(), "-noshell", "-eval", program) for line in lines]
    assert bound == [f"{{{A}}}", f"{{{B}}}"]


def test_the_topology_for_erl_keeps_only_the_cpus_named():
    chosen = ["topo", "--sct", "L0-3c0-3p0:L4-7c0-3p1", "--cpus", "5-6", "--format"]
    assert treadle(*chosen, "sct").stdout == "L5-6c1-2p1\n"
    assert treadle(*chosen, "erlang").stdout == (
        "[{processor,[{core,{logical,5}},{core,{logical,6}}]}]\n"
    )


@pytest.mark.two_cpus
def test_the_library_knows_caches_and_kinds_and_binds_to_sets():
    folder = BUILD / "src" / "topology"
    flags = [f"-I{ROOT / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltreadle"]
    shown = json.loads(tool(*CONFINED, compiled("bind_library", *flags), with_kinds(*HYBRID), A, B))
    assert [set(mask) for mask in shown.pop("masks")] == [{B}, BOTH, {A}, BOTH]
    assert shown == {
        "l3_of_5": [4, 5, 6, 7],
        "l3_bytes": 1048576,
        "has_l2": False,
        "kind_count": 2,
        "kinds": [1, 1, 0, 0, 1, 1, 0, 0],
        "cache_spread": [0, 4, 1, 5, 2, 6, 3, 7],
    }
