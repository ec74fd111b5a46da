"""`treadle run --bind`, checked against the kernel's own masks."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from bind_support import BOTH, CONFINED, SCT, A, B, puppet, running
from support import (
    PROGRAMS,
    PYTHON,
    TREADLE,
    compiled,
    eventually,
    record,
    refusing,
    script,
    thread_named,
    treadle,
)

pytestmark = pytest.mark.two_cpus
STATIC = ("-static",)


def run_python(source, *options, python=PYTHON):
    words = ["run", "--bind", "db", "--sct", SCT, *options, "--", *python, script(source)]
    return json.loads(treadle(*words, wrapper=CONFINED).stdout)


@pytest.mark.parametrize("how", ["start", "start-c11"])
def test_threads_are_bound_in_order_before_their_first_instruction(how):
    with puppet() as program:
        assert [program.start(how) for _ in range(3)] == [{B}, {A}, BOTH]
        assert program.masks() == [BOTH, {B}, {A}, BOTH]
    assert program.process.said == ""


def test_the_order_of_this_machine_is_the_one_that_topo_prints():
    order = treadle("topo", "--order", "ts").stdout.strip().split(",")[:8]
    done = treadle("run", "--bind", "TS", compiled("bind_puppet"), input="0 start\n" * len(order))
    assert [line.split()[1:] for line in done.stdout.splitlines()] == [[cpu] for cpu in order]


@pytest.mark.parametrize(
    "options, masks",
    [
        (["--wrap"], [BOTH, {B}, {A}, {B}]),
        (["--main"], [{B}, {A}, BOTH, BOTH]),
        (["--cpus", f" {A}, 9999-10000"], [BOTH, {A}, BOTH, BOTH]),
        (["--per", "Process"], [{B}] * 4),
        (["--bind", "unbound"], [BOTH] * 4),
    ],
)
@pytest.mark.parametrize("flags", [(), STATIC], ids=["dynamic", "static"])
def test_placement_options(options, masks, flags):
    with puppet(*options, flags=flags) as program:
        for _ in range(3):
            program.start()
        eventually(lambda: program.masks() == masks)


@pytest.mark.parametrize("flags", [(), STATIC], ids=["dynamic", "static"])
@pytest.mark.sanitize
def test_a_finished_thread_frees_its_cpu_and_helpers_inherit_none(flags):
    with puppet(flags=flags) as program:
        program.start()
        program.start(by=1)
        eventually(lambda: program.masks() == [BOTH, {B}, {A}])
        program.start(by=1)
        eventually(lambda: program.masks() == [BOTH, {B}, {A}, BOTH])
        (child,) = program.tell(2, "child")
        eventually(lambda: os.sched_getaffinity(child) == BOTH)
        program.end(1)
        eventually(lambda: len(os.listdir(f"/proc/{program.pid}/task")) == 3)
        program.start()
        eventually(lambda: program.masks() == [BOTH, {A}, BOTH, {B}])


@pytest.mark.parametrize("options", [[], ["--main"]])
def test_child_processes_get_the_original_mask(options):
    ways = "fork system popen posix_spawn posix_spawnp execv execlp execle".split()
    with puppet(*options) as program:
        mask = program.start()
        for thread in (0, 1):
            assert {way: set(program.tell(thread, "run", way)) for way in ways} == dict.fromkeys(
                ways, BOTH
            )
        assert program.masks() == [{B} if options else BOTH, mask]


@pytest.mark.parametrize(
    "front", [["env", "X=1"], ["sh", "-c", '"$0"; true'], ["env", "-i"]], ids=" ".join
)
@pytest.mark.parametrize("flags", [(), STATIC], ids=["dynamic", "static"])
@pytest.mark.sanitize
def test_a_program_behind_a_wrapper_is_bound(front, flags):
    with puppet(front=front, flags=flags) as program:
        program.start()
        program.start()
        eventually(lambda: program.masks() == [BOTH, {B}, {A}])


def test_forbidden_cpus_are_struck_out_of_the_order():
    with puppet(wrapper=["taskset", "-c", A]) as program:
        assert [program.start(), program.start()] == [{A}, {A}]
    assert program.process.said == ""
    with puppet(front=["taskset", "-c", A]) as program:
        assert [program.start(), program.start()] == [{A}, {A}]


def test_a_mask_that_the_program_chooses_stands():
    with puppet() as program:
        assert program.start(f"start-on {A}") == {A}
        program.start(f"start-then-move {A}")
        assert program.tell(2, "run", "fork") == [A]
        assert program.masks() == [BOTH, {A}, {A}]


@pytest.mark.parametrize("flags", [(), STATIC], ids=["dynamic", "static"])
def test_threads_are_chosen_by_name_even_late(flags):
    with puppet("--threads", "worker-*", flags=flags) as program:
        assert [program.start() for _ in range(3)] == [BOTH] * 3
        program.tell(1, "name", "collector")
        program.tell(0, "name-newest", "worker-3")
        eventually(lambda: program.masks() == [BOTH, BOTH, BOTH, {B}])
        program.tell(2, "name", "worker-2")
        eventually(lambda: program.masks() == [BOTH, BOTH, {A}, {B}])
        program.tell(3, "name", "retired")
        eventually(lambda: program.masks() == [BOTH, BOTH, {A}, BOTH])


def test_a_pattern_may_spell_out_a_name_that_the_kernel_cuts_short():
    with puppet("--threads", "a-very-long-thread-name-*") as program:
        program.start()
        program.tell(1, "name", "a-very-long-thread-name-1")
        assert program.masks() == [BOTH, {B}]


def test_python_threads_are_chosen_by_their_python_names(python):
    source = """
        import json, os, subprocess, sys, threading
        masks, barrier = {}, threading.Barrier(3)
        def work():
            masks[threading.current_thread().name] = sorted(os.sched_getaffinity(0))
            barrier.wait()
            shown = subprocess.check_output(["nproc"], env={"PATH": os.defpath})
            masks.setdefault("nproc", set()).add(int(shown))
        threads = [threading.Thread(target=work, name=n) for n in ("log", "web-1", "web-2")]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(json.dumps(masks, default=list))
    """
    masks = run_python(source, "--threads", "web-?", python=python)
    assert sorted([masks.pop("web-1"), masks.pop("web-2")]) == [[A], [B]]
    assert masks == {"log": [A, B], "nproc": [2]}


WORKERS = """
    import json, os, signal, threading
    def worker(threads):
        answer, report = os.pipe()
        pid = os.fork()
        if not pid:
            signal.alarm(60)
            for _ in range(threads):
                threading.Thread(target=signal.pause).start()
            tids = sorted(map(int, os.listdir("/proc/self/task")), key=lambda t: t != os.getpid())
            masks = [sorted(os.sched_getaffinity(tid)) for tid in tids]
            os.write(report, json.dumps(masks).encode())
            signal.pause()
        return pid, json.loads(os.read(answer, 999))
    def kill(pid):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    first, second, third = worker(1), worker(1), worker(1)
    kill(first[0])
    fourth = worker(2)
    for pid, _ in second, third, fourth:
        kill(pid)
    print(json.dumps([sorted(os.sched_getaffinity(0)), first[1], second[1], third[1], fourth[1]]))
"""


def test_processes_never_share_a_cpu_and_a_killed_one_frees_its_own():
    both = [A, B]
    expected = [both, [both, [B]], [both, [A]], [both, both], [both, [B], both]]
    assert run_python(WORKERS) == expected


def test_per_process_gives_each_worker_one_cpu_for_all_its_threads():
    both = [A, B]
    expected = [both, [[B], [B]], [[A], [A]], [both, both], [[B], [B], [B]]]
    assert run_python(WORKERS, "--per", "process") == expected


def test_many_threads_that_come_and_go_leave_every_cpu_free():
    source = """
        import json, os, threading
        def burst():
            for _ in range(100):
                thread = threading.Thread(target=int)
                thread.start(), thread.join()
        makers = [threading.Thread(target=burst) for _ in range(4)]
        for maker in makers: maker.start()
        for maker in makers: maker.join()
        while len(os.listdir("/proc/self/task")) > 1:
            os.sched_yield()
        stop = threading.Event()
        threads = [threading.Thread(target=stop.wait) for _ in range(3)]
        for thread in threads: thread.start()
        print(json.dumps([sorted(os.sched_getaffinity(t.native_id)) for t in threads]))
        stop.set()
    """
    assert run_python(source, "--wrap") == [[B], [A], [B]]


def test_local_memory_is_preferred_by_bound_threads_alone():
    default, preferred = [0], [1]
    with puppet(None) as program:
        if program.tell(0, "policy") != default:
            pytest.skip("this kernel or container has no memory policies")
    with puppet("--local-memory", "--cpus", B) as program:
        program.start()
        program.start(by=1)
        assert [program.tell(n, "policy") for n in range(3)] == [default, preferred, default]


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
def test_a_musl_program_is_bound(tmp_path):
    program = tmp_path / "puppet"
    subprocess.run(
        ["musl-gcc", "-D_GNU_SOURCE", PROGRAMS / "bind_puppet.c", "-o", program], check=True
    )
    with puppet(program=program) as musl:
        assert [musl.start(), musl.start("start-c11"), musl.start(by=1)] == [{B}, {A}, BOTH]
        assert set(musl.tell(1, "run", "fork")) == set(musl.tell(1, "run", "system")) == BOTH


@pytest.mark.parametrize(
    "options, wrapper, cause",
    [
        (["--sct", "L9000-9003c0-3"], [], "the +sct string leaves none"),
        (["--cpus", "9000"], [], "--cpus leaves none"),
        ([], ["sched_setaffinity"], "sched_setaffinity"),
        ([], ["shmget"], "shared memory"),
        (["--local-memory"], ["set_mempolicy"], "memory policy"),
    ],
)
@pytest.mark.sanitize
def test_bind_refuses_to_start_where_try_bind_starts_unbound(options, wrapper, cause):
    wrapper = refusing(*wrapper) if wrapper else []
    done = treadle("run", "+sbt", "db", *options, "echo", "ran", wrapper=wrapper, status=1)
    assert done.stdout == "" and cause in done.stderr
    done = treadle("run", "+stbt", "db", *options, "echo", "ran", wrapper=wrapper)
    assert done.stdout == "ran\n" and cause in done.stderr and "starts unbound" in done.stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (["+stbt", "fast"], "'fast' is not a bind type"),
        (["+stbt", "db", "+sct", "L0-3"], "bad +sct string"),
        (["+sbt", "u", "+sct", "L0-3"], "bad +sct string"),
        (["--bind", "db", "--cpus", "0-"], "not a list of CPUs"),
        (["--bind", "db", "--per", "core"], "'thread' or 'process'"),
        (["--bind", "db", "--per", "process", "--threads", "x"], "cannot choose"),
        (["--bind", "db", "--try-bind", "db"], "not both"),
        (["--wrap"], "Add --bind"),
    ],
)
def test_mistakes_stop_the_start(options, cause):
    done = treadle("run", *options, "--", "echo", "ran", status=2)
    assert done.stdout == "" and cause in done.stderr


@pytest.mark.sanitize
def test_it_says_so_when_nothing_got_bound():
    assert "--main" in treadle("run", "--bind", "db", "true").stderr
    with puppet("--threads", "nobody") as program:
        program.start()
    assert "no thread's name matched 'nobody'" in program.process.said


def test_it_says_so_when_the_kernel_refuses_later():
    with puppet(front=refusing("sched_setaffinity")) as program:
        assert program.start() == BOTH
    assert "refused to bind 1 of 1 threads" in program.process.said


def test_the_program_keeps_its_status_and_signals():
    treadle("run", "--bind", "db", "sh", "-c", "exit 7", status=7)
    treadle("run", "--bind", "db", "no-such-program", status=127)
    waiting = ["sh", "-c", "echo ready; read line"]
    with running(TREADLE, "run", "--bind", "db", "--main", *waiting) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(timeout=20) == -signal.SIGTERM


def test_with_nothing_to_bind_treadle_becomes_the_program():
    with running(TREADLE, "run", "--bind", "u", "sh", "-c", "echo $$") as process:
        assert int(process.stdout.readline()) == process.pid


def test_the_main_thread_of_a_static_program_behind_a_wrapper():
    with puppet("--main", front=["env"], flags=STATIC) as program:
        eventually(lambda: program.masks() == [{B}])
        program.start()
        program.start()
        eventually(lambda: program.masks() == [{B}, {A}, BOTH])


def test_a_static_program_keeps_a_mask_that_it_chooses():
    with puppet(flags=STATIC) as program:
        program.start(f"start-on {A}")
        program.start()
        eventually(lambda: program.masks() == [BOTH, {A}, {B}])


def test_a_recorded_program_is_bound():
    source = """
        import os, threading
        threading.Thread(target=lambda: print(*os.sched_getaffinity(0)), name="io").start()
    """
    options = ["+sct", SCT, "+sbt", "db", "--threads", "io"]
    result = record(*PYTHON, script(source), options=options, wrapper=CONFINED)
    assert result["stdout"] == f"{B}\n" and thread_named(result, "io")["takes"] > 0


def test_a_program_built_with_a_sanitizer_is_bound():
    with puppet(flags=("-fsanitize=address",)) as program:
        assert [program.start(), program.start(by=1)] == [{B}, {A}]


def test_a_dynamic_program_behind_a_static_wrapper_is_bound_from_its_start():
    wrapper = compiled("bind_wrapper", "-static")
    with puppet(front=[wrapper]) as program:
        assert [program.start() for _ in range(3)] == [{B}, {A}, BOTH]
