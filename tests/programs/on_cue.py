"""Has a thread that wakes every 2 ms, and does what each line of its input says."""

import ctypes
import os
import sys
import threading
import time

libc = ctypes.PyDLL(None)  # unlike CDLL, it keeps the GIL
cache_lock = threading.Lock()


def tick():
    while True:
        time.sleep(0.002)  # the ticker's line


def hold(seconds):
    libc.usleep(int(float(seconds) * 1e6))  # the holding line


def lock(seconds):
    def reader():
        with cache_lock:  # the waiting line
            pass

    with cache_lock:
        threading.Thread(target=reader, name="reader", daemon=True).start()
        time.sleep(float(seconds))  # the locking line


def threads(names):
    for name in names.split():
        thread = threading.Thread(target=time.sleep, args=(0.002,), name=name)
        thread.start()
        thread.join()


def stay(name):
    threading.Thread(target=tick, name=name.encode().decode("unicode_escape"), daemon=True).start()


def release(times):
    for _ in range(int(times)):
        os.write(1, b"")


def finish(status):
    sys.exit(int(status))


stay("ticker")
print("ready", flush=True)
for line in sys.stdin if len(sys.argv) == 1 else open(sys.argv[1]):
    word, _, rest = line.strip().partition(" ")
    globals()[word](rest)
    print("did", word, flush=True)
