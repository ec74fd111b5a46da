"""What top and watch cost on a gunicorn that answers 1,000 requests a second.

With --minutes N, it instead follows their memory for that long, while workers are recycled and
threads come and go.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from common import TREADLE, table

RATE = 1000
CLIENTS = 4


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    if environ["PATH_INFO"] == "/thread":
        thread = threading.Thread(target=time.sleep, args=(0.001,))
        thread.start()
        thread.join()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]


class Load:
    """Sends requests at a steady rate, over a few connections in turn."""

    def __init__(self, port: int, thread_every: int) -> None:
        self.port, self.thread_every = port, thread_every
        self.connections: dict[int, socket.socket] = {}
        self.answered = 0

    def ask(self, number: int) -> None:
        path = "/thread" if self.thread_every and number % self.thread_every == 0 else "/"
        slot = number % CLIENTS
        if slot not in self.connections:
            self.connections[slot] = socket.create_connection(("127.0.0.1", self.port), 30)
        connection, reply = self.connections[slot], b""
        with contextlib.suppress(OSError):
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
            while not reply.endswith(b"ok") and (more := connection.recv(4096)):
                reply += more
        if reply.endswith(b"ok"):
            self.answered += 1
        else:  # the worker was recycled
            self.connections.pop(slot).close()

    def run(self, seconds: float) -> float:
        """Returns the requests answered each second."""
        start, before, number = time.monotonic(), self.answered, 0
        while (elapsed := time.monotonic() - start) < seconds:
            time.sleep(max(number / RATE - elapsed, 0))
            self.ask(number)
            number += 1
        return (self.answered - before) / elapsed


def drain(terminal: int, seen: list[bytes]) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(terminal, 65536):
            seen[0] = (seen[0] + data)[:4096]


def scrape(seen: list[bytes], done: threading.Event) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not done.wait(5):
        if url := re.search(rb"http://127.0.0.1:\d+/metrics", seen[0]):
            opener.open(url[0].decode()).read()


@contextlib.contextmanager
def served(tool: Sequence[object], churn: bool) -> Iterator[tuple[int, Load]]:
    """Runs the service under a tool, on a terminal. Gives the tool's process id."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    command = [*tool, "gunicorn", "--bind", f"fd://{listener.fileno()}", "--workers", 2]
    command += ["--threads", 4, "--pythonpath", Path(__file__).resolve().parent, "live:app"]
    command += ["--max-requests", 3000] if churn else []
    terminal, inside = pty.openpty()
    settings = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "COLUMNS": "160", "LINES": "50"}
    seen, done = [b""], threading.Event()
    with listener, tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=inside,
            stdout=inside,
            stderr=inside,
            pass_fds=[listener.fileno()],
            cwd=folder,
            env={**os.environ, **settings},
            start_new_session=True,
        )
        os.close(inside)
        threading.Thread(target=drain, args=(terminal, seen), daemon=True).start()
        threading.Thread(target=scrape, args=(seen, done), daemon=True).start()
        try:
            yield process.pid, Load(listener.getsockname()[1], 20 if churn else 0)
        finally:
            done.set()
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def cpu_seconds(pid: int) -> float:
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


TOOLS: dict[str, list[object]] = {
    "treadle watch": [TREADLE, "watch", "--listen", "127.0.0.1:0", "--"],
    "treadle top": [TREADLE, "top", "--"],
    "py-spy top --gil": ["py-spy", "top", "--gil", "--subprocesses", "--"],
}


def cost() -> None:
    rows = []
    for name, tool in TOOLS.items():
        if not shutil.which(str(tool[0])):
            print(f"Not found: {tool[0]}\n")
            continue
        with served(tool, churn=False) as (pid, load):
            load.run(3)
            start, before = time.monotonic(), cpu_seconds(pid)
            rate = load.run(15)
            share = (cpu_seconds(pid) - before) / (time.monotonic() - start)
            rows.append([name, f"{rate:.0f}", f"{share:.2%}", f"{megabytes(pid):.1f} MB"])
    table(["tool", "requests a second", "share of a core", "memory"], rows)


def memory(name: str, minutes: float) -> None:
    rows = []
    with served(TOOLS[f"treadle {name}"], churn=True) as (pid, load):
        for tenth in range(1, 11):
            start, before = time.monotonic(), cpu_seconds(pid)
            rate = load.run(minutes * 6)
            share = (cpu_seconds(pid) - before) / (time.monotonic() - start)
            sizes = [f"{megabytes(pid, field):.2f} MB" for field in ("VmRSS", "RssAnon")]
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))
            rows.append([f"{minutes * tenth / 10:g}", f"{rate:.0f}", f"{share:.2%}", *sizes])
            rows[-1].append(str(descriptors))
    header = [
        "minute",
        "requests a second",
        "share of a core",
        "memory",
        "of it heap",
        "open files",
    ]
    table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--tool", choices=["watch", "top"], default="watch")
    arguments = parser.parse_args()
    if arguments.minutes:
        memory(arguments.tool, arguments.minutes)
    else:
        cost()
