"""--within, --reserve, --each and memory policies, checked against the kernel's own records."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from bind_support import BOTH, CONFINED, SCT, A, B, needs_erl, puppet, running
from support import (
    PYTHON,
    TREADLE,
    compiled,
    eventually,
    record,
    refusing,
    script,
    treadle,
)

pytestmark = pytest.mark.two_cpus
linkages = pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
ONLY_A = ["taskset", "-c", A]
SHOW_MASK = [*PYTHON, "-c", "import os; print(*os.sched_getaffinity(0))"]
WAYS = "fork system popen posix_spawn execv".split()


@pytest.fixture(autouse=True)
def own_runtime_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))


@linkages
@pytest.mark.parametrize("kind", ["u", "db"])
@pytest.mark.sanitize
def test_within_confines_every_thread_and_child(kind, flags):
    with puppet("--bind", kind, "--within", A, flags=flags) as program:
        assert [program.start(), program.start(by=1)] == [{A}, {A}]
        assert [program.tell(1, "run", way) for way in WAYS] == [[A]] * len(WAYS)
        assert program.masks() == [{A}] * 3


def test_within_confines_the_program_and_not_the_recorder():
    source = "import os; print(os.sched_getaffinity(0), len(os.sched_getaffinity(os.getppid())))"
    result = record(*PYTHON, "-c", source, options=["--within", B], wrapper=CONFINED)
    assert result["stdout"] == f"{{{B}}} 2\n"


def test_within_takes_names():
    confined = treadle("run", "--sct", SCT, "--within", "~core:0", *SHOW_MASK, wrapper=CONFINED)
    assert confined.stdout == f"{A}\n" and confined.stderr == ""
    assert treadle("run", "--within", "node:0.pu:0", *SHOW_MASK).stdout.strip().isdigit()


@pytest.mark.parametrize(
    "options, status, cause",
    [
        (["--within", "9000"], 1, "no CPU"),
        (["--within", "9000", "--try-bind", "db"], 1, "no CPU"),
        (["--within", "nod"], 2, "--within: 'nod' is not a list"),
        (["--within", A, "--bind", "db", "--cpus", B], 1, "--cpus leaves none"),
        (["--within", A, "--bind", "db", "--reserve"], 1, "leave the other threads no CPU"),
        (["--cpus", A], 2, "--within"),
        (["--reserve"], 2, "Add --bind"),
        (["--bind", "db", "--each", "rack"], 2, "--each takes"),
        (["--membind", "0", "--interleave", "0"], 2, "only one"),
    ],
)
@pytest.mark.sanitize
def test_what_cannot_be_done_stops_the_start(options, status, cause):
    done = treadle("run", *options, "--", "echo", "ran", status=status)
    assert done.stdout == "" and cause in done.stderr


def test_within_is_never_dropped_in_silence():
    refused = refusing("sched_setaffinity")
    done = treadle("run", "--within", A, "echo", "ran", wrapper=refused, status=1)
    assert done.stdout == "" and "sched_setaffinity" in done.stderr
    assert "9000 are offline" in treadle("run", "--within", f"{A},9000", "true").stderr


@pytest.mark.sanitize
def test_reserve_keeps_threads_and_children_off_a_bound_cpu_until_it_is_free():
    with puppet("--reserve", "--threads", "hot") as program:
        program.start()
        program.start()
        (earlier,) = program.tell(0, "child")
        program.tell(1, "name", "hot")
        assert program.masks() == [{A}, {B}, {A}]
        assert program.start(by=1) == {A}
        for thread in (0, 1):
            assert [program.tell(thread, "run", way) for way in WAYS] == [[A]] * len(WAYS)
        eventually(lambda: os.sched_getaffinity(earlier) == {A})
        assert program.masks() == [{A}, {B}, {A}, {A}]

        program.end(1)
        eventually(lambda: program.masks() == [BOTH] * 3 and os.sched_getaffinity(earlier) == BOTH)
        program.tell(2, "name", "hot")
        assert program.masks() == [{A}, {B}, {A}]


@linkages
def test_reserve_leaves_the_last_cpu_to_the_other_threads(flags):
    with puppet("--reserve", flags=flags) as program:
        for by in (0, 1, 0):
            program.start(by=by)
        eventually(lambda: program.masks() == [{A}, {B}, {A}, {A}])


def test_the_helpers_of_a_thread_that_pins_itself_keep_off_its_cpu():
    source = f"""
        import os, threading
        def hot():
            os.sched_setaffinity(0, {{{B}}})
            helper = threading.Thread(target=lambda: print(*os.sched_getaffinity(0)))
            helper.start(), helper.join()
            print(*os.sched_getaffinity(0), *os.sched_getaffinity(os.getpid()))
        threading.Thread(target=hot, name="hot").start()
    """
    options = ["--bind", "db", "--cpus", B, "--threads", "hot", "--reserve"]
    done = treadle("run", *options, *PYTHON, script(source), wrapper=CONFINED)
    assert done.stdout == f"{A}\n{B} {A}\n"


def test_a_master_leaves_the_cpu_of_its_worker():
    with puppet("--reserve", "--per", "process") as program:
        assert program.tell(0, "run", "fork") == [B]
        (worker,) = program.tell(0, "child")
        eventually(lambda: (program.masks(), os.sched_getaffinity(worker)) == ([{A}], {B}))


@pytest.mark.sanitize
def test_pin_reserves_and_undoes_it():
    with puppet(None) as program:
        program.start()
        program.start()
        program.tell(1, "name", "hot")
        (child,) = program.tell(0, "child")
        for hot, rest in ((B, A), (A, B)):
            treadle("pin", hot, "--threads", "hot", "--reserve", "-p", program.pid)
            assert program.masks() == [{rest}, {hot}, {rest}]
            assert os.sched_getaffinity(child) == {rest}
        treadle("pin", "u", "-p", program.pid)
        assert program.masks() == [BOTH] * 3 and os.sched_getaffinity(child) == BOTH


@linkages
def test_each_gives_a_thread_a_whole_core(flags):
    # The second core is not on this machine. Were each given one CPU, these would be {B} and {A}.
    sct = f"L{B},{A}t0-1c0:L9000-9001t0-1c1"
    with puppet("--sct", sct, "--each", "core") as program:
        assert [program.start(), program.start()] == [BOTH, BOTH]
    with puppet("--sct", f"L{B},{A}p0-1", "--each", "package", flags=flags) as program:
        program.start()
        program.start()
        eventually(lambda: program.masks() == [BOTH, {B}, {A}])


def test_an_order_that_is_spelled_out():
    with puppet("--bind", f"{A},{B}") as program:
        assert [program.start() for _ in range(3)] == [{A}, {B}, BOTH]


@linkages
def test_the_patterns_of_threads_add_up(flags):
    with puppet("--threads", "io-*", "--threads", "gc", flags=flags) as program:
        for number, name in enumerate(["log", "io-1", "gc"], 1):
            program.start()
            program.tell(number, "name", name)
        eventually(lambda: program.masks() == [BOTH, BOTH, {B}, {A}])


def test_cpus_outside_the_inherited_mask_can_be_asked_for():
    assert treadle("run", "--within", B, *SHOW_MASK, wrapper=ONLY_A).stdout == f"{B}\n"
    assert treadle("topo", "--order", "db", "--cpus", B, wrapper=ONLY_A).stdout == f"{B}\n"
    with puppet("--cpus", B, wrapper=ONLY_A) as program:
        assert [program.start(), program.start(by=1)] == [{B}, {A}]
        treadle("pin", "u", "-p", program.pid)
        assert program.masks() == [{A}] * 3
    with puppet("--cpus", f"{A},{B}", wrapper=ONLY_A) as program:
        assert [program.start(), program.start()] == [{A}, {A}]


def test_isolated_cpus_are_shown_and_can_be_asked_for():
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    Path("isolated").write_text(f"{B}\n")
    mount = 'mount --bind isolated /sys/devices/system/cpu/isolated && exec "$@"'
    isolating = [*ONLY_A, *private, "sh", "-c", mount, "-"]

    assert f"Isolated CPUs: {B}." in treadle("topo", wrapper=isolating).stdout
    assert "Isolated CPUs" in treadle("doctor", wrapper=isolating, status=None).stdout
    assert treadle("run", "--within", "isolated", *SHOW_MASK, wrapper=isolating).stdout == f"{B}\n"
    with puppet(wrapper=isolating) as program:
        assert program.start() == {A}
    with puppet("--cpus", f"{A},{B}", wrapper=isolating) as program:
        assert [program.start(), program.start(), program.start()] == [{B}, {A}, {A}]


ERL = [
    *("erl", "+S", "3:3", "+sbwt", "none", "-noshell", "-eval"),
    'io:format("~s~n", [os:getpid()]), io:get_line(""), halt().',
]


def masks_of_erl(*command, then=None):
    """The masks of erl's threads by name, but for those that may use both CPUs."""
    with running(*CONFINED, *command) as erl:
        pid = erl.stdout.readline().strip()
        if then:
            treadle(*then, "-p", pid)
        tasks = Path(f"/proc/{pid}/task").iterdir()
        masks = [
            ((task / "comm").read_text(), os.sched_getaffinity(int(task.name))) for task in tasks
        ]
    return sorted((name, *mask) for name, mask in masks if mask != BOTH), len(masks), erl.said


@needs_erl
def test_by_default_the_schedulers_of_erl_are_bound_as_erl_binds_them():
    by_erl = masks_of_erl(*ERL, "+sct", SCT, "+sbt", "db")
    assert len(by_erl[0]) == 2
    assert masks_of_erl(TREADLE, "run", "--bind", "db", "--sct", SCT, "--", *ERL) == by_erl
    assert masks_of_erl(*ERL, then=["pin", "db", "--sct", SCT]) == by_erl


@needs_erl
def test_within_confines_every_thread_of_erl():
    masks, count, _ = masks_of_erl(TREADLE, "run", "--within", B, "--", *ERL)
    assert [cpu for _, cpu in masks] == [B] * count


def crowd(*names):
    """Threads with these names, in order. Those whose names start with "work" are busy."""
    return [compiled("bind_crowd"), *names]


def test_idle_threads_that_hold_the_cpus_are_named_with_the_right_pattern():
    program = crowd("logger", "timer", "work-1", "work-2")
    said = treadle("run", "--bind", "db", *program, "0.6", wrapper=CONFINED).stderr
    # On a crowded machine a thread's own start can pass for work, so one name is enough.
    assert "idle threads hold CPUs" in said and ("'logger'" in said or "'timer'" in said)
    assert said.endswith("with: --threads 'work-*'\n")
    with running(*CONFINED, *program, "0") as process:
        process.stdout.readline()
        assert "--threads 'work-*'" in treadle("pin", "db", "-p", process.pid).stderr


@pytest.mark.parametrize(
    "options, names",
    [
        (["--threads", "work-*"], ["logger", "timer", "work-1", "work-2"]),
        ([], ["work-1", "work-2", "work-3", "logger"]),
        ([], ["logger", "timer", "sweeper"]),
    ],
)
def test_no_warning_when_no_busy_thread_is_kept_out_by_an_idle_one(options, names):
    done = treadle("run", "--bind", "db", *options, *crowd(*names), "0.4", wrapper=CONFINED)
    assert done.stderr == ""


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="this kernel has no nodes")
@pytest.mark.parametrize(
    "options, policy",
    [
        (["--membind", f"near:{A}"], "bind:"),
        (["--interleave", "all", "--bind", "db"], "interleave:"),
    ],
)
@pytest.mark.sanitize
def test_memory_is_placed_and_shown_by_node(options, policy):
    with puppet(None) as plain:
        if plain.tell(0, "policy") != [0]:
            pytest.skip("this kernel or container has no memory policies")
    source = "import os, sys; data = b'x' * 2**25; print(os.getpid(), flush=True); sys.stdin.read()"
    with running(
        TREADLE, "run", *options, "sh", "-c", '"$@"; :', "-", *PYTHON, "-c", source
    ) as run:
        pid = int(run.stdout.readline())
        assert f" {policy}" in Path(f"/proc/{pid}/numa_maps").read_text()
        shown = treadle("bindings", "--json", "--duration", "100ms", "-p", pid).stdout
        resident = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Rss:")[1].split()[0])
    memory = json.loads(shown)["memory"]
    assert [each.startswith(policy) for each in memory["policies"]] == [True]
    assert sum(node["bytes"] for node in memory["nodes"]) == pytest.approx(
        resident * 1024, rel=0.02
    )

    assert "Choose from nodes" in treadle("run", options[0], "999", "true", status=1).stderr
    refused = treadle("run", *options, "true", wrapper=refusing("set_mempolicy"), status=1)
    assert "memory policy" in refused.stderr
