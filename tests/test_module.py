"""The `treadle` Python module, apart from what its spans put in a trace."""

import json
import subprocess
from pathlib import Path

import pytest
from support import MODULE, PYTHON, PYTHONS, report, script


def run(*command, status=0):
    done = subprocess.run(command, env=MODULE, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("version", sorted(PYTHONS))
def test_one_binary_serves_every_python(version):
    program = """
        import sys
        gil = getattr(sys, "_is_gil_enabled", bool)
        before = gil()
        import treadle
        assert gil() == before and not treadle.is_recording()

        name = "".join(["wo", "rk"])
        references = sys.getrefcount(name)
        for _ in range(1000):
            with treadle.span(name):
                pass
        assert references == sys.getrefcount(name)
        for mistake in (lambda: treadle.span(7)), treadle.Span, (lambda: treadle.span("x")(7)):
            try:
                mistake()
            except TypeError as error:
                print(error)
        with treadle.span("passes errors on"):
            raise SystemExit(3)
    """
    done = run(PYTHONS[version][0], "-Werror", script(program), status=3)
    assert (len(done.stdout.splitlines()), done.stderr) == (3, "")


def test_a_decorated_function_stays_what_it_was():
    program = """
        import asyncio, inspect, treadle
        mark = treadle.span("work")

        @mark
        def plain(a, *, b=2):
            "Adds."
            return a + b

        @mark
        def generator():
            return (yield 1)

        @mark
        async def async_generator():
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
            finally:
                print("closed")

        @mark
        async def coroutine():
            items = async_generator()
            print(await items.asend(None), await items.asend(2), await items.athrow(KeyError()))
            await items.aclose()
            return [item async for item in async_generator()]

        assert (plain(1, b=3), plain.__doc__) == (4, "Adds.")
        assert str(inspect.signature(plain)) == "(a, *, b=2)"
        assert inspect.isgeneratorfunction(generator) and list(generator()) == [1]
        assert inspect.iscoroutinefunction(coroutine)
        print(asyncio.run(coroutine()))
    """
    assert run(*PYTHON, script(program)).stdout == "1 2 caught\nclosed\nclosed\n[1, None]\n"


def test_a_block_is_recorded_and_an_old_trace_is_kept():
    program = """
        import json, threading, time, treadle
        with treadle.record("block.treadle") as recording:
            assert treadle.is_recording()
            inside = threading.Thread(target=time.sleep, args=[0.05], name="inside")
            inside.start()
            inside.join()
        assert not treadle.is_recording()
        threading.Thread(target=int, name="after").start()
        print(json.dumps(recording.report()))
        for path in "block.treadle", "missing/folder.treadle":
            try:
                treadle.record(path).__enter__()
            except (FileExistsError, RuntimeError) as error:
                print(repr(error))
    """
    result, exists, missing = run(*PYTHON, script(program)).stdout.splitlines()
    assert json.loads(result) == report("block.treadle")
    assert {each["name"] for each in json.loads(result)["threads"]} == {"MainThread", "inside"}
    assert "force=True" in exists and "missing/folder.treadle" in missing


def test_a_cell_shows_its_findings_with_its_source():
    cell = """
        import ctypes, threading, time, treadle
        libc = ctypes.PyDLL(None)
        def tick():
            while not done:
                time.sleep(0.001)
        with treadle.record() as recording:
            done = False
            threading.Thread(target=tick, name="<b>ticker").start()
            time.sleep(0.01)
            libc.usleep(200_000)
            done = True
    """
    shell = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell(open("cell.py").read()).raise_error()
        print(shell.display_formatter.format(shell.user_ns["recording"])[0]["text/html"])
    """
    script(cell, "cell.py")
    page = run("env", f"IPYTHONDIR={Path.cwd()}", *PYTHON, script(shell)).stdout
    assert "<dt>long-hold</dt>" in page and "libc.usleep(200_000)" in page
    assert "data:image/svg+xml;base64,PHN2" in page or "data:image/svg+xml;base64,PD94" in page
    assert "&lt;b&gt;ticker" in page and "<b>" not in page
    assert Path("trace.treadle").exists()
