"""One thread blocked in each way that Python has, named after the comment on its line."""

import concurrent.futures
import logging
import multiprocessing
import queue
import socket
import sys
import threading
import time
import types
from pathlib import Path

lock, recursive, orphan = threading.Lock(), threading.RLock(), threading.RLock()
by_hand, passed_on, guarded = threading.Lock(), threading.Lock(), threading.Lock()
numbered = [threading.Lock()]
condition, held_condition = threading.Condition(guarded), threading.Condition()
slots = threading.BoundedSemaphore(2)
jobs, simple, full = queue.LifoQueue(), queue.SimpleQueue(), queue.Queue(1)
never, barrier, future = threading.Event(), threading.Barrier(2), concurrent.futures.Future()
forks = multiprocessing.get_context("fork")
process_lock, process_slots = forks.Lock(), forks.Semaphore(0)
socket_pool = queue.LifoQueue()
holding = threading.Semaphore(0)
listener = socket.create_server(("127.0.0.1", 0))


def hold():
    holding.release()
    never.wait()  # event


class Remote(logging.Handler):
    def emit(self, record):
        hold()


class Cache:
    shared = threading.Lock()

    def __init__(self):
        self.lock = threading.Lock()

    def load(self):
        with self.lock:  # attribute
            hold()

    def count(self):
        with self.shared:  # class_attribute
            hold()


class Connections:
    def __init__(self):
        self.idle = queue.Queue()

    def acquire(self):
        return self.idle.get()  # pool


app = types.SimpleNamespace(cache=Cache())
log = logging.getLogger("app")
log.addHandler(Remote())


def nested_holder():
    for _ in range(2):
        try:
            with numbered[0]:  # takes_numbered
                with lock, recursive:  # takes_both
                    try:
                        raise KeyError
                    except KeyError:
                        with recursive, held_condition, process_lock:  # takes_more
                            hold()
        finally:
            pass


def former_holder():
    """What a finished block has left on the value stack is no hold."""
    with slots, slots, by_hand:
        pass
    by_hand.acquire()
    hold()


def slot_holder():
    with slots:  # takes_slot
        hold()


def condition_waiter():
    with condition:
        holding.release()
        condition.wait()  # condition


def guard_holder():
    with guarded:  # takes_guarded
        hold()


def logger():
    log.warning("slow")  # handler


def importer():
    __import__("slow_module")  # import


def waits_with(subject):
    with subject:  # local
        pass


def closure():
    inner = threading.Lock()

    def again():
        inner.acquire()  # closure

    with inner:  # takes_inner
        start("closure", again)
        hold()


def waits_lock():
    with lock:  # lock
        pass


def waits_numbered():
    with numbered[0]:  # numbered
        pass


def waits_slot():
    with slots:  # semaphore
        pass


def waits_held_condition():
    with held_condition:  # held_condition
        pass


def start(name, function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


Path("slow_module.py").write_text("import __main__\n__main__.hold()\n")
sys.path.insert(0, ".")
for name, function in [
    ("former-holder", former_holder),
    ("nested-holder", nested_holder),
    ("slot-holder-1", slot_holder),
    ("slot-holder-2", slot_holder),
    ("condition", condition_waiter),
    ("guard-holder", guard_holder),
    ("loader", app.cache.load),
    ("counter", app.cache.count),
    ("logger", logger),
    ("importer", importer),
    ("closure-holder", closure),
    ("event", hold),
]:
    last = start(name, function)
    holding.acquire()

full.put(1)
passed_on.acquire()
for name, function in {
    "lock": waits_lock,
    "numbered": waits_numbered,
    "semaphore": waits_slot,
    "held_condition": waits_held_condition,
    "attribute": app.cache.load,
    "class_attribute": app.cache.count,
    "handler": logger,
    "import": importer,
    "pool": Connections().acquire,
    "local": lambda: waits_with(globals()["passed_on"]),
    "rlock": lambda: recursive.acquire(),  # rlock
    "by_hand": lambda: by_hand.acquire(timeout=1000),  # by_hand
    "guarded": lambda: guarded.acquire(),  # guarded
    "process_lock": lambda: process_lock.acquire(),  # process_lock
    "process_slots": lambda: process_slots.acquire(),  # process_slots
    "queue": lambda: jobs.get(),  # queue
    "leaked": lambda: socket_pool.get(),  # leaked
    "simple": lambda: simple.get(),  # simple
    "full": lambda: full.put(2),  # full
    "barrier": lambda: barrier.wait(),  # barrier
    "future": lambda: future.result(),  # future
    "join": lambda: last.join(),  # join
    "sleep": lambda: time.sleep(1000),  # sleep
    "accept": lambda: listener.accept(),  # accept
}.items():
    start(name, function)

# Its stack is too small for the next thread, which would otherwise inherit its identity.
threading.stack_size(1 << 18)
start("ended", orphan.acquire).join()
threading.stack_size(0)
start("orphan", lambda: orphan.acquire())  # orphan

print("ready", flush=True)
sys.stdin.readline()
