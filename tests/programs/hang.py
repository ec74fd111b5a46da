"""Hangs in the way that the first argument names, until its input ends."""

import ctypes
import multiprocessing
import os
import queue
import sys
import threading

first, second = threading.Lock(), threading.RLock()
both_hold = threading.Barrier(2)


def start(function):
    thread = threading.Thread(target=function, name=function.__name__, daemon=True)
    thread.start()
    return thread


def order():
    def transfer():
        with first:  # transfer takes
            both_hold.wait()
            with second:  # transfer wants
                pass

    def audit():
        with second:  # audit takes
            both_hold.wait()
            with first:  # audit wants
                pass

    start(transfer)
    start(audit)


def join():
    def helper():
        with first:
            pass

    def boss():
        with first:
            start(helper).join()

    start(boss)


def mutex():
    keeps_gil, drops_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
    native = ctypes.create_string_buffer(64)

    def receiver():
        drops_gil.pthread_mutex_lock(native)
        both_hold.wait()
        while True:
            pass

    start(receiver)
    both_hold.wait()
    print("ready", flush=True)
    keeps_gil.pthread_mutex_lock(native)  # keeps the GIL


def fork():
    def keeper():
        with first:
            both_hold.wait()
            threading.Event().wait()

    start(keeper)
    both_hold.wait()
    if not os.fork():
        with first:  # inherited
            pass


def processes():
    forks = multiprocessing.get_context("fork")
    locks, barrier = [forks.Lock(), forks.Lock()], forks.Barrier(2)

    def work(mine, theirs):
        with mine:
            barrier.wait()
            with theirs:
                pass

    forks.Process(target=work, args=locks, daemon=True).start()
    forks.Process(target=work, args=locks[::-1], daemon=True).start()


def healthy():
    """The locks are taken in both orders, but never at once. The queue is full, but read."""
    turn = threading.Lock()

    def forwards():
        while True:
            with turn, first, second:
                os.sched_yield()

    def backwards():
        while True:
            with turn, second, first:
                os.sched_yield()

    def either():
        while True:
            with first:
                os.sched_yield()
            with second:
                os.sched_yield()

    items, never = queue.Queue(1), threading.Event()

    def producer():
        while True:
            items.put(1)

    def consumer():
        while items.get():
            never.wait(0.002)

    for function in forwards, backwards, either, producer, consumer:
        start(function)


globals()[sys.argv[1]]()
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
