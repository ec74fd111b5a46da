"""
usage: attach_busy.py threads|single

Allocates, imports, forks, computes and blocks until its input ends, checking every result.
"""

import ctypes
import hashlib
import importlib
import itertools
import math
import os
import select
import signal
import sys
import threading
import time
import traceback
import warnings
import zlib

warnings.simplefilter("ignore", DeprecationWarning)
libc = ctypes.CDLL(None, use_errno=True)
libc.malloc.restype = ctypes.c_void_p
DATA = bytes(range(256)) * 2000
signals = []


def allocate():
    blocks = [libc.malloc(size) for size in range(1, 300_000, 3000)]
    for block in blocks:
        libc.free(ctypes.c_void_p(block))
    return sum(len(bytes(size)) for size in range(0, 200_000, 5000))


def load():
    sys.modules.pop("colorsys", None)
    library = ctypes.CDLL("libresolv.so.2")
    libc.dlclose(ctypes.c_void_p(library._handle))
    return importlib.import_module("colorsys").rgb_to_hsv(0.2, 0.4, 0.4)


def fork():
    child = os.fork()
    if not child:
        time.sleep(0.001)
        os._exit(7)
    return os.waitpid(child, 0)[1]


def compute():
    """Keeps live values in the vector registers."""
    total = sum(math.sin(i) * math.sqrt(i) for i in range(3000))
    return total, hashlib.sha512(DATA).digest(), zlib.crc32(DATA), DATA.find(b"\1\0")


def block():
    start = time.monotonic()
    time.sleep(0.002)
    with select.epoll() as poller:
        poller.poll(0.002)
    threading.Event().wait(0.002)
    return time.monotonic() - start >= 0.006


def interrupt():
    signals.clear()
    os.kill(os.getpid(), signal.SIGUSR1)
    while not signals:
        time.sleep(0.001)
    return len(signals), signal.pthread_sigmask(signal.SIG_BLOCK, [])


def repeat(*jobs):
    expected = {job: job() for job in jobs}
    for job in itertools.cycle(jobs):
        assert job() == expected[job], job
        if select.select([0], [], [], 0)[0]:
            return


def fail(arguments):
    traceback.print_exception(*arguments[:3])
    os._exit(1)


signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
threading.excepthook = fail
print("ready", flush=True)
if sys.argv[1] == "single":
    repeat(allocate, load, fork, compute, block, interrupt)
else:
    # One thread loads and forks: a fork during another's dlopen can hang without treadle.
    groups = [(allocate,), (load, fork), (compute,), (block,)]
    threads = [threading.Thread(target=repeat, args=jobs) for jobs in groups]
    for thread in threads:
        thread.start()
    repeat(interrupt, block)
    for thread in threads:
        thread.join()
print("unharmed")
