"""treadle dump, on programs that were blocked before it came."""

import contextlib
import json
import re
from pathlib import Path

from background import Job, line_with
from support import PROGRAMS, PYTHON, eventually, refusing, script, treadle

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
def started(*command):
    with Job(*command) as job:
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


def at_rest(result):
    return all(thread["state"] not in ("running", "gil") for thread in result["threads"])


def by_name(result):
    return {thread["name"]: thread for thread in result["threads"]}


def test_every_kind_of_wait_has_its_object_line_and_owner(python):
    with started(python[0], BLOCKED) as pid:
        dump_when(pid, at_rest)
        threads = by_name(dump_when(pid, at_rest))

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
    def marks(pid):
        runs = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return runs, Path(f"/proc/{pid}/maps").read_text()

    with started(*PYTHON, BLOCKED) as pid:
        dump_when(pid, at_rest)
        before = eventually(lambda: (first := marks(pid)) == marks(pid) and first)
        assert dump(pid, wrapper=refusing("ptrace", "process_vm_writev", "kill"))["threads"]
        assert marks(pid) == before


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
        dump_when(pid, at_rest)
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
