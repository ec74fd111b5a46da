"""Exhausted pools of connections and of threads, in real programs."""

import pytest
from pooled_services import SERVERS, serve, slow_line
from scripted import kinds, scripted_report
from support import finding, own_findings, record, script

SETTINGS = {"flask": "pool_size", "fastapi": "total_tokens"}


@pytest.mark.parametrize("name", SERVERS)
def test_a_pool_of_one_is_found_and_a_larger_one_helps(name):
    small = serve(name, pool=1, clients=6)
    found = finding(small, "pool-exhausted")
    assert found and found["site"]["line"] == slow_line(name), small["findings"]
    assert SETTINGS[name] in found["advice"]

    large = serve(name, pool=8, clients=6, seconds=1)
    assert not {"pool-exhausted", "lock-contention", "stuck"} & set(kinds(large))
    assert large["latency"] < small["latency"] / 1.5


def test_jobs_that_queue_for_an_executor_are_counted(python):
    program = script("""
        import time
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2, thread_name_prefix="mail") as pool:
            for _ in range(12):
                pool.submit(lambda: time.sleep(0.2))
    """)
    found = finding(record(*python, program), "pool-exhausted")
    assert found and "'mail'" in found["text"] and found["site"]["line"] == 5


def test_workers_that_are_only_busy_are_not_exhausted():
    program = script("""
        import time
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            for _ in range(2):
                pool.submit(time.sleep, 0.9)
    """)
    assert own_findings(record("/usr/bin/python3", program)) == []


@pytest.mark.parametrize(
    "until, doing, expected",
    [
        (580, "0..900 worker waits peer app.py:5", ["pool-exhausted"]),
        (480, "0..900 worker waits peer app.py:5", []),
        (580, "0 worker thread_start", []),
    ],
    ids=["waiting", "briefly", "computing"],
)
def test_a_backlog_counts_when_it_lasts_and_more_workers_would_help(until, doing, expected):
    counts = [f"{at} worker backlog pool 300002" for at in range(80, until + 1, 100)]
    objects = "resource pool pool type=ThreadPoolExecutor name=mail\nresource peer socket"
    assert kinds(scripted_report(objects, doing, counts)) == expected


@pytest.mark.parametrize("wait, expected", [(100, ["pool-exhausted"]), (30, [])])
def test_a_trainer_is_starved_from_a_fifth_of_its_time(wait, expected):
    stacks = """
        resource pipe pipe
        resource disk file
        stack next train.py:9 /usr/lib/torch/utils/data/dataloader.py:1
        stack load /usr/lib/torch/utils/data/_utils/fetch.py:1 train.py:4
        0..4000 loader waits disk load
    """
    waits = [f"{at}..{at + wait} trainer waits pipe next" for at in range(0, 4000, 200)]
    result = scripted_report(stacks, waits)
    assert kinds(result) == expected
    assert all(found["site"]["line"] == 4 for found in result["findings"])


def test_processes_that_wait_for_work_are_idle():
    program = script("""
        import multiprocessing, time
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
            list(pool.map(time.sleep, [0.01] * 12))
            time.sleep(0.5)
    """)
    assert own_findings(record("/usr/bin/python3", program)) == []


def test_a_forked_worker_does_not_wait_at_the_line_that_started_it():
    program = script("""
        import multiprocessing, time
        with multiprocessing.get_context("fork").Pool(2):
            time.sleep(0.3)
    """)
    waits = record("/usr/bin/python3", program)["waits"]
    in_workers = [
        wait["at"]
        for wait in waits
        if wait["at"] and any(frame["function"] == "worker" for frame in wait["at"]["stack"])
    ]
    assert in_workers and all("/multiprocessing/" in at["file"] for at in in_workers)
