"""A random mix of everything that touches the GIL. It exits with 0 only if every part advanced.

usage: mix.py SEED SECONDS
"""

import asyncio
import ctypes
import faulthandler
import hashlib
import os
import queue
import random
import signal
import socket
import sys
import threading
import time
import warnings

seed, seconds = int(sys.argv[1]), float(sys.argv[2])
faulthandler.dump_traceback_later(seconds + 60, exit=True)
warnings.simplefilter("ignore", DeprecationWarning)
sink = os.open(os.devnull, os.O_WRONLY)
lock, shared = threading.Lock(), [0]


def compute(dice):
    for _ in range(dice.choice([100, 10_000, 200_000])):
        pass


def release_briefly(dice):
    compute(dice)
    os.write(sink, b"x")


def sleep(dice):
    time.sleep(dice.choice([0, 1e-5, 1e-3]))


def hold_natively(dice):
    ctypes.PyDLL(None).usleep(dice.choice([50, 2000, 12_000]))


def hash_unlocked(dice):
    assert hashlib.sha256(bytes(100_000)).hexdigest().startswith("9192c25b")


def count_under_lock(dice):
    with lock:
        before = shared[0]
        release_briefly(dice)
        assert shared[0] == before
        shared[0] += 1


def converse(dice):
    ours, theirs = socket.socketpair()
    heard = queue.Queue()
    thread = threading.Thread(target=lambda: [heard.put(theirs.recv(1)) for _ in range(3)])
    with ours, theirs:
        thread.start()
        for word in (b"a", b"b", b"c"):
            ours.send(word)
            assert heard.get() == word
        thread.join()


def use_executor(dice):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(None, sum, range(1000))

    assert asyncio.run(main()) == 499_500


def call_from_c(dice):
    libc, thread, called = ctypes.CDLL(None), ctypes.c_void_p(), []
    start = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(called.append)
    assert libc.pthread_create(ctypes.byref(thread), None, start, None) == 0
    assert libc.pthread_join(thread, None) == 0
    assert called


def change_interval(dice):
    sys.setswitchinterval(dice.choice([1e-6, 1e-4, 5e-3, 5e-3, 2e-2]))
    time.sleep(0.02)


def send_signal(dice):
    signal.pthread_kill(dice.choice(threads).ident, signal.SIGUSR1)
    time.sleep(0.001)


def fork(dice):
    pid = os.fork()
    if not pid:
        signal.alarm(30)
        thread = threading.Thread(target=compute, args=(dice,))
        thread.start()
        compute(dice)
        thread.join()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def repeat(job, dice, finished):
    job(dice)
    while time.monotonic() < end:
        job(dice)
    finished.append(job)
    # Until then a signal may still be aimed at this thread.
    everybody.wait()


def repeat_for_ever(job, dice):
    while True:
        job(dice)


def fail(failure):
    sys.__excepthook__(failure.exc_type, failure.exc_value, failure.exc_traceback)
    os._exit(1)


threading.excepthook = fail
signal.signal(signal.SIGUSR1, lambda *_: None)
chance, done = random.Random(seed), []
JOBS = [compute, release_briefly, sleep, hold_natively, hash_unlocked, count_under_lock]
JOBS += [converse, use_executor, call_from_c, change_interval]
jobs = chance.choices(JOBS, k=chance.choice([2, 5, 12, 24]))
end, everybody = time.monotonic() + seconds, threading.Barrier(len(jobs) + 1)
threads = [
    threading.Thread(target=repeat, args=(job, random.Random(chance.random()), done))
    for job in jobs
]
for job in chance.choices([compute, release_briefly, sleep], k=chance.randrange(4)):
    threading.Thread(target=repeat_for_ever, args=(job, random.Random(seed)), daemon=True).start()
for each in threads:
    each.start()
repeat(chance.choice([fork, send_signal, sleep, compute]), chance, done)
for each in threads:
    each.join()
assert len(done) == len(jobs) + 1
print("finished")
