"""The rules about CPUs, on scripted events: each just fires, and just misses."""

import re

import pytest
from scripted import kinds, scripted_report, scripted_trace
from support import finding, report, thread_named, treadle

MS = 10**6
INTERVAL = "0 - interval gil 5000"


def busy(name, ran, queued, cpus="0-1", start=0, end=2000):
    """The counters of a thread that runs and queues for those shares of the time."""
    lines = [f"{start} {name} thread_start", f"{start} {name} affinity - {cpus}"]
    for time in range(start + 50, end + 1, 50):
        lines += [
            f"{time} {name} cpu_time - {50 * ran:.4f}",
            f"{time} {name} runqueue_time - {50 * queued:.4f}",
        ]
    return "\n".join(lines)


def load(*shares, start=0, end=2000):
    """How busy each CPU of the machine is, with this program and any other."""
    return [f"cpus {len(shares)}"] + [
        f"{time}.001 - cpu_load - {cpu * 10000 + round(share * 1000)}"
        for time in range(start + 250, end + 1, 250)
        for cpu, share in enumerate(shares)
    ]


def pool(count, name="worker-{}", **when):
    """Threads that always want to run, on two CPUs."""
    return [busy(name.format(n), 2 / count, 1 - 2 / count, **when) for n in range(count)]


def only(result, kind):
    assert kinds(result) == [kind]
    return result["findings"][0]


def test_too_many_threads_starve_each_other():
    starved = only(scripted_report(pool(16), load(1, 1)), "cpu-starved")
    assert starved["cause"] == "program"
    assert "16.0 threads wanted to run on CPUs 0-1" in starved["text"]
    assert "16 named worker-*, in python3" in starved["text"]
    assert "at most 2 threads" in starved["advice"]


def test_starving_takes_nearly_two_threads_a_cpu_and_half_a_second():
    assert kinds(scripted_report(pool(4), load(1, 1))) == ["cpu-starved"]
    assert kinds(scripted_report(pool(3), load(1, 1))) == []
    assert kinds(scripted_report(pool(16, end=500), load(1, 1, end=500))) == ["cpu-starved"]
    assert kinds(scripted_report(pool(16, end=250), load(1, 1, end=500))) == []


def test_a_quiet_start_does_not_hide_starving():
    when = {"start": 6000, "end": 7000}
    quiet = busy("main", 0.01, 0, end=7000), load(0, 0, end=6000)
    result = scripted_report(*quiet, pool(8, **when), load(1, 1, **when))
    assert only(result, "cpu-starved")["text"].startswith("For 1.00 s")


def test_too_many_worker_processes():
    workers = [f"process p{n} name=gunicorn\n{each}" for n, each in enumerate(pool(8))]
    starved = only(scripted_report(workers, load(1, 1)), "cpu-starved")
    assert "8 busy processes, such as gunicorn" in starved["text"]
    assert "at most 2 busy worker processes" in starved["advice"]


@pytest.mark.parametrize(
    "settings, advice",
    [
        ("OpenBLAS=loaded", "Set OPENBLAS_NUM_THREADS=1 in"),
        ("OpenMP=loaded OMP_NUM_THREADS=4", "Set OMP_NUM_THREADS=1 in"),
        ("OpenBLAS=loaded OpenMP=loaded", "Set OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 in"),
        ("OpenBLAS=loaded OPENBLAS_NUM_THREADS=1", "at most 1 thread busy at once in each process"),
    ],
)
def test_a_librarys_pool_is_named_with_its_setting(settings, advice):
    threads = pool(8)
    processes = [
        f"process p{n} settings='{settings}'\n" + "\n".join(threads[n::2]) for n in range(2)
    ]
    assert advice in only(scripted_report(processes, load(1, 1)), "cpu-starved")["advice"]


def test_a_loaded_library_is_not_blamed_for_pythons_own_threads():
    takes = [f"{n}..{n}.1 worker-{n} holds gil" for n in range(8)]
    result = scripted_report("process p settings=OpenBLAS=loaded", pool(8), takes, load(1, 1))
    assert "OPENBLAS" not in only(result, "cpu-starved")["advice"]


def test_erlangs_schedulers():
    beam = "process beam.smp settings=BEAM=loaded"
    result = scripted_report(beam, pool(8, "{}_scheduler"), load(1, 1))
    assert "+S 2:2" in only(result, "cpu-starved")["advice"]


def test_a_healthy_program_on_a_busy_machine_is_not_blamed():
    starved = only(
        scripted_report(busy("a", 0.4, 0.6), busy("b", 0.4, 0.6), load(1, 1)), "cpu-starved"
    )
    assert starved["cause"] == "neighbour"
    assert "Other programs took 60% of those CPUs" in starved["text"]
    assert "thread" not in starved["advice"]


def test_too_many_threads_on_a_busy_machine_are_two_causes():
    threads = [busy(f"worker-{n}", 0.04, 0.96) for n in range(16)]
    starved = only(scripted_report(threads, load(1, 1)), "cpu-starved")
    assert starved["cause"] == "both" and "took 68%" in starved["text"]
    assert "Move the other work" in starved["advice"] and "at most 2 threads" in starved["advice"]


def test_a_neighbour_takes_a_second_and_a_third_of_a_threads_time():
    assert kinds(scripted_report(busy("a", 0.5, 0.5, end=750), load(1, 1))) == []
    assert kinds(scripted_report(busy("a", 0.7, 0.3), load(1, 1))) == []
    light = [busy(f"worker-{n}", 0.02, 0.1) for n in range(8)]
    assert kinds(scripted_report(light, load(1, 1))) == []


def test_a_bound_scheduler_of_erlang_is_told_to_unbind():
    names = "process beam.smp", "thread a name= os_name=1_scheduler"
    result = scripted_report(*names, busy("a", 0.4, 0.6, "0"), busy("b", 0.1, 0), load(1, 0.1))
    assert "+sbt u" in only(result, "cpu-starved")["advice"]


def test_no_neighbour_is_made_up_for_idle_cpus_or_an_unknown_load():
    assert kinds(scripted_report(busy("a", 0.3, 0.7), load(0.32, 0.02))) == []
    assert kinds(scripted_report(busy("a", 0.3, 0.7), "cpus 2")) == []


def test_threads_that_take_turns_at_one_gil_need_no_more_cpus():
    threads = [busy(f"t{n}", 0.25, 0.5, cpus="0") for n in range(4)]
    holds = [f"{12.5 * n}..{12.5 * n + 12.5} t{n % 4} holds gil" for n in range(160)]
    assert kinds(scripted_report(threads, holds, load(1, 0))) == []


def throttled(ms, thread="a"):
    return f"1000 {thread} throttled - {ms}\n1000 - throttled - {ms}"


def test_throttling_takes_50_ms_that_were_felt():
    assert kinds(scripted_report(busy("a", 0.5, 0.1), throttled(50))) == ["cpu-throttled"]
    assert kinds(scripted_report(busy("a", 0.5, 0.1), throttled(49))) == []
    assert kinds(scripted_report(busy("a", 0.01, 0.01), throttled(900))) == []


def test_a_quota_is_one_cause():
    result = scripted_report(pool(16), load(1, 1), throttled(900, "worker-0"))
    assert kinds(result) == ["cpu-throttled"]


def test_throttling_counts_once_for_each_cgroup():
    workers = [f"process p{n}\n1000 t{n} throttled - 100" for n in range(4)]
    assert scripted_report(workers, "1000 - throttled - 100")["throttled_ns"] == 100 * MS
    assert scripted_report(workers, ["1000 - throttled - 100"] * 2)["throttled_ns"] == 200 * MS


def preempted_hold(ms, waiter=True, start=100):
    """`holder` loses its CPU for that long in a hold that is 4 ms longer."""
    end = start + ms + 4
    wait = f"{start}..{end} waiter waits gil app.py:9\n{end}..{end} waiter holds gil"
    return f"""
        {INTERVAL}
        {start} holder run - 0
        {start}..{end} holder holds gil app.py:3 asked
        {start + 2} holder preempt
        {start + 2 + ms} holder run - 0
        {end} holder sleep
        {wait if waiter else ""}
    """


def test_a_descheduled_holder_takes_50_ms_and_a_waiter_and_is_no_long_hold():
    assert kinds(scripted_report(preempted_hold(50))) == ["holder-descheduled"]
    assert kinds(scripted_report(preempted_hold(49))) == []
    assert kinds(scripted_report(preempted_hold(500, waiter=False))) == []


def test_a_descheduled_holder_is_told_who_took_the_cpu():
    hold = preempted_hold(400)
    alone = only(scripted_report(hold, busy("holder", 0.4, 0.6), load(1, 1)), "holder-descheduled")
    assert alone["cause"] == "neighbour" and "Move the other work away" in alone["advice"]

    crowd = busy("holder", 0.25, 0.75), pool(8)[1:], load(1, 1)
    among_own = only(scripted_report(hold, *crowd), "holder-descheduled")
    assert among_own["cause"] == "program" and "7 named worker-*" in among_own["text"]

    assert only(scripted_report(hold), "holder-descheduled")["cause"] is None


def test_a_holder_that_is_seldom_wanted_leaves_the_cause_to_cpu_starved():
    crowd = busy("holder", 0.25, 0.75), pool(8)[1:], load(1, 1)
    assert kinds(scripted_report(preempted_hold(60), *crowd)) == ["cpu-starved"]


def test_an_unseen_cgroup_gives_null_and_no_certainty():
    unseen = "fact throttling_unseen true"
    result = scripted_report(unseen, preempted_hold(400), busy("holder", 0.3, 0.7), load(0.3, 0))
    assert result["throttled_ns"] is thread_named(result, "holder")["held_throttled_ns"] is None
    assert "cpu.stat" in only(result, "holder-descheduled")["advice"]


@pytest.mark.parametrize(
    "ran, queued, kind", [(1, 0, "long-hold"), (0.02, 0.98, "holder-descheduled")]
)
def test_counters_alone_tell_a_long_hold_from_a_preempted_one(ran, queued, kind):
    hold = (
        "100..400 holder holds gil app.py:3\n100..400 waiter waits gil\n400..400 waiter holds gil"
    )
    assert kinds(scripted_report(INTERVAL, hold, busy("holder", ran, queued, end=450))) == [kind]


ASLEEP_WITH_THE_GIL = """
    resource stop stop type=signal flags=resource_sampled
    0 holder run - 0
    0..1005 holder holds gil app.py:3 asked
    0..1005 waiter waits gil app.py:9
    2 holder sleep
    1002 holder run - 0
    1005..1006 waiter holds gil
    end 1100
"""


def test_a_stopped_process_is_not_blamed():
    assert (
        "blocking call" in only(scripted_report(INTERVAL, ASLEEP_WITH_THE_GIL), "long-hold")["text"]
    )
    result = scripted_report(INTERVAL, ASLEEP_WITH_THE_GIL, "20..1015 holder waits stop")
    assert kinds(result) == []
    assert thread_named(result, "holder")["held_blocked_ns"] == 0
    assert "stopped" in result["stalls"][0]["text"]


def two_on_one_cpu():
    return busy("a", 0.5, 0.5, cpus="0"), busy("b", 0.5, 0.5, cpus="0")


def test_an_overlap_needs_a_spare_cpu_and_work_to_move():
    assert kinds(scripted_report(two_on_one_cpu(), load(1, 0))) == ["cpu-overlap"]
    assert kinds(scripted_report(two_on_one_cpu(), load(1))) == ["cpu-starved"]
    assert kinds(scripted_report(two_on_one_cpu(), busy("c", 1, 0, cpus="1"), load(1, 1))) == [
        "cpu-starved"
    ]
    for share, expected in (0.15, ["cpu-overlap"]), (0.05, []):
        helper = busy("hot", 1 - share, share, cpus="0"), busy("helper", share, 0.02, cpus="0")
        assert kinds(scripted_report(helper, load(1, 0))) == expected


@pytest.mark.parametrize(
    "scene, text, advice",
    [
        ("process p settings=launcher=taskset", "taskset set", "Remove it"),
        ("fact command '\"taskset\"'", "taskset set", "Remove it"),
        ("process p settings=OMPI_COMM_WORLD_RANK=0", "Open MPI", "--bind-to none"),
        ("process p settings=SLURM_CPU_BIND_TYPE=mask_cpu:", "Slurm", "--cpus-per-task"),
        ("process p settings='OpenMP=loaded OMP_PROC_BIND=true'", "OMP_PROC_BIND=true", "=false"),
        ("process p settings='OpenMP=loaded OMP_PROC_BIND=false'", "whole process", "Look for"),
        ("process p settings=OMP_PROC_BIND=true", "whole process", "Look for"),
        ("0 main affinity - 0-1", "pinned thread", "after it has started the others"),
        ("""fact binding '{"per": "process"}'""", "treadle's own", "Leave out '--per process'"),
    ],
)
def test_an_overlap_names_what_narrowed_the_mask(scene, text, advice):
    overlap = only(scripted_report(scene, two_on_one_cpu(), load(1, 0)), "cpu-overlap")
    assert text in overlap["text"] and advice in overlap["advice"]
    assert "--bind db" not in overlap["advice"] and "make room" not in overlap["advice"]


def test_an_overlap_says_when_the_spare_cpus_are_taken():
    assert (
        "make room" in only(scripted_report(two_on_one_cpu(), load(1, 1)), "cpu-overlap")["advice"]
    )


def spins(thread, ms, runtime):
    return f"resource spin spin type={runtime} flags=resource_sampled\n0..{ms} {thread} spins spin"


@pytest.mark.parametrize(
    "runtime, advice",
    [
        ("OpenMP", "OMP_WAIT_POLICY=passive"),
        ("OpenBLAS", "OPENBLAS_NUM_THREADS=1"),
        ("BEAM", "+sbwt none"),
        ("sched_yield", "a call that sleeps"),
    ],
)
def test_a_busy_wait_names_the_setting_that_stops_it(runtime, advice):
    threads = busy("a", 1, 0), busy("b", 1, 0), spins("a", 800, runtime), spins("b", 800, runtime)
    result = only(scripted_report(*threads), "busy-wait")
    assert advice in result["advice"] and "1.60 s" in result["text"] and "40%" in result["text"]


def test_a_busy_wait_takes_150_ms_of_one_thread_and_a_fifth_of_the_cpu_time():
    assert kinds(scripted_report(busy("a", 1, 0), spins("a", 400, "BEAM"))) == ["busy-wait"]
    assert kinds(scripted_report(busy("a", 1, 0), spins("a", 390, "BEAM"))) == []
    for ms, expected in (150, ["busy-wait"]), (140, []):
        team = [
            busy(f"t{n}", 1, 0, "0-63", end=250) + "\n" + spins(f"t{n}", ms, "OpenBLAS")
            for n in range(8)
        ]
        assert kinds(scripted_report(team)) == expected
    at_the_start = busy("a", 1, 0, end=400), spins("a", 400, "BEAM"), "end 10s"
    assert kinds(scripted_report(*at_the_start)) == []


def test_erlang_s_yields_get_erlang_s_remedy():
    result = scripted_report("process beam.smp", busy("a", 1, 0), spins("a", 900, "sched_yield"))
    assert "+sbwt none" in only(result, "busy-wait")["advice"]


def test_time_in_the_run_queue_is_not_spinning():
    result = scripted_report(busy("a", 0.25, 0.75), spins("a", 2000, "OpenMP"))
    assert "about 500 ms" in finding(result, "busy-wait")["text"]


def test_spinning_behind_one_busy_thread_is_an_imbalance():
    samples = [f"{time} a sample - loop.c:7" for time in range(100, 2000, 100)]
    result = scripted_report(busy("a", 1, 0), busy("b", 1, 0), spins("b", 1800, "OpenMP"), samples)
    wait = only(result, "busy-wait")
    assert (wait["thread"], wait["site"]["line"]) == ("a", 7)
    assert "unbalanced" in wait["text"] and "schedule(dynamic)" in wait["advice"]


# Switch records pause while `holder` is pre-empted, and never say that it ran again.
PAUSED_RECORDS = """
    0 holder run - 0
    50 holder preempt
    50 - switches_lost
    400 - flush
"""


@pytest.mark.parametrize("window", [(), ("--from", "600ms", "--to", "1s")])
def test_a_window_after_a_pause_of_switch_records_has_the_same_cause(window):
    hold = (
        "700..900 holder holds gil app.py:3\n700..900 waiter waits gil\n900..900 waiter holds gil"
    )
    result = scripted_report(
        INTERVAL, PAUSED_RECORDS, hold, busy("holder", 0.01, 0), options=window
    )
    assert "blocking call" in only(result, "long-hold")["text"]


def test_a_thread_that_is_busy_in_a_pause_of_switch_records_is_drawn_running():
    trace = scripted_trace(PAUSED_RECORDS, busy("holder", 0.9, 0.1))
    time = thread_named(report(trace), "holder")["time"]
    assert (time["running_ns"], time["runnable_ns"]) == (1800 * MS, 200 * MS)
    text = treadle("report", trace, env={"LC_ALL": "C"}).stdout
    assert re.search(r"holder +\|={60}\|", text), text


def test_switch_records_that_start_at_the_end_of_a_hold_leave_it_to_the_counters():
    hold = (
        "100..140 holder holds gil app.py:3\n100..140 waiter waits gil\n140..140 waiter holds gil"
    )
    queued = busy("holder", 0.1, 0.9, end=200)
    assert kinds(scripted_report(INTERVAL, "139 holder run - 0", hold, queued)) == []


def test_a_thread_that_shares_an_id_is_not_charged_with_earlier_holds():
    lives = []
    for start, end in (0, 100), (200, 300), (400, 500):
        lives += [busy("t", 1, 0, start=start, end=end), f"{start}..{end} t holds gil"]
        lives += [f"{end} t thread_end"]
    assert thread_named(scripted_report("thread t tid=0", lives), "t")["held_off_cpu_ns"] == 0


@pytest.mark.parametrize("queued, expected", [(0, ["long-hold"]), (0.8, [])])
def test_a_hold_that_no_reading_covers_is_excused_on_crowded_cpus(queued, expected):
    hold = "400..440 brief holds gil app.py:3\n400..440 main waits gil\n440..440 main holds gil"
    scene = busy("main", 0.2, queued, end=500), load(1, 1, end=500), "441 brief thread_end"
    assert kinds(scripted_report(INTERVAL, hold, *scene)) == expected
