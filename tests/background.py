"""Programs that keep running while a test talks to them: treadle, servers and terminals."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

from support import PYTHON, TREADLE, eventually

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Job:
    """A command in a process group of its own, which is ended with the `with` block."""

    def __init__(self, *words, log="job.log", **options):
        self.path = Path(log)
        with self.path.open("w") as file:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()

    def log(self):
        return self.path.read_text(errors="replace")

    def expect(self, pattern, count=1):
        """Waits until the log matches so many times, and returns the last of them."""

        def find():
            return list(re.finditer(pattern, self.log()))[count - 1 : count]

        return eventually(find, explain=self.log)[0]

    def say(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def finish(self, number=None):
        """Sends the signal, or else ends the input, and returns the exit status."""
        if number:
            self.process.send_signal(number)
        else:
            self.process.stdin.close()
        return self.process.wait(60)


class Watch(Job):
    def __init__(self, *words, **options):
        super().__init__(TREADLE, "watch", "--listen", "127.0.0.1:0", *words, **options)

    def url(self):
        return self.expect(r"metrics are at (\S+)")[1]

    def metrics(self):
        """Each series, as it is written, with its value."""
        lines = get(self.url()).splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in pairs}

    def total(self, name):
        return sum(value for key, value in self.metrics().items() if key.split("{")[0] == name)


def get(url):
    with LOOPBACK.open(url, timeout=30) as reply:
        return reply.read().decode()


@contextlib.contextmanager
def listener():
    """A socket for a server to inherit, so that requests queue until it is ready, and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.fileno(), f"http://127.0.0.1:{server.getsockname()[1]}"


def gunicorn(fd, *options):
    return [*PYTHON, "-m", "gunicorn", "--bind", f"fd://{fd}", *options, "service:app"]


def line_with(path, comment):
    """The number of the line that ends in this comment."""
    lines = Path(path).read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return number
