"""usage: serve.py LOOP. FastAPI under uvicorn. Prints its port, and serves until a signal."""

import socket
import sys

import uvicorn
from fastapi import FastAPI


async def item(number: int) -> int:
    return number


app = FastAPI()
app.get("/items/{number}")(item)
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
uvicorn.run(app, fd=listener.fileno(), loop=sys.argv[1], log_level="warning")
