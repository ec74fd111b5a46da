"""What the binding tests share: two CPUs to bind to, and a program that does as it is told."""

import contextlib
import os
import shutil
import subprocess

import pytest
from support import TREADLE, compiled

CPUS = sorted(os.sched_getaffinity(0))[:2]
A, B = CPUS[0], CPUS[-1]
BOTH = {A, B}
# Every run is confined to those two, and its order is B, A: never the order of their numbers.
CONFINED = ["taskset", "-c", f"{A},{B}"]
SCT = f"L{B},{A}c0-1"

needs_erl = pytest.mark.skipif(not shutil.which("erl"), reason="erl is not installed")


@contextlib.contextmanager
def running(*command, **options):
    """A process with pipes, which is expected to end when its input does."""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process = subprocess.Popen([str(word) for word in command], text=True, **pipes, **options)
    try:
        yield process
        process.said = process.communicate(timeout=30)[1]
    finally:
        process.kill()
        process.wait()


class Puppet:
    """Drives tests/programs/bind_puppet.c. Masks come from the kernel, not from the program."""

    def __init__(self, process):
        self.process = process
        (self.pid,) = self.tell(0, "pid")
        self.tids = [self.pid]

    def tell(self, thread, *words):
        print(thread, *words, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return [int(word) for word in answer.split()]

    def start(self, how="start", by=0):
        """Starts a thread and returns the mask that it had at its first instruction."""
        tid, *mask = self.tell(by, how)
        self.tids.append(tid)
        return set(mask)

    def end(self, thread):
        self.tell(thread, "end")
        self.tids[thread] = None

    def masks(self):
        return [os.sched_getaffinity(tid) for tid in self.tids if tid]


@contextlib.contextmanager
def puppet(*options, front=(), flags=(), program=None, wrapper=CONFINED):
    """The puppet under `treadle run --bind db` with the options, or alone for `None`."""
    run = [] if options == (None,) else [TREADLE, "run", "+sbt", "db", "+sct", SCT, *options, "--"]
    with running(*wrapper, *run, *front, program or compiled("bind_puppet", *flags)) as process:
        yield Puppet(process)
    assert process.returncode == 0, process.said
