"""One thread waits in each way, until the main thread ends the wait.

A thread is named after the comment on its line, and the line that wakes it has "wakes" and that
name. The program prints "ready", starts on a line of input, and ends with what it measured.
"""

import concurrent.futures
import importlib
import json
import logging
import multiprocessing
import os
import queue
import select
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

HELD_FOR = 0.05
SECRET = b"top secret"
lock, recursive, condition = threading.Lock(), threading.RLock(), threading.Condition()
slots, event, barrier = threading.Semaphore(0), threading.Event(), threading.Barrier(2)
jobs, simple, full = queue.Queue(), queue.SimpleQueue(), queue.Queue(1)
future, handler = concurrent.futures.Future(), logging.NullHandler()
handler.lock = threading.RLock()
forks = multiprocessing.get_context("fork")
process_lock, process_slots = forks.Lock(), forks.Semaphore(0)
may_end, importing, may_import = threading.Event(), threading.Event(), threading.Event()
measured = {}


def connection():
    client = socket.create_connection(server.getsockname())
    return client, server.accept()[0]


def wait_for_condition():
    with condition:
        condition.wait()  # condition


def shake_hands():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.wrap_socket(secure, server_hostname="localhost")  # tls
    except OSError:
        pass


def measure(name, wait):
    start = time.monotonic_ns()
    measured[name] = None
    wait()
    measured[name] = time.monotonic_ns() - start


def is_asleep(thread):
    stat = Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
    return thread.name in measured and stat.rpartition(")")[2].split()[0] == "S"


print("ready", flush=True)
sys.stdin.readline()

server, listener = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
(client, served), (patient, slow), (secure, silent) = connection(), connection(), connection()
patient.settimeout(600)
(reading, writing), (watched, poked), (clogged, clogging) = os.pipe(), os.pipe(), os.pipe()
os.set_blocking(clogging, False)
os.write(clogging, bytes(1 << 21))
os.set_blocking(clogging, True)
poller = select.epoll()
poller.register(watched)
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
for each in lock, recursive, handler.lock, process_lock:
    each.acquire()
full.put(0)
ending = threading.Thread(target=may_end.wait, name="ending")
ending.start()
Path("slow_module.py").write_text("import __main__ as m; m.importing.set(); m.may_import.wait()")
sys.path.insert(0, ".")
importer = threading.Thread(target=importlib.import_module, args=["slow_module"], name="importer")
importer.start()
importing.wait()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

WAITS = {
    "lock": lambda: lock.acquire(),  # lock
    "rlock": lambda: recursive.acquire(timeout=600),  # rlock
    "condition": wait_for_condition,
    "semaphore": lambda: slots.acquire(),  # semaphore
    "event": lambda: event.wait(600),  # event
    "barrier": lambda: barrier.wait(),  # barrier
    "queue": lambda: jobs.get(),  # queue
    "simple_queue": lambda: simple.get(),  # simple_queue
    "full_queue": lambda: full.put(1),  # full_queue
    "future": lambda: future.result(),  # future
    "join": lambda: ending.join(),  # join
    "import": lambda: importlib.import_module("slow_module"),  # import
    "logging": lambda: handler.acquire(),  # logging
    "process_lock": lambda: process_lock.acquire(),  # process_lock
    "process_semaphore": lambda: process_slots.acquire(),  # process_semaphore
    "client": lambda: client.recv(9),  # client
    "served": lambda: served.recv(9),  # served
    "timeout": lambda: patient.recv(9),  # timeout
    "tls": shake_hands,
    "accept": lambda: listener.accept(),  # accept
    "pipe": lambda: os.read(reading, 9),  # pipe
    "full_pipe": lambda: os.write(clogging, SECRET),  # full_pipe
    "select": lambda: select.select([watched], [], []),  # select
    "epoll": lambda: poller.poll(),  # epoll
    "child": lambda: child.wait(),  # child
    "signal": lambda: signal.sigwait([signal.SIGUSR1]),  # signal
}
threads = {
    name: threading.Thread(target=measure, args=(name, wait), name=name)
    for name, wait in WAITS.items()
}
for thread in threads.values():
    thread.start()
# One that sleeps for the GIL is awake again once this thread has let go of it.
calm = 0
while calm < 5:
    time.sleep(0.002)
    calm = calm + 1 if all(map(is_asleep, threads.values())) else 0
time.sleep(HELD_FOR)

lock.release()  # wakes lock
recursive.release()  # wakes rlock
with condition:
    condition.notify()  # wakes condition
slots.release()  # wakes semaphore
event.set()  # wakes event
barrier.wait()  # wakes barrier
jobs.put(1)  # wakes queue
simple.put(1)  # wakes simple_queue
full.get()  # wakes full_queue
future.set_result(1)  # wakes future
handler.release()  # wakes logging
process_lock.release()  # wakes process_lock
process_slots.release()  # wakes process_semaphore
may_end.set()
may_import.set()
for end in client, served, slow:
    end.send(SECRET)
silent.close()
socket.create_connection(listener.getsockname()).close()
os.write(writing, SECRET)
os.write(poked, b"x")
child.stdin.close()
signal.pthread_kill(threads["signal"].ident, signal.SIGUSR1)
os.read(clogged, 1 << 20)
for thread in threads.values():
    thread.join()

ports = {"server": server.getsockname()[1], "listener": listener.getsockname()[1]}
print(json.dumps({"waits": measured, "least": HELD_FOR * 1e9, **ports}), flush=True)
sys.stdin.readline()
os._exit(0)
