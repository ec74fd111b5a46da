"""Two workers without a GIL, held up in the way that the first argument names."""

import gc
import os
import sys
import threading
import time
import warnings

shared = list(range(200_000))
done = threading.Event()


def private():
    own = list(shared)
    while not done.is_set():
        own.reverse()  # private


def one_list():
    while not done.is_set():
        shared.reverse()  # shared


def long_call():
    while not done.is_set():
        sum(range(5_000_000))  # long call


def collect():
    heap = [[] for _ in range(500_000)]
    for _ in range(5):
        time.sleep(0.01)
        gc.collect()  # collect
    return heap


def fork():
    for _ in range(5):
        if not (child := os.fork()):  # fork
            os._exit(0)
        os.waitpid(child, 0)


def change_type():
    class Shape:
        pass

    class Circle(Shape):
        pass

    for _ in range(5):
        time.sleep(0.01)
        Circle.__bases__ = (Shape,)  # change


def rest():
    time.sleep(0.3)


warnings.simplefilter("ignore")
gc.disable()
work, disturb = (globals()[name] for name in sys.argv[1:3])
if sys.argv[3:]:
    print("ready", flush=True)
    sys.stdin.readline()
workers = [threading.Thread(target=work, name=f"worker-{number}") for number in range(2)]
for worker in workers:
    worker.start()
disturb()
done.set()
for worker in workers:
    worker.join()
print("done", flush=True)
