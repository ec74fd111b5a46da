"""treadle dump, on programs that were blocked before it came."""

import contextlib
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from background import Job, line_with
from support import PROGRAMS, PYTHON, PYTHONS, eventually, finding, refusing, script, treadle

BLOCKED = PROGRAMS / "blocked.py"
HANG = PROGRAMS / "hang.py"

# Thread: state, kind, type, object, and each owner with the comment on the line that took it.
TRUTH = {
    "lock": ("lock", "lock", "Lock", "lock", {"nested-holder": "takes_both"}),
    "rlock": ("lock", "lock", "RLock", "recursive", {"nested-holder": "takes_both"}),
    "numbered": ("lock", "lock", "Lock", "Lock", {"nested-holder": "takes_numbered"}),
    "held_condition": ("lock", "lock", "RLock", "held_condition", {"nested-holder": "takes_more"}),
    "guarded": ("lock", "lock", "Lock", "guarded", {"guard-holder": "takes_guarded"}),
    "attribute": ("lock", "lock", "Lock", "Cache.lock", {"loader": "attribute"}),
    "class_attribute": ("lock", "lock", "Lock", "Cache.shared", {"counter": "class_attribute"}),
    "closure": ("lock", "lock", "Lock", "inner", {"closure-holder": "takes_inner"}),
    "local": ("lock", "lock", "Lock", "subject", {}),
    "by_hand": ("lock", "lock", "Lock", "by_hand", {}),
    "orphan": ("lock", "lock", "RLock", "orphan", {}),
    "handler": ("lock", "lock", "RLock", "Remote.lock", {"logger": None}),
    "import": ("lock", "lock", "_ModuleLock", "slow_module", {"importer": "import"}),
    "process_lock": (
        "lock",
        "lock",
        "multiprocessing.Lock",
        "process_lock",
        {"nested-holder": "takes_more"},
    ),
    "semaphore": (
        "lock",
        "pool",
        "BoundedSemaphore",
        "slots",
        {"slot-holder-1": "takes_slot", "slot-holder-2": "takes_slot"},
    ),
    "process_slots": ("lock", "pool", "multiprocessing.Semaphore", "process_slots", {}),
    "pool": ("lock", "pool", "Queue", "Connections.idle", {}),
    "leaked": ("lock", "pool", "LifoQueue", "socket_pool", {}),
    "queue": ("signal", "queue", "LifoQueue", "jobs", {}),
    "simple": ("signal", "queue", "SimpleQueue", "simple", {}),
    "full": ("signal", "full-queue", "Queue", "full", {}),
    "condition": ("signal", "condition", "Condition", "condition", {}),
    "event": ("signal", "event", "Event", "never", {}),
    "barrier": ("signal", "barrier", "Barrier", "barrier", {}),
    "future": ("signal", "future", "Future", "future", {}),
    "join": ("signal", "join", "Thread", "last", {}),
    "sleep": ("sleep", "sleep", "sleep", "sleep", {}),
}


@contextlib.contextmanager
def started(*command, **options):
    with Job(*command, **options) as job:
        job.expect("ready")
        yield job.process.pid


def dump(pid, **options):
    return json.loads(treadle("dump", "--json", "-p", pid, **options).stdout)


def dump_when(pid, check):
    """A thread that has been started may take a moment to block."""
    seen = []

    def look():
        seen[:] = [dump(pid)]
        return check(seen[0]) and seen[0]

    return eventually(look, explain=lambda: json.dumps(seen, indent=1))


def come_to_rest(pid):
    """Waits until no thread runs, and returns how much each has run."""

    def look():
        tasks = sorted(Path(f"/proc/{pid}/task").iterdir())
        with contextlib.suppress(OSError):
            asleep = all((task / "stat").read_text().rsplit(") ")[-1][0] == "S" for task in tasks)
            return asleep and [(task / "schedstat").read_text() for task in tasks]

    def unchanged():
        before = look()
        time.sleep(0.02)
        return before == look() and before

    return eventually(unchanged)


def by_name(result):
    return {thread["name"]: thread for thread in result["threads"]}


@pytest.fixture(scope="module")
def blocked(tmp_path_factory):
    """Each version's dump. They are taken together, as each watches a stuck pool for a second."""

    def take(version, folder):
        with started(PYTHONS[version][0], BLOCKED, cwd=folder, log=folder / "log") as pid:
            come_to_rest(pid)
            return dump(pid)

    folders = [tmp_path_factory.mktemp("blocked") for _ in PYTHONS]
    with ThreadPoolExecutor(len(PYTHONS)) as pool:
        return dict(zip(PYTHONS, pool.map(take, PYTHONS, folders)))


@pytest.mark.parametrize("version", sorted(PYTHONS))
def test_every_kind_of_wait_has_its_object_line_and_owner(blocked, version):
    threads = by_name(blocked[version])
    stuck = " ".join(each["text"] for each in blocked[version]["findings"])

    assert "Connections.idle" in stuck or "socket_pool" in stuck
    for name, (*what, owners) in TRUTH.items():
        thread = threads[name]
        assert [thread[key] for key in ("state", "kind", "type", "object")] == what, name
        assert thread["site"]["line"] == line_with(BLOCKED, name)
        assert {owner["name"] for owner in thread["owners"]} == set(owners), name
        assert thread["owner"] in (owners or [None])
        assert thread["owner_gone"] == (name == "orphan")
        for owner in thread["owners"]:
            if comment := owners[owner["name"]]:
                assert owner["taken_at"]["line"] == line_with(BLOCKED, comment), name
    assert re.fullmatch(r"127\.0\.0\.1:\d+", threads["accept"]["object"])
    assert threads["simple"]["idle"]
    assert threads["event"]["idle"]
    assert not threads["loader"]["idle"], "it waits for the same event, but others need its lock"


def test_the_program_is_neither_stopped_nor_changed():
    with started(*PYTHON, HANG, "order") as pid:
        maps = Path(f"/proc/{pid}/maps")
        before = come_to_rest(pid), maps.read_text()
        assert dump(pid, wrapper=refusing("ptrace", "process_vm_writev", "kill"))["findings"]
        assert (come_to_rest(pid), maps.read_text()) == before


def test_like_stacks_share_a_paragraph_and_text_stays_text():
    app = script("""
        import sys, threading
        never = threading.Event()
        def descend(depth):
            return descend(depth - 1) if depth else never.wait()
        for number in range(20):
            threading.Thread(target=descend, args=[30], name=f"\\x1b[2Jworker-{number}").start()
        print("ready", flush=True)
        sys.stdin.read()
    """)
    with started(*PYTHON, app) as pid:
        come_to_rest(pid)
        text = treadle("dump", "-p", pid).stdout

    assert "\x1b" not in text
    assert text.count("(Event never)") == 1
    assert "20 threads: " in text
    assert f"descend ({app}:4), 31 times" in text


def test_a_running_thread_shows_its_line_and_the_gil():
    app = script("""
        print("ready", flush=True)
        while True: pass
    """)
    with started(*PYTHON, app) as pid:
        result = dump_when(pid, lambda seen: (seen["threads"][0]["site"] or {}).get("line") == 2)
    (thread,) = result["threads"]
    assert (thread["name"], thread["state"], thread["holds_gil"]) == ("MainThread", "running", True)


TASKS = """
    import asyncio, sys
    async def fetch(jobs):
        await jobs.get()  # queue
    async def serve(jobs):
        await fetch(jobs)  # outer
    async def rows():
        yield 1
        await asyncio.sleep(1000)  # generator
    async def stream():
        async for _ in rows(): pass
    async def follow(awaitable):
        await awaitable
    async def main():
        jobs, start = asyncio.Queue(), asyncio.create_task
        tasks = [start(serve(jobs)) for _ in range(6)]
        tasks += [start(stream(), name="stream"), start(asyncio.sleep(0), name="finished")]
        tasks.append(start(follow(tasks[-2]), name="follower"))
        tasks.append(start(follow(asyncio.gather(*tasks[:2])), name="gatherer"))
        await asyncio.sleep(0.01)
        tasks.append(start(stream(), name="next"))
        print("ready", flush=True)
        sys.stdin.read()
    asyncio.run(main())
"""


def test_asyncio_tasks_and_what_each_awaits(python):
    app = script(TASKS)
    with started(python[0], app) as pid:
        come_to_rest(pid)
        tasks = {task["name"]: task for task in dump(pid)["tasks"]}
        text = treadle("dump", "-p", pid).stdout

    assert {name: (task["state"], task["awaits"]) for name, task in tasks.items()} == {
        "Task-1": ("running", None),
        **{f"Task-{number}": ("waiting", "get()") for number in range(2, 8)},
        "stream": ("waiting", "sleep()"),
        "follower": ("waiting", "stream"),
        "gatherer": ("waiting", "gather()"),
        "next": ("ready", None),
    }
    lines = [frame["line"] for frame in tasks["Task-2"]["stack"][1:]]
    assert lines == [line_with(app, "queue"), line_with(app, "outer")]
    assert tasks["stream"]["site"]["line"] == line_with(app, "generator")
    assert "6 tasks: Task-2, Task-3" in text
    assert "awaiting the task stream" in text


def test_idle_workers_of_trio_and_gevent_wait_for_no_lock():
    for name in "trio", "gevent":
        if subprocess.run([*PYTHON, "-c", f"import {name}"], capture_output=True).returncode:
            pytest.skip(f"{name} is not installed")
    app = script("""
        import sys, gevent, trio
        trio.run(trio.to_thread.run_sync, int)
        gevent.get_hub().threadpool.apply(int)
        print("ready", flush=True)
        sys.stdin.read()
    """)
    with started(*PYTHON, app) as pid:
        come_to_rest(pid)
        workers = [thread for thread in dump(pid)["threads"] if thread["tid"] != pid]
        assert len(dump(workers[0]["tid"])["threads"]) == 3, "a thread's id stands for its process"
    assert [(thread["kind"], thread["idle"]) for thread in workers] == [("queue", True)] * 2


def test_a_missing_process_is_an_error():
    with Job("true") as job:
        job.finish()
    assert str(job.process.pid) in treadle("dump", "-p", job.process.pid, status=1).stderr
    assert "-p PID" in treadle("dump", status=2).stderr


def test_without_process_vm_readv_it_says_what_it_lacks():
    with started(*PYTHON, HANG, "order") as pid:
        result = dump(pid, wrapper=refusing("process_vm_readv"))
    assert len(result["threads"]) == 3
    assert "process_vm_readv" in result["notes"][0]


def deadlock_of(pid):
    result = dump_when(pid, lambda seen: finding(seen, "deadlock"))
    return finding(result, "deadlock")["text"], result


@pytest.mark.parametrize("version", sorted({"system", "3.8", "3.14t"} & set(PYTHONS)))
def test_locks_taken_in_two_orders(version):
    with started(PYTHONS[version][0], HANG, "order") as pid:
        text, result = deadlock_of(pid)
    for name in "transfer", "audit":
        assert name in text
        assert f"hang.py:{line_with(HANG, f'{name} takes')}" in text
        assert f"hang.py:{line_with(HANG, f'{name} wants')}" in text
    assert by_name(result)["audit"]["owner"] == "transfer"


def test_a_join_of_the_thread_that_wants_the_lock():
    with started(*PYTHON, HANG, "join") as pid:
        text, _ = deadlock_of(pid)
    assert "boss" in text
    assert "helper" in text


def test_a_native_mutex_and_the_gil():
    with started(*PYTHON, HANG, "mutex") as pid:
        text, result = deadlock_of(pid)
    main, receiver = (by_name(result)[name] for name in ("MainThread", "receiver"))
    assert (main["kind"], main["owner"], main["holds_gil"]) == ("mutex", "receiver", True)
    assert main["site"]["line"] == line_with(HANG, "keeps the GIL")
    assert (receiver["state"], receiver["owner"]) == ("gil", "MainThread")
    assert "receiver" in text


def test_two_child_processes():
    with started(*PYTHON, HANG, "processes") as pid:
        _, result = deadlock_of(pid)
    left, right = (thread for thread in result["threads"] if thread["pid"] != pid)
    assert (left["owners"][0]["pid"], right["owners"][0]["pid"]) == (right["pid"], left["pid"])


def test_a_lock_inherited_through_fork():
    with started(*PYTHON, HANG, "fork") as pid:
        result = dump_when(pid, lambda seen: finding(seen, "stuck"))
    (child,) = (thread for thread in result["threads"] if thread["pid"] != pid)
    assert (child["object"], child["owner_gone"]) == ("first", True)
    assert child["site"]["line"] == line_with(HANG, "inherited")


def test_busy_locks_and_queues_are_no_hang():
    with started(*PYTHON, HANG, "healthy") as pid:
        results = [dump(pid) for _ in range(40)]
    assert [result["findings"] for result in results] == [[]] * 40
    assert any(thread["state"] == "lock" for result in results for thread in result["threads"])
