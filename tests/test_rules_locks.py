"""The rules about locks, pools and hangs, on scripted events: each just fires, and just misses."""

import pytest
from scripted import kinds, scripted_report, scripted_trace
from support import treadle

pytestmark = pytest.mark.sanitize

OBJECTS = """
    resource a lock type=Lock name=a_lock
    resource b lock type=Lock name=b_lock
    resource pool pool type=QueuePool name=engine
    resource full full_queue type=Queue name=jobs
    resource work queue type=Queue name=work
    resource timer sleep
    resource peer socket
"""


def judge(*parts, **options):
    return scripted_report(OBJECTS, *parts, **options)


def held_across_io(length, start=0, lock="a", at="app.py:9"):
    end = start + length
    return f"""
        {start}..{end} owner waits peer app.py:5
        {end} owner wake {lock} app.py:4
        {start}..{end} waiter waits {lock} {at} owner
    """


def test_one_wait_counts_from_200_ms():
    result = judge(held_across_io(200))
    assert kinds(result) == ["lock-contention"]
    (found,) = result["findings"]
    assert (found["site"]["line"], found["thread"]) == (5, "owner")
    assert "'a_lock' at app.py:9" in found["text"] and "I/O at app.py:5" in found["text"]
    assert "out of the lock" in found["advice"]
    assert kinds(judge(held_across_io(199))) == []


@pytest.mark.parametrize("period, expected", [(60, ["lock-contention"]), (80, [])])
def test_short_waits_count_as_a_share_of_the_waiters_time(period, expected):
    assert kinds(judge([held_across_io(10, period * i) for i in range(25)])) == expected


def test_a_quiet_start_does_not_hide_contention():
    waits = [held_across_io(10, 60000 + 20 * i) for i in range(25)]
    assert kinds(judge("0 waiter thread_start", waits)) == ["lock-contention"]


def test_little_waiting_in_all_is_no_finding():
    assert kinds(judge([held_across_io(10, 11 * i) for i in range(19)])) == []


def test_an_owner_without_a_cpu_is_not_the_locks_fault():
    result = judge("""
        0 owner preempt
        300 owner run - 0
        301 owner wake a app.py:4
        0..302 waiter waits a app.py:9 owner
    """)
    assert "lock-contention" not in kinds(result)


def test_two_locks_behind_one_line_are_one_finding():
    chain = "301 waiter wake b app.py:8\n0..302 third waits b app.py:20 waiter"
    result = judge(held_across_io(300), chain)
    assert kinds(result) == ["lock-contention"]
    assert result["findings"][0]["site"]["line"] == 5


@pytest.mark.parametrize(
    "lock, library, kind, advice",
    [
        ("a", "logging/__init__.py", "lock-contention", "QueueHandler"),
        ("pool", "sqlalchemy/pool/impl.py", "pool-exhausted", "pool_size"),
        ("pool", "urllib3/connectionpool.py", "pool-exhausted", "maxsize"),
    ],
)
def test_the_advice_fits_the_library(lock, library, kind, advice):
    stack = f"stack at app.py:9 /usr/lib/{library}:1"
    (found,) = judge(stack, held_across_io(300, lock=lock, at="at"))["findings"]
    assert found["kind"] == kind and advice in found["advice"]


@pytest.mark.parametrize("length, expected", [(999, []), (1000, ["lock-contention"])])
def test_an_import_may_take_a_second(length, expected):
    stack = "stack at app.py:9 /usr/lib/importlib/_bootstrap.py:1"
    assert kinds(judge(stack, held_across_io(length, at="at"))) == expected


def test_waiting_for_work_is_no_finding():
    assert kinds(judge("0 worker wait work app.py:3\n0 main wait timer app.py:4\nend 60s")) == []


CYCLE = """
    0  first  wait  b app.py:7
    1  second wait  a app.py:11
    20 first  owner a app.py:5
    20 second owner b app.py:9
"""


def test_a_deadlock_names_each_thread_and_what_it_holds_and_wants():
    result = judge(CYCLE, "30 third wait a app.py:20", "end 2s")
    assert kinds(result) == ["deadlock"]
    text = result["findings"][0]["text"]
    assert "first holds the Lock 'a_lock', taken at app.py:5" in text
    assert "waits for the Lock 'b_lock' at app.py:7" in text
    assert "second holds the Lock 'b_lock', taken at app.py:9" in text
    assert "1 more waits behind them" in text


@pytest.mark.parametrize(
    "ending",
    ["500 first thread_end\n501 second thread_end", "500 first abandon b", "400 - flush"],
    ids=["killed", "interrupted", "window"],
)
def test_a_deadlock_is_found_however_it_ends(ending):
    options = ["--from", "450ms"] if "flush" in ending else []
    assert kinds(judge(CYCLE, ending, "end 600", options=options))[0] == "deadlock"


def test_a_cycle_must_hold_still():
    assert kinds(judge(CYCLE, "end 100")) == []
    assert kinds(judge(CYCLE, "end 101")) == ["deadlock"]


def test_a_waiter_that_has_just_become_the_owner_is_no_deadlock():
    waited = "0 first wait a app.py:7\n150 first owner a "
    assert kinds(judge(waited + "app.py:7")) == []
    assert kinds(judge(waited + "app.py:3")) == ["deadlock"]


def test_a_deadlock_with_the_gil_blames_the_line_that_kept_it():
    result = judge("""
        resource m mutex type=mutex
        0   main     take  gil
        1   main     wait  m app.py:12
        2   receiver wait  gil
        20  receiver owner m
        900 -        resource_end gil
    """)
    (found,) = result["findings"]
    assert (found["kind"], found["site"]["line"]) == ("deadlock", 12)
    assert "receiver" in found["text"] and "Release the GIL" in found["advice"]


LEAK = "0 worker-1 wait pool app.py:8:fetch\n5 worker-2 wait pool app.py:8:fetch"


def test_a_pool_that_nobody_refills_is_stuck():
    result = judge(LEAK, "0 main wait timer app.py:30:main", "end 1s")
    assert kinds(result) == ["stuck"]
    assert result["findings"][0]["site"]["line"] == 8
    assert "stuck" not in kinds(judge(LEAK, "end 999"))


def test_a_pool_whose_user_is_slow_is_only_exhausted():
    assert kinds(judge(LEAK, "0 other wait peer app.py:9:fetch", "end 5s")) == ["pool-exhausted"]


def test_a_full_queue_is_stuck_only_without_a_consumer():
    full = "0 producer wait full app.py:15\nend 3s"
    assert kinds(judge(full)) == ["stuck"]
    assert kinds(judge(full, "0 consumer wait timer app.py:20")) == []


def test_a_lock_whose_owner_is_gone_is_stuck():
    (found,) = judge("0 child wait a app.py:7\n20 - owner a\nend 500")["findings"]
    assert found["kind"] == "stuck" and "fork" in found["advice"]


def test_a_lock_that_nobody_is_seen_to_hold_or_release_is_stuck():
    (found,) = judge("0 worker wait a app.py:7\nend 1s")["findings"]
    assert found["kind"] == "stuck" and "acquire()" in found["advice"]


def test_a_librarys_spare_thread_may_wait_for_work_on_a_lock():
    spare = 'stack spare "/usr/lib/trio/cache.py:9:work:if self._worker_lock.acquire(timeout=10):"'
    assert kinds(judge(spare, "0 worker wait a spare\n5s - flush\nend 9s")) == []
    late = judge(spare, "0 worker wait a spare\n5s - flush\nend 9s", options=["--from", "6s"])
    assert kinds(late) == [] and late["waits"][0]["idle"]


def test_an_all_clear_says_what_it_covers_and_what_it_does_not():
    def all_clear(*parts):
        text = treadle("report", scripted_trace(OBJECTS, "0..1 a holds gil", *parts)).stdout
        return " ".join(text.split())

    asleep = all_clear("1 a sleep\nend 10s")
    assert (
        "No findings about the GIL or the CPUs. >99% of the threads' time (10.0 s) is un" in asleep
    )
    explained = all_clear("1 a wait work app.py:3\nend 10s")
    assert "the GIL, locks, pools or the CPUs. At least 99%" in explained
