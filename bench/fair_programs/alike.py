"""Threads that all do the same, which leaves a GIL policy nothing to improve.

usage: alike.py THREADS ROUNDS WORK none|write|socket    the last is the call after each round
"""

import json
import os
import socket
import sys
import threading
import time

count, rounds, work = map(int, sys.argv[1:4])
call = sys.argv[4]
sink = os.open(os.devnull, os.O_WRONLY)


def repeat(line: socket.socket) -> None:
    for _ in range(rounds):
        for _ in range(work):
            pass
        if call == "write":
            os.write(sink, b"x")
        elif call == "socket":
            line.send(b"x")
            line.recv(1)


lines = [line for _ in range(count) for line in socket.socketpair()]
threads = [threading.Thread(target=repeat, args=(line,)) for line in lines[:count]]
start = time.perf_counter()
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps({"seconds": time.perf_counter() - start}))
