"""The convoy effect: an echo thread queues behind busy threads after every system call.

usage: convoy.py [BUSY_THREADS [SECONDS [CLIENT_PAUSE_SECONDS]]]
Right answer: a `convoy` finding, with the blame on spin().
Prints the client's rate and latency, and how much work the busy threads did.
"""

import json
import os
import socket
import sys
import threading
import time

busy, seconds, pause = list(map(float, sys.argv[1:])) + [1, 2, 0][len(sys.argv) - 1 :]
server, client = socket.socketpair()
result_in, result_out = os.pipe()

if os.fork() == 0:
    server.close()
    latencies, start = [], time.perf_counter()
    while time.perf_counter() - start < seconds:
        sent = time.perf_counter()
        client.send(b"x")
        client.recv(1)
        latencies.append(time.perf_counter() - sent)
        if pause:
            time.sleep(pause)
    latencies.sort()
    os.write(
        result_out,
        json.dumps(
            {
                "requests_per_s": len(latencies) / (time.perf_counter() - start),
                "p50_us": latencies[len(latencies) // 2] * 1e6,
                "p99_us": latencies[len(latencies) * 99 // 100] * 1e6,
            }
        ).encode(),
    )
    os._exit(0)

client.close()
done, turns = False, []


def spin() -> None:
    count = 0
    while not done:
        count += 1
    turns.append(count)


spinners = [threading.Thread(target=spin, name=f"spin-{i}") for i in range(int(busy))]
began = time.perf_counter()
for thread in spinners:
    thread.start()
while server.recv(1):
    server.send(b"x")
done = True
for thread in spinners:
    thread.join()
rate = sum(turns) / (time.perf_counter() - began)
os.wait()
print(json.dumps({**json.loads(os.read(result_in, 4096)), "busy_turns_per_s": rate}))
