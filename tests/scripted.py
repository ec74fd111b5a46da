"""Traces from scripts, for tests that need no clock.

    process web pid=7                   later threads and resources belong to it
    thread a tid=8 os_name=python3      needed only for those details
    resource db lock type=RLock name=db_lock flags=resource_sampled
    stack sort app.py:3:main "app.py:7:work:sorted(data)"       outermost frame first
    fact cpu_quota 0.5                  the value is JSON
    cpus 4                              the machine, as the fact "topology"

    0      a  take  gil                 TIME THREAD KIND [RESOURCE [VALUE]], with - for none
    10     b  wait  db   app.py:9       a stack by its name, or a single frame
    +2.5   a  cpu_time - 4ms            after the line above; a bare time is in milliseconds
    20..50 a  holds gil sort [asked]    take, hold_stack and drop
    20..50 b  waits gil app.py:9        wait and wait_stack; a `holds` or `take` ends it
    60..90 b  waits db app.py:9         wait and woken
    95     -  flush                     starts a new chunk
    end 1s                              otherwise the time of the last event

Kinds of event and resource, and flags, are the names in src/trace in lower case. Events are sorted
by time, and those at one time keep their order. A thread is defined by its first use, and so is a
GIL, whose name must start with "gil". A frame is FILE:LINE[:FUNCTION[:SOURCE]]. It is the user's
code unless FILE starts with /usr/, and is native when FILE ends in .c or has .so in it.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

from support import BUILD, ROOT, report

UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "": 10**6, "s": 10**9}
STACK_VALUES = {"gil_on", "wait", "spin", "hold_stack", "wait_stack", "wake", "owner", "sample"}
TIME_VALUES = {"holding", "waiting", "cpu_time", "runqueue_time", "throttled", "late", "spin_time"}


def numbers(header, prefix):
    text = (ROOT / "src/trace" / header).read_text()
    return {name.lower(): int(n) for name, n in re.findall(rf"\t{prefix}(\w+) = (\d+)", text)}


EVENTS = {**numbers("event.h", "EVENT_"), "flush": 0}
RESOURCES = numbers("resource.h", "RESOURCE_")
TABLES = numbers("catalog.h", "TABLE_")
FLAGS = numbers("catalog.h", "")


def nanoseconds(word):
    amount, unit = re.fullmatch(r"([\d.]+)([a-z]*)", word).groups()
    return round(float(amount) * UNITS[unit])


class Script:
    def __init__(self):
        self.ids = {table: {} for table in TABLES}
        self.catalog, self.events, self.stacks, self.gils = [], [], {}, set()
        self.facts = {"command": "app.py"}
        self.current_process = self.time = self.end_time = 0

    def define(self, table, key, *fields):
        known = self.ids[table]
        if key not in known:
            known[key] = len(known) + 1
            self.catalog.append([TABLES[table], *fields])
        return known[key]

    def process(self, label, pid=None, parent=1, name=None, settings=""):
        pid = int(pid or 100 + len(self.ids["process"]))
        fields = pid, int(parent), name or label, settings
        self.current_process = self.define("process", label, *fields)
        return self.current_process

    def thread(self, label, tid=None, name=None, os_name=""):
        process = self.current_process or self.process("python3")
        tid = int(tid or 1000 + len(self.ids["thread"]))
        return self.define("thread", label, process, tid, label if name is None else name, os_name)

    def resource(self, label, kind="gil", type=None, name="", flags=""):
        process = self.current_process or self.process("python3")
        bits = sum(FLAGS[flag] for flag in flags.split(",") if flag)
        if label not in self.ids["resource"] and kind == "gil":
            assert label.startswith("gil"), f"{label} is not defined"
            self.gils.add(label)
        type = type or ("3.12.0" if kind == "gil" else "")
        return self.define("resource", label, process, bits, RESOURCES[kind], type, name)

    def frame(self, word):
        file, line, function, source = (*word.split(":", 3), "", "")[:4]
        flags = 0 if file.startswith("/usr/") else FLAGS["frame_user"]
        flags |= FLAGS["frame_native"] if file.endswith(".c") or ".so" in file else 0
        return self.define("frame", word, int(line), flags, file, function or "work", source)

    def stack(self, label, *frames):
        if label not in self.stacks:
            caller = 0
            for frame in map(self.frame, frames or [label]):
                caller = self.define("stack", (caller, frame), caller, frame)
            self.stacks[label] = caller
        return self.stacks[label]

    def fact(self, key, value):
        self.facts[key] = json.loads(value)

    def cpus(self, count):
        place = {"thread": 0, "package": 0, "node": 0, "allowed": True}
        cpus = [{"cpu": cpu, "core": cpu, **place} for cpu in range(int(count))]
        self.facts["topology"] = {"cpus": cpus}

    def end(self, time):
        self.end_time = nanoseconds(time)

    def value(self, kind, word):
        if word == "-":
            return 0
        if kind in STACK_VALUES:
            return self.stack(word)
        if kind in TIME_VALUES:
            return nanoseconds(word)
        if kind == "affinity":
            return self.define("text", word, word)
        return {"woken": self.thread, "native": self.frame}.get(kind, int)(word)

    def event(self, time, thread, kind, resource="-", value="-"):
        thread_id = 0 if thread == "-" else self.thread(thread)
        resource_id = 0 if resource == "-" else self.resource(resource)
        self.events.append([time, self.value(kind, value), thread_id, resource_id, EVENTS[kind]])

    def stretch(self, start, end, thread, verb, resource, stack="-", ending=""):
        is_gil = self.resource(resource) and resource in self.gils
        if verb == "holds":
            self.event(start, thread, "take", resource)
            if stack != "-":
                self.event(end, thread, "hold_stack", resource, stack)
            self.event(end, thread, "drop", resource, {"": "0", "asked": "1"}[ending])
        elif is_gil:
            self.event(start, thread, {"waits": "wait"}[verb], resource)
            self.event(end, thread, "wait_stack", resource, stack)
        else:
            self.event(start, thread, {"waits": "wait", "spins": "spin"}[verb], resource, stack)
            self.event(end, thread, "woken", resource, ending or "-")

    def read(self, first, *words):
        if first.isalpha():
            options = dict(w.split("=", 1) for w in words if re.match(r"\w+=", w))
            getattr(self, first)(*(w for w in words if not re.match(r"\w+=", w)), **options)
            return
        start, _, end = first.lstrip("+").partition("..")
        self.time = nanoseconds(start) + (self.time if first.startswith("+") else 0)
        if end:
            self.stretch(self.time, nanoseconds(end), *words)
        else:
            self.event(self.time, *words)


def scripted_trace(*parts, name="scripted.treadle"):
    """Writes a trace and returns its path. Each part is text, or a sequence of texts."""
    script = Script()
    text = "\n".join(part if isinstance(part, str) else "\n".join(part) for part in parts)
    for line in text.splitlines():
        if words := shlex.split(line, comments=True) if re.search("[\"'#]", line) else line.split():
            script.read(*words)
    events = sorted(script.events, key=lambda event: event[0])
    end = max(script.end_time, events[-1][0] if events else 0)
    whole = {"catalog": script.catalog, "facts": script.facts, "events": events, "end": end}
    tool = BUILD / "tests/unit/write_trace"
    subprocess.run([tool, name], input=json.dumps(whole), text=True, check=True)
    return Path(name).resolve()


def scripted_report(*parts, options=()):
    return report(scripted_trace(*parts), *options)


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]
