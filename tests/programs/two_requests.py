"""Two requests wait for a lock in turn. Each is named only at its end."""

import threading
import time

import treadle

lock = threading.Lock()


def other(held):
    with lock:
        held.set()
        time.sleep(0.4)


def wanted(held):
    with lock:
        held.set()
        time.sleep(0.3)


for hold in other, wanted:
    held = threading.Event()
    owner = threading.Thread(target=hold, args=[held], name=f"owner-{hold.__name__}")
    owner.start()
    held.wait()
    request = treadle.span("GET (unfinished)").__enter__()
    with lock:
        request.end_as(f"GET /{hold.__name__}")
    owner.join()
