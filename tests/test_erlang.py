"""Erlang's virtual machine: its threads, functions, spinning, locks and long calls."""

import collections
import platform

import pytest
from attach_support import attached, has_ring
from erlang_support import needs_erl, scene, seen
from scripted import kinds, scripted_report, scripted_trace
from support import finding, own_findings, treadle

made_for_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="it is made for an x86-64 host"
)


def on_erl(test):
    return needs_erl(made_for_x86(pytest.mark.perf(test)))


def functions(site):
    return [frame["function"] for frame in site["stack"]]


def running_in(function):
    return lambda result: [row for row in result["running"] if row["function"] == function]


@needs_erl
def test_an_idle_erl_has_its_threads_known_and_no_finding():
    with scene("idle", "+SDcpu", "1:1", "+SDio", "3") as erl:
        result = attached(erl.pid)
        assert not has_ring(erl.pid)
    roles = collections.Counter(thread["role"] for thread in result["threads"])
    assert roles["scheduler"] == 2
    assert (roles["dirty CPU scheduler"], roles["dirty I/O scheduler"]) == (1, 3)
    assert own_findings(result) == []


@on_erl
def test_work_is_named_by_erlang_function():
    with scene("fib") as erl:
        seen(erl, running_in("beam_scenes:fib/1"), first=200)
    assert "beam_scenes:fib/1" in treadle("report", "--all", "out.treadle").stdout


@on_erl
def test_a_bif_is_named_with_its_caller():
    def called_from_digest(result):
        rows = running_in("erlang:phash2/1")(result)
        return [row for row in rows if functions(row)[-1] == "beam_scenes:digest/1"]

    with scene("bif") as erl:
        seen(erl, called_from_digest, first=200)


@on_erl
@pytest.mark.parametrize(("name", "nif"), [("long_nif", "compute"), ("sleeping_nif", "doze")])
def test_a_long_nif_is_found_with_its_process(name, nif):
    def in_that_nif(result):
        return [each for each in result["findings"] if f"in beam_scenes:{nif}/1" in each["text"]]

    with scene(name) as erl:
        _, (found,) = seen(erl, in_that_nif, first=700)
    assert f"The process {erl.first_line.strip()} kept scheduler" in found["text"]
    assert found["kind"] == "long-schedule"
    assert "ERL_NIF_DIRTY_JOB_CPU_BOUND" in found["advice"]


@on_erl
@pytest.mark.parametrize("name", ["dirty_nif", "short_nifs"])
def test_a_dirty_nif_or_many_short_ones_keep_no_scheduler(name):
    with scene(name) as erl:
        result, _ = seen(erl, lambda result: running_in("microseconds")(result), first=500)
    assert not finding(result, "long-schedule")


THREADS = """
    process beam.smp
    thread busy name= os_name=erl_driver
    thread io9 name= os_name=9_dirty_io_sche
    thread io10 name= os_name=10_dirty_io_sch
    thread cpu name= os_name=erts_dcpus_1
    thread s name= os_name=1_scheduler
    0 busy thread_start
    0 io9 thread_start
    0 io10 thread_start
    0 cpu thread_start
    0 s thread_start
    resource work spin type=BEAM flags=resource_sampled
    resource ets mutex "type=ETS lock" flags=resource_sampled
    resource kept scheduler "type=scheduler 1" name=<0.85.0> flags=resource_sampled
    stack count app.c:9 /usr/beam.so:0:ethr_event_swait
    end 2s
"""


def test_schedulers_come_first_under_readable_names():
    text = treadle("report", scripted_trace(THREADS, "2s busy cpu_time - 2s")).stdout
    rows = text.partition("Where the time went\n")[2].splitlines()[1:5]
    names = ["scheduler 1", "dirty CPU scheduler 1", "2 dirty I/O schedulers", "erl_driver"]
    assert [row.strip().partition("  ")[0] for row in rows] == names


@pytest.mark.parametrize(("spun", "expected"), [(400, ["busy-wait"]), (50, [])])
def test_brief_spins_count_by_their_cpu_time(spun, expected):
    result = scripted_report(THREADS, f"1s s spin_time work {spun}ms", "2s s cpu_time - 500ms")
    (time,) = (each["time"] for each in result["threads"] if each["role"] == "scheduler")
    assert (time["spinning_ns"], time["running_ns"]) == (spun * 10**6, (500 - spun) * 10**6)
    assert kinds(result) == expected
    assert all("+sbwt none" in each["advice"] for each in result["findings"])


@pytest.mark.parametrize(("spun", "expected"), [(900, ["lock-contention"]), (30, [])])
def test_an_ets_lock_counts_for_no_more_than_the_time_lost(spun, expected):
    waits = [f"{start}..{start + 300} s waits ets count" for start in (0, 400, 800)]
    times = f"1.9s s spin_time ets {spun}ms", "2s s cpu_time - 2s"
    result = scripted_report(THREADS, *waits, *times)
    assert kinds(result) == expected
    assert all("write_concurrency" in each["advice"] for each in result["findings"])


@pytest.mark.parametrize(
    ("lengths", "function", "advice"),
    [
        ([150], "beam_jit_call_nif", "dirty NIF"),
        ([60, 60, 60], "erts_garbage_collect_nobump", "garbage"),
        ([150], "big_times", "less data"),
        ([60, 60], "beam_jit_call_nif", None),
        ([40] * 4, "beam_jit_call_nif", None),
        ([150], "erts_prepare_loading", None),
        ([150], "ethr_rwmutex_rwlock", None),
    ],
)
def test_long_schedule(lengths, function, advice):
    holds = [
        f"{300 * n}..{300 * n + length} s holds kept /usr/beam.so:0:{function}"
        for n, length in enumerate(lengths)
    ]
    result = scripted_report(THREADS, *holds)
    assert kinds(result) == (["long-schedule"] if advice else [])
    for found in result["findings"]:
        assert f"<0.85.0> kept scheduler 1 for about {lengths[0]}" in found["text"]
        assert advice in found["advice"]
