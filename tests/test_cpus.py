"""What the kernel did, with switch records and without: figures, causes and findings."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from background import Job, Watch
from support import (
    ONE_CPU,
    PYTHON,
    TREADLE,
    URGENT,
    compiled,
    eventually,
    finding,
    record,
    refusing,
    report,
    script,
    thread_named,
    treadle,
)

MS = 1_000_000
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture(params=[pytest.param("perf", marks=pytest.mark.perf), "proc"])
def source(request):
    """Settings for record(): as this machine allows, or as in a locked-down container."""
    if request.param == "proc":
        return {"wrapper": refusing("perf_event_open", "process_vm_readv")}
    return {}


def kinds(result):
    return {finding["kind"] for finding in result["findings"]}


def workers(result):
    return [thread for thread in result["threads"] if thread["name"].startswith("worker-")]


@pytest.mark.sanitize
def test_cpu_times_agree_with_the_threads_own_clocks(source):
    result = record("sh", "-c", f"{compiled('cpu_server')} 3 80; true", **source)

    assert result["cpu_source"] == ("proc" if source else "perf")
    assert len(workers(result)) == 3
    for name, own in map(str.split, result["stdout"].splitlines()):
        thread = thread_named(result, name)
        assert thread["cpu_ns"] == pytest.approx(int(own), abs=3 * MS)
        assert thread["cpus"] and set(thread["cpus"]) <= set(CPUS)


@pytest.mark.two_cpus
def test_moves_between_cpus_are_counted(source):
    program = script(f"""
        import os, time
        for turn in range(20):
            os.sched_setaffinity(0, [{CPUS}[turn % 2]])
        time.sleep(0.1)
    """)
    (thread,) = record(*ONE_CPU, *PYTHON, program, **source)["threads"]
    assert 19 <= thread["migrations"] <= 25


@pytest.mark.two_cpus
def test_a_bind_type_shows_in_a_pthread_server(source):
    result = record(compiled("cpu_server"), 2, 60, options=["--bind", "ns"], **source)
    order = treadle("topo", "--order", "ns").stdout.strip().split(",")

    assert [thread["affinity"] for thread in workers(result)] == order[:2]
    assert all(int(thread["affinity"]) in thread["cpus"] for thread in workers(result))
    assert "cpu-overlap" not in kinds(result)


@pytest.mark.two_cpus
@pytest.mark.skipif(not shutil.which("erl"), reason="erlang-base is not installed")
def test_erlang_schedulers_are_where_erl_says(source):
    job = """[spawn(fun L() -> L() end) || _ <- [1, 2, 3]], timer:sleep(200),
        io:format("~w", [tuple_to_list(erlang:system_info(scheduler_bindings))]), halt()."""
    result = record("erl", "+S", "2", "+sbt", "db", "-noshell", "-eval", job, **source)

    for number, cpu in enumerate(result["stdout"].strip("[]").split(","), 1):
        scheduler = thread_named(result, f"{number}_scheduler")
        assert scheduler["affinity"] == cpu and scheduler["cpu_ns"] > 5 * MS
    assert result["gils"] == []


def test_many_threads_and_processes_within_few_descriptors(source):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    server = compiled("cpu_server", "-DLINGER_MS=1500")
    job = f"for i in $(seq 30); do sleep 1.5 & done; {server} 300 0; wait"
    result = record("sh", "-c", job, preexec_fn=limit, **source)

    assert sum(thread["name"] == "sleep" for thread in result["threads"]) == 30
    assert len([thread for thread in result["threads"] if thread["name"] != "sleep"]) >= 300


@pytest.mark.perf
@pytest.mark.skipif(os.cpu_count() > 8, reason="this machine is too large to follow brief threads")
def test_a_thread_too_brief_for_a_reading_has_its_time():
    program = script("""
        import threading, time
        def work():
            while time.thread_time() < 0.002:
                pass
        time.sleep(0.3)
        for _ in range(20):
            thread = threading.Thread(target=work, name="worker-")
            thread.start()
            thread.join()
    """)
    times = sorted(thread["cpu_ns"] or 0 for thread in workers(record(*PYTHON, program)))
    assert len(times) == 20 and 2 * MS <= times[10] <= 3 * MS


HOLDER = """
    import ctypes, os, sys, threading, time

    def compute():
        time.sleep(0.1)
        while time.thread_time() < float(sys.argv[2]):
            pass

    def block(library):
        for _ in range(4):
            library(None).usleep(100_000)
        time.sleep(0.1)

    def tick():
        while holder.is_alive():
            time.sleep(0.001)

    jobs = {"compute": compute, "block": lambda: block(ctypes.PyDLL),
            "release": lambda: block(ctypes.CDLL)}
    holder = threading.Thread(target=jobs[sys.argv[1]], name="holder")
    holder.start()
    if "alone" in sys.argv:
        holder.join()
    tick()
    time.sleep(0.05)
"""


@contextlib.contextmanager
def rivals():
    loops = [
        subprocess.Popen([*map(str, ONE_CPU), "sh", "-c", "while :; do :; done"]) for _ in range(2)
    ]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def test_a_preempted_holder(source):
    with rivals():
        result = record(*ONE_CPU, *PYTHON, script(HOLDER), "compute", 0.15, **source)
    holder = thread_named(result, "holder")

    assert holder["held_preempted_ns"] > 100 * MS > 4 * holder["held_blocked_ns"]
    assert holder["held_off_cpu_ns"] <= holder["held_ns"] - 100 * MS
    assert holder["held_throttled_ns"] == 0
    confined = len(CPUS) > 1
    assert finding(result, "holder-descheduled")["cause"] == "neighbour"
    assert ("binding" in finding(result, "holder-descheduled")["advice"]) == confined
    assert not kinds(result) & {"long-hold", "cpu-throttled", "cpu-overlap"}


def test_a_preempted_holder_that_nobody_waits_for_is_no_finding(source):
    with rivals():
        result = record(*ONE_CPU, *PYTHON, script(HOLDER), "compute", 0.1, "alone", **source)

    assert thread_named(result, "holder")["held_preempted_ns"] > 60 * MS
    assert "holder-descheduled" not in kinds(result)


def test_a_blocking_call_under_the_gil(source):
    result = record(*PYTHON, script(HOLDER), "block", **source)
    holder = thread_named(result, "holder")

    assert 300 * MS < holder["held_blocked_ns"] <= holder["held_ns"]
    assert "blocking call" in finding(result, "long-hold")["text"]
    assert "usleep" in HOLDER.splitlines()[result["stalls"][0]["culprit"]["line"]]
    assert not kinds(result) & {"holder-descheduled", "cpu-throttled"}


def test_the_same_call_with_the_gil_released(source):
    result = record(*PYTHON, script(HOLDER), "release", **source)

    assert thread_named(result, "holder")["held_blocked_ns"] < 20 * MS
    assert "long-hold" not in kinds(result)


@pytest.fixture
def under_quota():
    """Gives the words that run a command in a child of a new cgroup with that share of a CPU."""
    own = dict(
        line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    v1 = next((names for names in own if "cpu" in names.split(",")), "")
    group = Path(f"/sys/fs/cgroup/{v1}{own[v1]}/treadle-test-{os.getpid()}")
    limit = group / ("cpu.cfs_quota_us" if v1 else "cpu.max")

    def words(share):
        limit.write_text(str(int(share * 100_000)))
        # The heaviest weight keeps other work on the machine from pre-empting it as well.
        (group / ("cpu.shares" if v1 else "cpu.weight")).write_text("262144" if v1 else "10000")
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "inner/cgroup.procs"]

    with contextlib.ExitStack() as cleanup:
        try:
            for folder in group, group / "inner":
                folder.mkdir()
                cleanup.callback(folder.rmdir)
            limit.stat()
        except OSError as error:
            pytest.skip(f"cannot make a cgroup with a CPU limit: {error}")
        yield words


@pytest.mark.sanitize
def test_a_holder_throttled_by_an_ancestor_s_quota(source, under_quota):
    """The quota runs out some 15 times, and by chance not always during a hold."""
    result = record(*under_quota(0.15), *PYTHON, script(HOLDER), "compute", 0.22, **source)
    holder = thread_named(result, "holder")

    assert holder["held_throttled_ns"] > max(200 * MS, 4 * holder["held_preempted_ns"])
    assert holder["held_blocked_ns"] < 50 * MS
    assert "quota of 0.15 CPUs" in finding(result, "cpu-throttled")["text"]
    assert not kinds(result) & {"long-hold", "holder-descheduled"}


def test_a_quota_that_is_not_used_up(source, under_quota):
    result = record(*under_quota(1.9), *PYTHON, script(HOLDER), "compute", 0.1, **source)

    assert thread_named(result, "holder")["held_throttled_ns"] == 0
    assert "cpu-throttled" not in kinds(result)


@pytest.mark.two_cpus
@pytest.mark.sanitize
def test_programs_that_each_bind_to_the_first_cpu(source):
    one = f"taskset -c {CPUS[0]} {compiled('cpu_server')} 1 200"
    result = record("sh", "-c", f"{one} & {one}; wait", **source)
    text = finding(result, "cpu-overlap")["text"]
    assert f"such as worker-0, are confined to CPU {CPUS[0]} " in text


@pytest.mark.two_cpus
def test_openmp_s_binding_is_named():
    one = f"{compiled('cpu_team', '-fopenmp')} 1 300 1"
    environment = {**os.environ, "OMP_PROC_BIND": "true"}
    result = record("sh", "-c", f"{one} & {one}; wait", env=environment)

    assert "OMP_PROC_BIND=true made OpenMP bind them" in finding(result, "cpu-overlap")["text"]


@pytest.mark.perf
@pytest.mark.two_cpus
def test_an_openmp_team_that_spins_is_found_and_its_remedy_works():
    team = [compiled("cpu_team", "-fopenmp"), 2, 500, 1, 0.01]
    spinning = record("env", "OMP_WAIT_POLICY=active", *team)
    assert "spinning in OpenMP" in finding(spinning, "busy-wait")["text"]
    assert "busy-wait" not in kinds(record("env", "OMP_WAIT_POLICY=passive", *team))


def test_too_large_a_pool_is_named_with_its_setting(source):
    wrapper = [*URGENT, *ONE_CPU, *source.get("wrapper", ())]
    starved = finding(
        record(compiled("cpu_team", "-fopenmp"), 8, 150, 1, wrapper=wrapper), "cpu-starved"
    )

    assert starved["cause"] in ("program", "both")
    assert "OMP_NUM_THREADS=1" in starved["advice"]


@pytest.mark.two_cpus
def test_sharing_a_cpu_is_no_overlap_when_no_other_would_help(source):
    server = [compiled("cpu_server"), 2, 150]
    wrapper = [*ONE_CPU, *source.get("wrapper", ())]
    assert "cpu-overlap" not in kinds(record(*server, wrapper=wrapper))

    one_gil = script("""
        import os, threading, time
        def poll():
            while time.thread_time() < 0.1:
                os.stat(os.devnull)
        for _ in range(3):
            threading.Thread(target=poll).start()
    """)
    assert "cpu-overlap" not in kinds(record(*ONE_CPU, *PYTHON, one_gil, **source))


@pytest.mark.sanitize
@pytest.mark.perf
def test_a_long_native_call_is_named():
    program = script(f"""
        import ctypes, threading, time
        library = ctypes.PyDLL("{compiled("cpu_library", "-shared", "-fPIC")}")
        def work():
            library.grind(150)
            library.grind_unnamed(300)
        holder = threading.Thread(target=work)
        holder.start()
        while holder.is_alive():
            time.sleep(0.001)
    """)
    subprocess.run(["strip", compiled("cpu_library", "-shared", "-fPIC")], check=True)
    texts = [each["text"] for each in record(*PYTHON, program)["findings"]]

    assert any("grind(150)" in text and "mostly grind in cpu_library" in text for text in texts)
    assert any("grind_unnamed(300)" in text and "inside cpu_library" in text for text in texts)


def test_a_python_without_the_probe_is_noted():
    nap = ["-c", "import time; time.sleep(0.3)"]
    notes = record("env", "-i", *PYTHON, *nap)["notes"]
    assert any("without treadle's LD_PRELOAD" in note for note in notes)
    assert record("env", *PYTHON, *nap)["notes"] == []

    for flags, name, cause in (
        ((), "python2.7", "3.7 and later"),
        (["-static"], "python3", "statically"),
    ):
        stand_in = shutil.copy(compiled("cpu_server", *flags), f"./{name}")
        assert any(cause in note for note in record("sh", "-c", f"{stand_in} 1 50")["notes"])


def test_a_running_process_counts_from_the_moment_of_attaching(source):
    program = script("""
        import threading
        def spin():
            while True:
                pass
        for _ in range(6):
            threading.Thread(target=spin).start()
    """)
    with subprocess.Popen([*PYTHON, program]) as server:
        try:
            tasks = Path(f"/proc/{server.pid}/task")
            while len(spent := cpu_times(tasks)) < 7 or max(spent.values()) < 60 * MS:
                time.sleep(0.05)
            wrapper = refusing("perf_event_open") if source else ()
            treadle("record", "-o", "t", "--duration", "400ms", "-p", server.pid, wrapper=wrapper)
            later = cpu_times(tasks)
        finally:
            server.kill()
    result = report("t")

    assert result["cpu_source"] == ("proc" if source else "perf") and len(result["threads"]) == 7
    assert sum(thread["cpu_ns"] for thread in result["threads"]) > 10 * MS
    for thread in result["threads"]:
        assert thread["cpu_ns"] <= later[thread["tid"]] - spent[thread["tid"]]


def cpu_times(tasks):
    return {
        int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks.iterdir()
    }


@pytest.mark.sanitize
def test_a_reused_id_is_a_new_thread(source):
    own_ids = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    reuse = "echo 499 >/proc/sys/kernel/ns_last_pid"
    if subprocess.run([*own_ids, "sh", "-c", reuse], capture_output=True).returncode:
        pytest.skip("cannot make a PID namespace to choose ids in")
    job = f"{reuse}; sleep 0.3; {reuse}; {compiled('cpu_server')} 1 30; true"
    result = record("sh", "-c", job, wrapper=[*own_ids, *source.get("wrapper", ())])

    reused = [thread["name"] for thread in result["threads"] if thread["tid"] == 500]
    assert sorted(reused) == ["cpu_server", "sleep"]


@pytest.mark.perf
def test_records_pause_in_a_storm_of_switches_and_the_times_still_agree():
    result = record(*ONE_CPU, compiled("cpu_server", "-DYIELD"), 2, 200, wrapper=URGENT)

    assert "paused" in result["cpu_source_reason"] and result["complete"]
    for name, own in map(str.split, result["stdout"].splitlines()):
        assert thread_named(result, name)["cpu_ns"] == pytest.approx(int(own), abs=3 * MS)


def test_a_brief_queue_earlier_does_not_excuse_a_threads_last_long_hold():
    program = script("""
        import ctypes, hashlib, os, threading, time
        def culprit():
            os.nice(19)
            threading.Thread(target=hashlib.sha512, args=(bytes(1 << 20),)).start()
            os.sched_yield()
            time.sleep(0.05)
            ctypes.PyDLL(None).usleep(100_000)
        thread = threading.Thread(target=culprit)
        thread.start()
        while thread.is_alive():
            time.sleep(0.001)
    """)
    refused = refusing("perf_event_open", "process_vm_readv")
    for _ in range(3):
        assert "long-hold" in kinds(record(*ONE_CPU, *PYTHON, program, wrapper=refused))


@pytest.mark.parametrize("whole_group", [False, True], ids=["the program", "treadle too"])
def test_a_stopped_program_is_not_blamed(source, whole_group):
    program = script("""
        import os, select, sys, threading
        def spin():
            while True:
                pass
        threading.Thread(target=spin, daemon=True).start()
        print(os.getpid(), flush=True)
        while not select.select([0], [], [], 0.001)[0]:
            pass
    """)
    command = [*source.get("wrapper", ()), TREADLE, "record", "-o", "t", "--", *PYTHON, program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as recorder:
        pid = int(recorder.stdout.readline())
        target = -recorder.pid if whole_group else pid
        time.sleep(0.05)
        os.kill(target, signal.SIGSTOP)
        eventually(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
        time.sleep(0.4)
        os.kill(target, signal.SIGCONT)
        time.sleep(0.05)
    result = report("t")

    assert not any("blocking call" in each["text"] for each in result["findings"])
    assert all(thread["time"]["world_ns"] > 200 * MS for thread in result["threads"])
    assert all((thread["held_blocked_ns"] or 0) < 200 * MS for thread in result["threads"])


@pytest.mark.perf
def test_on_a_large_machine_each_thread_has_its_own_records():
    Path("online").write_text("0-255\n")
    pretend = 'mount --bind online /sys/devices/system/cpu/online && exec "$@"'
    large = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", pretend, "sh"]
    if subprocess.run([*large, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace to pretend in")
    result = record("sh", "-c", f"sleep 0.1; {compiled('cpu_server')} 3 150; true", wrapper=large)

    assert result["cpu_source"] == "perf" and not result.get("cpu_source_reason")
    lines = treadle("export", "--format", "jsonl", "-o", "-", "out.treadle").stdout.splitlines()
    runs = [event for event in map(json.loads, lines) if event.get("kind") == "run"]
    assert {run["cpu"] for run in runs} <= set(CPUS)
    assert {run["tid"] for run in runs} >= {thread["tid"] for thread in workers(result)}
    for name, own in map(str.split, result["stdout"].splitlines()):
        assert thread_named(result, name)["cpu_ns"] == pytest.approx(int(own), abs=25 * MS)


def test_workers_under_one_quota_count_its_throttling_once(under_quota):
    enter = under_quota(0.3)
    job = f"for n in 1 2 3 4; do {compiled('cpu_server')} 1 60 & done; wait; echo finished; cat"
    with Watch("--", *enter, "sh", "-c", job) as watch:
        watch.expect("finished")
        counted = eventually(lambda: watch.total("treadle_throttled_seconds_total"))
        assert watch.finish() == 0
    stat = dict(map(str.split, (enter[-1].parent.parent / "cpu.stat").read_text().splitlines()))
    assert counted <= int(stat.get("throttled_time") or stat["throttled_usec"] + "000") / 1e9 + 0.01


def test_from_a_sidecar_throttling_is_null_with_a_note(under_quota):
    own_group = under_quota(1.9)[-1].parent
    mounted = next(folder for folder in own_group.parents if folder.is_mount())
    hide = f'mkdir seen && mount --bind {own_group} seen && umount -l {mounted} && exec "$@"'
    sidecar = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    with Job(*PYTHON, "-uc", "print('ready'); open(0).read()") as program:
        program.expect("ready")
        treadle(
            "record", "-o", "t", "--duration", "100ms", "-p", program.process.pid, wrapper=sidecar
        )
    result = report("t")

    assert result["throttled_ns"] is None and not result["complete"]
    assert any("cgroup is out of treadle's sight" in note for note in result["notes"])


def test_no_brief_thread_holds_and_waits_for_longer_than_it_lives():
    program = script("""
        import threading, time
        for _ in range(150):
            batch = [threading.Thread(target=time.sleep, args=(0.0005,)) for _ in range(8)]
            for step in threading.Thread.start, threading.Thread.join:
                list(map(step, batch))
    """)
    threads = record(*PYTHON, program)["threads"]
    assert len(threads) > 1200
    assert [t for t in threads if t["held_ns"] + t["wait_ns"] > t["duration_ns"]] == []
