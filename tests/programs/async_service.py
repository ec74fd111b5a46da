"""usage: async_service.py LOOP. FastAPI under uvicorn, with a handler for each way to block."""

import asyncio
import socket
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import uvicorn
from fastapi import FastAPI
from treadle.middleware import ASGIMiddleware


class Slow(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2)
        self.send_response_only(204)
        self.end_headers()


backend = HTTPServer(("127.0.0.1", 0), Slow)
threading.Thread(target=backend.serve_forever, daemon=True).start()
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
app = FastAPI()
app.add_middleware(ASGIMiddleware)


@app.get("/items/{number}")
async def healthy(number: int):
    await asyncio.sleep(number / 1000)
    return number


@app.get("/sleeps")
async def sleeps():
    time.sleep(0.2)  # sleeps


@app.get("/computes")
async def computes():
    start = time.monotonic()
    any(time.monotonic() - start > 0.2 for _ in iter(int, 1))  # computes


@app.get("/calls")
async def calls():
    client.open(f"http://127.0.0.1:{backend.server_port}").close()  # calls


listener = socket.create_server(("127.0.0.1", 0))
print(f"serving http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.run(app, fd=listener.fileno(), loop=sys.argv[1], log_level="warning")
