"""1,000 attaches to programs that run on small stacks."""

import os
import subprocess
from pathlib import Path

import pytest
from attach_support import running, visit
from support import PYTHON
from test_attach_safety import SMALL_STACKS, die_at_every_step, on_small_stack


@pytest.fixture(scope="module")
def go_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    source = Path(__file__).with_name("attach_goroutines.go")
    environment = {**os.environ, "GO111MODULE": "off", "GOCACHE": str(folder / "cache")}
    command = ["go", "build", "-buildmode=c-shared", "-o", folder / "work.so", source]
    subprocess.run(command, check=True, env=environment)
    return folder / "work.so"


def inside_go(library, depth):
    source = f"import ctypes; print(ctypes.CDLL('{library}').Work({depth}))"
    return running(*PYTHON, "-c", source, says="0")


@pytest.mark.parametrize("depth", [0, 2, 4, 8, 16, 30])
def test_inside_go(go_library, depth):
    with inside_go(go_library, depth) as program:
        for _ in range(50):
            visit(program.pid)


def test_killed_inside_go(go_library):
    with inside_go(go_library, 4) as program:
        assert die_at_every_step(program.pid) > 20


@pytest.mark.parametrize("thread", ["main", "other"])
@pytest.mark.parametrize("place", SMALL_STACKS)
def test_on_a_small_stack(place, thread):
    with on_small_stack(place, thread) as program:
        for _ in range(100):
            visit(program.pid)


def test_among_greenlets():
    source = """if True:
        import greenlet, select
        def descend(depth):
            if depth:
                # Calling through map() puts C frames on the stack, which greenlet moves about.
                return sum(map(descend, [depth - 1])) + depth
            while not select.select([0], [], [], 0.0001)[0]:
                main.switch()
            return 0
        main, wrong = greenlet.getcurrent(), 0
        alive = {greenlet.greenlet(descend): depth for depth in range(20)}
        print("ready", flush=True)
        while alive:
            for each, depth in list(alive.items()):
                result = each.switch(depth)
                if each.dead:
                    wrong += result != sum(range(alive.pop(each) + 1))
        print(wrong)
        """
    with running(*PYTHON, "-c", source, says="0") as program:
        for _ in range(100):
            visit(program.pid)
