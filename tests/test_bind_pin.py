"""`treadle pin` and `treadle bindings`, on running processes and on erl itself."""

import json
import os
import subprocess

import pytest
from bind_support import BOTH, CONFINED, SCT, A, B, needs_erl, puppet, running
from support import PYTHON, TREADLE, compiled, eventually, refusing, treadle

pytestmark = pytest.mark.two_cpus


@pytest.fixture(autouse=True)
def own_runtime_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))


@pytest.fixture
def program():
    """A process with three threads beside its main one, which treadle did not start."""
    with puppet(None) as started:
        for _ in range(3):
            started.start()
        yield started


def pin(process, kind, *options, **settings):
    return treadle("pin", kind, "--sct", SCT, *options, "-p", process.pid, **settings)


def bindings(process):
    return json.loads(treadle("bindings", "--json", "--duration=100ms", "-p", process.pid).stdout)


@pytest.mark.parametrize(
    "options, masks",
    [
        ([], [BOTH, {B}, {A}, BOTH]),
        (["--wrap"], [BOTH, {B}, {A}, {B}]),
        (["--main"], [{B}, {A}, BOTH, BOTH]),
        (["--cpus", A], [BOTH, {A}, BOTH, BOTH]),
        (["--threads", "io-*"], [BOTH, BOTH, {B}, BOTH]),
        (["--per", "process"], [{B}] * 4),
    ],
)
@pytest.mark.sanitize
def test_pin_binds_and_pin_u_undoes_it(program, options, masks):
    program.tell(2, "name", "io-1")
    for _ in range(2):
        pin(program, "db", *options)
        assert program.masks() == masks
    pin(program, "u")
    assert program.masks() == [BOTH] * 4


def test_a_second_pin_replaces_the_first(program):
    pin(program, "db", "--main", "--wrap")
    pin(program, "db", "--cpus", A)
    assert program.masks() == [BOTH, {A}, BOTH, BOTH]


def test_pin_goes_by_the_mask_of_the_process_and_not_by_its_own(program):
    pin(program, "db", wrapper=["taskset", "-c", A])
    assert program.masks() == [BOTH, {B}, {A}, BOTH]
    with puppet(None, wrapper=["taskset", "-c", A]) as confined:
        confined.start()
        for kind in ("db", "u"):
            pin(confined, kind, "--main")
            assert confined.masks() == [{A}, {A}]


def test_a_program_that_bound_its_own_main_thread_is_not_crowded_onto_that_cpu(program):
    os.sched_setaffinity(program.pid, {A})
    pin(program, "db")
    assert program.masks() == [BOTH, {B}, {A}, BOTH]


def test_pin_u_undoes_a_run():
    with puppet("--main") as started:
        started.start()
        pin(started, "unbound")
        assert started.masks() == [BOTH, BOTH]


@pytest.mark.sanitize
def test_per_process_binds_the_children_of_a_master(program):
    children = [program.tell(0, "child")[0] for _ in range(3)]
    assert "bound 2 of 3 processes" in pin(program, "db", "--per", "process").stderr
    assert [os.sched_getaffinity(pid) for pid in children] == [{B}, {A}, BOTH]
    assert program.masks() == [BOTH] * 4
    pin(program, "u")
    assert [os.sched_getaffinity(pid) for pid in children] == [BOTH] * 3


@pytest.mark.sanitize
def test_follow_keeps_up_and_ends_with_the_process():
    with puppet(None) as started:
        started.start()
        words = [TREADLE, "pin", "db", "--sct", SCT, "--follow", "-p", str(started.pid)]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as following:
            try:
                assert "bound 1 of 2" in following.stderr.readline()
                started.start(by=1)
                started.start(by=1)
                eventually(lambda: started.masks() == [BOTH, {B}, {A}, BOTH])
                (child,) = started.tell(1, "child")
                eventually(lambda: os.sched_getaffinity(child) == BOTH)
            finally:
                started.process.stdin.close()
                started.process.stdin = None
            assert following.wait(timeout=20) == 0


@pytest.mark.sanitize
def test_a_refusal_leaves_no_thread_bound(program):
    wrapper = [compiled("bind_refuse_thread", "-lseccomp"), program.tids[2]]
    done = pin(program, "db", wrapper=wrapper, status=1)
    assert f"thread {program.tids[2]}" in done.stderr and "not permitted" in done.stderr
    assert program.masks() == [BOTH] * 4
    assert (
        "CAP_SYS_NICE" in pin(program, "u", wrapper=refusing("sched_setaffinity"), status=1).stderr
    )


@pytest.mark.parametrize("command", [["pin", "db"], ["pin", "u"], ["bindings"]])
def test_what_is_no_live_process_is_named(program, command):
    assert f"-p {program.pid}" in treadle(*command, "-p", program.tids[1], status=1).stderr
    with subprocess.Popen(["true"]) as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in treadle(*command, "-p", zombie.pid, status=1).stderr
    assert "not a process id" in treadle(*command, "-p", "beam", status=2).stderr
    assert "-p" in treadle(*command, status=2).stderr


def test_pin_says_so_when_nothing_got_bound(program):
    assert "no thread's name matches" in pin(program, "db", "--threads", "nobody").stderr
    assert "leaves none" in pin(program, "db", "--cpus", "9000", status=1).stderr


@pytest.mark.sanitize
def test_bindings_shows_each_thread(program):
    program.tell(1, "name", "a) \x1b[31m\u00e9")
    pin(program, "db")
    threads = bindings(program)["threads"]
    assert [each["tid"] for each in threads] == program.tids
    assert [set(each["cpus"]) for each in threads] == program.masks()
    assert [each["place"] and each["place"]["cpu"] for each in threads] == [None, B, A, None]
    assert threads[1]["name"] == "a) \x1b[31m\u00e9"

    table = treadle("bindings", "--duration", "100ms", "-p", program.pid).stdout
    assert "2 of 4 threads bound" in table and "\x1b" not in table
    erlang = treadle("bindings", "--format", "erlang", "-p", program.pid).stdout
    assert erlang == f"{{{B},{A},unbound}}\n"


def test_bindings_measures_load():
    spin = "import select\nprint(flush=True)\nwhile not select.select([0], [], [], 0)[0]: pass"
    with running("taskset", "-c", A, *PYTHON, "-c", spin) as process:
        process.stdout.readline()
        shown = json.loads(treadle("bindings", "--json", "-p", process.pid).stdout)
    (thread,) = shown["threads"]
    (cpu,) = (each for each in shown["cpus"] if each["cpu"] == A)
    # However noisy the machine, the thread is either running or waiting to.
    assert thread["load"] > 0 and 0.3 < thread["load"] + thread["queued"] <= 1.001
    assert cpu["idle"] < 0.2 and cpu["bound_threads"] == 1


@pytest.mark.sanitize
def test_bindings_warns_of_other_processes_on_the_same_cpus(program):
    pin(program, "db", "--cpus", A)
    with puppet("--cpus", A) as other, puppet("--cpus", B) as neighbour:
        other.start()
        neighbour.start()
        overlaps = {each["pid"]: each["cpus"] for each in bindings(program)["overlaps"]}
        assert overlaps[other.pid] == [A] and neighbour.pid not in overlaps
        assert "bound to the same CPUs" in pin(program, "db", "--cpus", A).stderr


ERL = [
    *("erl", "+S", "3:3", "+sbwt", "none", "-noshell", "-eval"),
    'io:format("~s ~w~n", [os:getpid(), erlang:system_info(scheduler_bindings)]),'
    'io:get_line(""), halt().',
]


def erl_and_our_bindings(*command):
    with running(*command) as erl:
        pid, its_own = erl.stdout.readline().split()
        return its_own, treadle("bindings", "--format", "erlang", "-p", pid).stdout.strip()


@needs_erl
@pytest.mark.parametrize("cpus", [f"{A},{B}", A], ids=["two-cpus", "one-cpu"])
@pytest.mark.parametrize("kind", ["db", "u"])
def test_bindings_agrees_with_erl(cpus, kind):
    its_own, ours = erl_and_our_bindings("taskset", "-c", cpus, *ERL, "+sct", SCT, "+sbt", kind)
    assert ours == its_own


@needs_erl
@pytest.mark.parametrize("topology", [[], ["+sct", SCT]], ids=["detected", "custom"])
def test_treadle_binds_the_schedulers_of_erl_as_erl_does(topology):
    by_erl, _ = erl_and_our_bindings(*CONFINED, *ERL, *topology, "+sbt", "db")
    with running(*CONFINED, *ERL) as erl:
        pid = erl.stdout.readline().split()[0]
        names = subprocess.check_output(["sh", "-c", f"cat /proc/{pid}/task/*/comm"], text=True)
    pattern = "erts_sched_*" if "erts_sched_" in names else "*_scheduler"
    run = [TREADLE, "run", "+sbt", "db", *topology, "--threads", pattern, "--"]
    assert erl_and_our_bindings(*CONFINED, *run, *ERL)[1] == by_erl
