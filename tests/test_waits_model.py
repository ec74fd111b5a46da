"""States, chains and idleness, on scripted events."""

import pytest
from scripted import scripted_report
from support import thread_named

MS = 10**6

pytestmark = pytest.mark.sanitize


def times(result, name):
    thread = thread_named(result, name)
    assert sum(thread["time"].values()) == thread["duration_ns"]
    return {key[:-3]: ns / MS for key, ns in thread["time"].items() if ns}


def wait_at(result, line):
    (row,) = (row for row in result["waits"] if row["at"]["line"] == line)
    return row


def who(activity):
    return activity["thread"], activity["line"], activity["state"]


NESTED = """
    resource db lock name=db_lock
    0      owner  thread_start
    0      waiter thread_start
    0..60  owner  holds gil app.py:3
    10     waiter wait db app.py:9
    50..60 waiter waits gil app.py:9
    55     -      flush
    60..61 waiter holds gil
    100    owner  wake db app.py:2
    100    waiter woken db owner
    end 110
"""


def test_a_lock_wait_with_a_gil_wait_inside_keeps_its_length():
    result = scripted_report(NESTED)
    row = wait_at(result, 9)
    assert (row["state"], row["object"], row["count"]) == ("lock", "db_lock", 1)
    assert row["wait_ns"] == row["max_wait_ns"] == 90 * MS
    assert times(result, "waiter")["lock"] == 90
    assert "gil" not in times(result, "waiter")
    assert thread_named(result, "waiter")["wait_ns"] == 10 * MS


def test_a_window_that_starts_in_a_later_chunk_knows_both_waits():
    result = scripted_report(NESTED, options=["--from", "56ms", "--to", "80ms"])
    assert wait_at(result, 9)["wait_ns"] == 24 * MS
    assert wait_at(result, 9)["owner"]["thread"] == "owner"
    assert thread_named(result, "waiter")["wait_ns"] == 4 * MS


def test_every_state_is_counted_once():
    result = scripted_report("""
        resource lock lock
        resource world world
        resource queue queue
        resource peer socket
        resource timer sleep
        0      a run - 0
        1      a spin lock app.py:1
        3      a wait lock
        3      a sleep
        6      a run - 0
        6      a woken lock
        6..10  a waits world
        10..15 a waits queue
        15..21 a waits peer
        21..28 a waits timer
        28..36 a waits gil
        36..37 a holds gil
        37     a preempt
        46     a run - 1
        46     a sleep
        end 56
    """)
    assert times(result, "a") == {
        "running": 2, "spinning": 2, "lock": 3, "world": 4, "signal": 5,
        "io": 6, "sleep": 7, "gil": 8, "runnable": 9, "unknown": 10,
    }  # fmt: skip
    assert wait_at(result, 1)["wait_ns"] == 5 * MS


def test_without_switch_records_the_counters_divide_the_rest():
    result = scripted_report("""
        resource timer sleep
        0     a thread_start
        0..40 a waits timer
        100   a cpu_time - 30
        100   a runqueue_time - 20
    """)
    assert times(result, "a") == {"running": 30, "runnable": 20, "sleep": 40, "unknown": 10}


def test_counters_overrule_sampled_waits():
    result = scripted_report("""
        resource peer socket flags=resource_sampled
        0      a thread_start
        0..100 a waits peer
        100    a cpu_time - 25
        100    a runqueue_time - 0
    """)
    assert times(result, "a") == {"running": 25, "io": 75}


def test_the_culprit_is_where_the_owner_spent_the_time_not_where_it_let_go():
    result = scripted_report("""
        resource lock lock
        resource peer socket
        0..2    owner  waits peer app.py:4
        5..100  waiter waits lock app.py:9 owner
        3..90   owner  waits peer app.py:5
        99      owner  wake  lock app.py:6
    """)
    assert who(wait_at(result, 9)["culprit"]) == ("owner", 5, "io")


def test_a_computing_owner_is_found_by_samples_and_short_holds_follow_them():
    rounds = [
        f"{at}..{at + 8} waiter waits lock app.py:9 owner\n{at + 8} owner wake lock app.py:6"
        for at in range(0, 100, 10)
    ]
    # The wake must come before the waiter hears of it.
    rounds = ["\n".join(reversed(text.split("\n"))) for text in rounds]
    result = scripted_report("resource lock lock", rounds, "4 owner sample - app.py:5")
    assert who(wait_at(result, 9)["culprit"]) == ("owner", 5, "running")
    assert wait_at(result, 9)["count"] == 10


def test_a_chain_passes_through_locks_and_the_gil():
    result = scripted_report("""
        resource outer lock name=outer
        resource inner lock name=inner
        0..90   hog    holds gil app.py:30
        1..90   second waits gil app.py:20
        90..91  second holds gil
        91      second wake  inner app.py:21
        2..92   first  waits inner app.py:10 second
        93      first  wake  outer app.py:11
        3..94   victim waits outer app.py:1 first
    """)
    row = wait_at(result, 1)
    assert who(row["owner"]) == ("first", 10, "lock")
    assert who(row["culprit"]) == ("hog", 30, "running")


def test_a_chain_ends_in_the_run_queue():
    result = scripted_report("""
        resource lock lock
        0     owner  run - 0
        1     owner  preempt
        80    owner  run - 0
        81    owner  wake lock app.py:6
        0..82 waiter waits lock app.py:9 owner
    """)
    assert wait_at(result, 9)["culprit"]["state"] == "runnable"


def test_a_wait_is_blamed_on_all_the_owners_in_turn():
    result = scripted_report("""
        resource lock lock
        resource timer sleep
        0..30   a waits timer app.py:5
        30      a wake lock app.py:6
        30..60  b waits timer app.py:5
        60      b wake lock app.py:6
        60..100 c waits timer app.py:7
        100     c wake lock app.py:8
        0..101  waiter waits lock app.py:9 c
    """)
    assert wait_at(result, 9)["culprit"]["line"] == 5


def test_a_very_long_wait_keeps_its_culprit():
    owner = [
        f"{at}..{at + 7} owner waits peer app.py:{5 if at > 4000 else 4}"
        for at in range(0, 20000, 10)
    ]
    result = scripted_report(
        "resource lock lock\nresource peer socket",
        owner,
        "20000 owner wake lock app.py:6\n0..20001 waiter waits lock app.py:9 owner",
    )
    assert wait_at(result, 9)["culprit"]["line"] == 5


def test_a_join_is_idle_and_still_names_a_thread_that_has_ended():
    result = scripted_report("""
        resource end join
        resource file file
        0..50 worker waits file app.py:5
        51    worker wake end
        51    worker thread_end
        0..52 main waits end app.py:9 worker
    """)
    assert wait_at(result, 9)["idle"]
    assert who(wait_at(result, 9)["culprit"]) == ("worker", 5, "io")


def taking_turns(take, give):
    """Two threads that each wait on a queue, and then wake the other."""
    return ["resource q queue", f'stack take "{take}"', f'stack give "{give}"'] + [
        f"{at + 9} {'ab'[turn % 2]} wake q give\n"
        f"{at}..{at + 9.5} {'ba'[turn % 2]} waits q take {'ab'[turn % 2]}"
        for turn, at in enumerate(range(0, 200, 10))
    ]


def busy_share(result):
    return sum(row["wait_ns"] for row in result["waits"] if not row["idle"]) / (190 * MS)


def test_a_queue_that_its_waiters_refill_is_a_pool():
    result = scripted_report(taking_turns("a.py:1:f:conn = q.get()", "a.py:2:f:q.put(conn)"))
    assert busy_share(result) > 0.9
    assert result["waits"][0]["state"] == "lock"


@pytest.mark.parametrize(
    "take, give",
    [
        ("a.py:1:f:page = q.get()", "a.py:2:f:q.put(link)"),
        ("/usr/lib/thread.py:1:_worker", "a.py:2:f:pool.submit(f)"),
        ("a.py:1:f:job = q.get()", "a.py:1:f:job = q.get()"),
    ],
    ids=["crawler", "executor", "readers-take-turns"],
)
def test_workers_that_make_their_own_work_are_idle(take, give):
    assert busy_share(scripted_report(taking_turns(take, give))) == 0


def test_queueing_for_the_turn_to_accept_is_idle():
    result = scripted_report("""
        resource lock lock
        resource port listener
        0..90 leader waits port app.py:5
        90    leader wake lock app.py:4
        0..91 follower waits lock app.py:4 leader
    """)
    assert wait_at(result, 4)["idle"]


def test_running_time_is_divided_among_its_lines():
    samples = [f"{at} a sample - app.py:{1 if at <= 75 else 2}" for at in range(25, 101, 25)]
    result = scripted_report("0.001 a thread_start\n0.001 a run - 0", samples)
    lines = {row["line"]: round(row["running_ns"] / MS) for row in result["running"]}
    assert lines == {1: 75, 2: 25}


def test_an_owner_that_sleeps_while_others_wait_is_not_idle():
    result = scripted_report("""
        resource lock lock
        resource timer sleep
        0..90    owner waits timer app.py:5
        90       owner wake lock app.py:4
        0..91    waiter waits lock app.py:9 owner
        100..130 owner waits timer app.py:7
    """)
    assert not wait_at(result, 5)["idle"] and wait_at(result, 7)["idle"]
    assert thread_named(result, "owner")["idle_ns"] == 30 * MS


def test_the_last_picture_has_what_was_seen_and_guesses_nothing():
    result = scripted_report("""
        resource pipe pipe flags=resource_sampled
        0    busy   run - 0
        0    asleep sleep
        0    helper wait pipe app.py:1
        50   helper thread_end
        0..5 holder waits gil
        5    holder take gil
        end 1s
    """)
    states = {thread["name"]: thread["state"] for thread in result["at_end"]}
    assert states == {"busy": "running", "asleep": "unknown", "holder": "running"}
