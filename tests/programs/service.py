"""A Flask service with one endpoint that keeps the GIL in a native call."""

import ctypes
import os

from flask import Flask

app = Flask(__name__)
libc = ctypes.PyDLL(None)


@app.route("/")
def index():
    return f"{os.getpid()} {os.getuid()}"


@app.route("/slow")
def slow():
    libc.usleep(300_000)  # the slow line
    return "done"
