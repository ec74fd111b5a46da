"""The scenes of programs/beam_scenes.erl, on the erl that $ERL names, if it is set."""

import functools
import json
import os
import shutil
import subprocess
import tempfile

import pytest
from attach_support import running, visit
from support import PROGRAMS, SCRATCH, compiled, report

ERL = os.environ.get("ERL", "erl")
needs_erl = pytest.mark.skipif(not shutil.which(ERL), reason="erl is not installed")


def evaluate(expression):
    command = [ERL, "-noshell", "-eval", f"{expression}, halt()."]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@functools.cache
def built():
    """The folder of the module, and the NIF library without its suffix."""
    folder = tempfile.mkdtemp(dir=SCRATCH.name)
    source = PROGRAMS / "beam_scenes.erl"
    root = evaluate(
        f'{{ok, _}} = compile:file("{source}", [{{outdir, "{folder}"}}]),'
        "io:put_chars(code:root_dir())"
    )
    nifs = compiled("beam_nifs", "-g", "-shared", "-fPIC", f"-I{root}/usr/include")
    shutil.copy(nifs, f"{folder}/nifs.so")
    return folder, f"{folder}/nifs"


def scene(name, *flags):
    folder, nifs = built()
    start = ["-noshell", "-pa", folder, "-run", "beam_scenes", "main", name]
    return running("env", f"NIFS={nifs}", ERL, *flags, "+S", "2:2", *start)


def figures(erl):
    """The rounds done so far, and then [active, total] by scheduler_wall_time for each."""
    print(file=erl.stdin, flush=True)
    return json.loads(erl.stdout.readline())


def seen(erl, wanted, first=400):
    """Records ever longer until `wanted` finds something in the report, and returns both."""
    for milliseconds in first, 2 * first, 4 * first, 8 * first:
        visit(erl.pid, f"{milliseconds}ms")
        result = report("out.treadle")
        if found := wanted(result):
            return result, found
    raise AssertionError(result)
