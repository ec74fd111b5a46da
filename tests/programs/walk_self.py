"""Compares the walker, preloaded as a library, with what this interpreter says about itself."""

import argparse
import asyncio
import ctypes
import dis
import gc
import inspect
import sys
import sysconfig
import threading
import types
from ctypes import c_char_p, c_int, c_uint64

walker = ctypes.PyDLL(sys.argv[1])
for name, result, *arguments in [
    ("stack", c_char_p, c_uint64, c_int),
    ("fingerprint_of", c_uint64, c_uint64),
    ("line_at", c_int, c_uint64, c_int),
    ("thread_name", c_char_p, c_uint64),
    ("starting_thread_name", c_char_p, c_uint64),
    ("collecting", c_int, c_uint64, c_uint64),
]:
    getattr(walker, name).restype = result
    getattr(walker, name).argtypes = arguments
state = ctypes.pythonapi.PyThreadState_Get
state.restype = c_uint64
checked = []


def check_stack(limit=2000):
    text, frame, expected = walker.stack(state(), limit), sys._getframe(), []
    line = frame.f_lineno - 1
    while frame:
        code = frame.f_code
        expected.append(f"{code.co_filename}\t{code.co_name}\t{line or frame.f_lineno}")
        frame, line = frame.f_back, None
    tail = ["..." if len(expected) > limit else ""]
    assert text.decode().split("\n") == expected[:limit] + tail, text.decode()
    checked.append(len(expected))


def stacks():
    def generator():
        yield check_stack()
        yield from (check_stack() for _ in "x")

    async def coroutine(depth):
        await asyncio.sleep(0)
        return await coroutine(depth - 1) if depth else check_stack()

    def recurse(depth):
        return recurse(depth - 1) if depth else (check_stack(), check_stack(10))

    class Made:
        def __init__(self):
            check_stack()

        def __del__(self):
            check_stack()

    checked.clear()
    list(generator())
    asyncio.run(coroutine(3))
    recurse(800)
    sorted([1], key=lambda _: check_stack())
    # Often enough that the call is specialised, which adds a frame of the interpreter's own.
    for _ in range(100):
        Made()
    for word in ["café", "処理", "𠀀x"]:
        source = f"def {word}():\n" + "\n" * 300 + f" check_stack()\n{word}()"
        exec(compile(source, f"/srv/{word}/app.py", "exec"), {"check_stack": check_stack})
    thread = threading.Thread(target=lambda: list(generator()))
    thread.start()
    thread.join()
    assert len(checked) == 211 and max(checked) > 800


def odd_text():
    class Text(str):
        pass

    def top():
        return walker.stack(state(), 1).decode().split("\t")[:2]

    for given, shown in [
        (Text("sub/é"), "sub/é"),
        ("a\udcffb", "a\ufffdb"),
        ("é" * 900, "é" * 511),
    ]:
        top.__code__ = top.__code__.replace(co_filename=given)
        assert top() == [shown, "top"]


def all_code(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from all_code(each)


def lines(module):
    count = 0
    for code in all_code(compile(inspect.getsource(module), "module", "exec")):
        if hasattr(code, "co_lines"):
            ranges = list(code.co_lines())
        else:
            starts = list(dis.findlinestarts(code))
            ends = [start for start, _ in starts[1:]] + [len(code.co_code)]
            ranges = [(start, end, line) for (start, line), end in zip(starts, ends)]
        for start, end, line in ranges:
            if line is not None and start < end:
                assert walker.line_at(id(code), start) == line
                assert walker.line_at(id(code), end - 2) == line
                count += 1
    assert count > 20


def reused_addresses():
    seen = {}
    for turn in range(120):
        name, file, gap = f"f{turn % 2}", f"file{turn // 2 % 2}", "\n" * (turn // 4 % 3)
        source = f"def {name}():\n a = 1\n{gap} return mark(state()), stack(state(), 1)"
        scope = {"mark": walker.fingerprint_of, "stack": walker.stack, "state": state}
        exec(compile(source, file, "exec"), scope)
        (mark, text), again = (scope[name]() for _ in range(2))
        assert again == (mark, text)
        assert seen.setdefault(mark, text) == text
        scope.clear()


def own_name():
    name = walker.thread_name(state())
    return name and name.decode()


def names():
    found = []

    def note(change=lambda thread: None):
        change(threading.current_thread())
        found.append((own_name(), threading.current_thread().name))

    def crowd(thread):
        for number in range(300):
            setattr(thread, f"field{number}", number)

    def deep(depth):
        return deep(depth - 1) if depth else note()

    class Worker(threading.Thread):
        def __init__(self, **options):
            self.before = 1
            super().__init__(**options)

    class Slotted(threading.Thread):
        __slots__ = ("extra",)

    class Mixed(threading.Thread, Exception):
        pass

    changes = [
        lambda thread: None,
        vars,
        crowd,
        lambda thread: setattr(thread, "name", "renommé 名"),
        lambda thread: setattr(thread, "__dict__", {1: 2, **vars(thread)}),
        lambda thread: setattr(thread, "__class__", type("Other", (type(thread),), {})),
    ]
    threads = [
        kind(target=note, args=(change,), name=f"{kind.__name__}-{number}")
        for kind in (threading.Thread, Worker, Slotted, Mixed)
        for number, change in enumerate(changes)
    ]
    sys.setrecursionlimit(3000)
    for thread in [*threads, threading.Thread(target=deep, args=(1500,))]:
        thread.start()
        thread.join()
    note()
    note(changes[3])

    def foreign():
        found.append((own_name(), None))
        note()

    libc, handle = ctypes.CDLL(None), ctypes.c_ulong()
    callback = ctypes.CFUNCTYPE(None)(foreign)
    threading._active = {threading.get_ident(): threading.current_thread()}
    libc.pthread_create(ctypes.byref(handle), None, callback, None)
    libc.pthread_join(handle, None)
    assert len(found) == 29 and all(ours == theirs for ours, theirs in found), found


def starting_names():
    found = ctypes.create_string_buffer(256)
    walker.on_thread_start(c_uint64(state()), ctypes.pythonapi.PyGILState_Check, found)
    thread = threading.Thread(name="départ")
    thread.start()
    walker.on_thread_start(c_uint64(0), None, None)
    thread.join()
    assert found.value.decode() == "départ"
    assert walker.starting_thread_name(state()) is None


def collector():
    runtime = ctypes.addressof(c_int.in_dll(ctypes.pythonapi, "_PyRuntime"))
    found = [walker.collecting(runtime, state())]
    gc.callbacks.append(lambda *_: found.append(walker.collecting(runtime, state())))
    gc.collect()
    gc.callbacks.pop()
    assert found[0] == 0 and found[1] == 1


free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
for through_reader in (False, True):
    assert walker.configure(sys.version_info.minor, free_threaded, through_reader)
    stacks()
    odd_text()
    lines(types if through_reader else argparse)
    reused_addresses()
    names()
    starting_names()
    collector()
print("agreed")
