"""A web server beside one busy thread, and a client that times its requests.

usage: serve.py flask|asyncio SECONDS
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

BODY = {"items": list(range(20))}


def start_busy_thread() -> None:
    def spin() -> None:
        while True:
            pass

    threading.Thread(target=spin, name="spin-0", daemon=True).start()


def serve_flask(listener: socket.socket) -> None:
    # Debian's copies are pure Python, so every interpreter can use them.
    sys.path.append("/usr/lib/python3/dist-packages")
    sys.dont_write_bytecode = True
    flask, gunicorn = __import__("flask"), __import__("gunicorn.app.base").app.base

    class Server(gunicorn.BaseApplication):  # type: ignore[name-defined,misc]
        def load_config(self) -> None:
            self.cfg.set("bind", f"fd://{listener.fileno()}")
            self.cfg.set("threads", 4)
            self.cfg.set("loglevel", "error")

        def load(self) -> Any:
            # Flask 2.2 finds its folders and builds routes by means that Python 3.14 removed.
            app = flask.Flask("bench", root_path="/", instance_path="/", static_folder=None)
            app.before_request(lambda: flask.jsonify(BODY))
            start_busy_thread()
            return app

    Server().run()


def serve_asyncio(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while await reader.read(4096):
            body = await asyncio.get_running_loop().run_in_executor(None, json.dumps, BODY)
            writer.write(f"HTTP/1.1 200 OK\r\n\r\n{body}\n".encode())

    async def main() -> None:
        await (await asyncio.start_unix_server(answer, sock=listener)).serve_forever()

    start_busy_thread()
    asyncio.run(main())


def request(line: socket.socket) -> float:
    start, reply = time.perf_counter(), b""
    line.send(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n")
    while not reply.endswith(b"}\n"):
        part = line.recv(4096)
        if not part:
            sys.exit(f"the server hung up after {reply!r}")
        reply += part
    return time.perf_counter() - start


def measure(line: socket.socket, seconds: float) -> list[float]:
    for _ in range(3):
        request(line)
    latencies, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        latencies.append(request(line))
        time.sleep(0.002)
    return latencies


def main() -> None:
    listener, line = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind("")
    listener.listen()
    line.connect(listener.getsockname())
    server = os.fork()
    if not server:
        os.setpgid(0, 0)
        {"flask": serve_flask, "asyncio": serve_asyncio}[sys.argv[1]](listener)
    listener.close()
    try:
        print(json.dumps({"latencies": measure(line, float(sys.argv[2]))}))
    finally:
        os.killpg(server, signal.SIGKILL)


main()
