"""Every command reads its words in the same way."""

import json
import os
import re
from pathlib import Path

import pytest
from support import PYTHON, record, report, script, thread_named, treadle


def helps():
    commands = re.findall(r"^  (\w+)  +\w", treadle("--help").stdout, re.M)
    return {command: treadle(command, "--help").stdout for command in commands}


@pytest.mark.parametrize(
    "words", ["-fo x", "-fox", "-f -o x --", "--output=x --force", "-o y -fo x", "-d9 -fo x"]
)
def test_letters_can_be_joined(words):
    Path("x").write_text("old")
    done = treadle("record", *words.split(), "echo", "-f", "+sbt", "--", "-h")
    assert done.stdout == "-f +sbt -- -h\n" and report("x")["duration_ns"]


@pytest.mark.sanitize
def test_a_value_may_look_like_an_option():
    for name in "+sbt", "--", "-h":
        treadle("record", "-o", name, "true")
        assert json.loads(treadle("report", "--json", "--", name).stdout)["duration_ns"]


@pytest.mark.parametrize(
    "words, message",
    [
        ("record --nope true", "unknown option '--nope'"),
        ("record -fzo x true", "unknown option -z in '-fzo'"),
        ("record -fo", "--output needs a value, FILE"),
        ("run +sbt", "--bind needs a value"),
        ("report --json=yes", "--json takes no value"),
        ("export --interpreter one", "'one' is not a whole number"),
        ("diff", "give two traces"),
    ],
)
def test_a_mistake_is_named(words, message):
    stderr = treadle(*words.split(), status=2).stderr
    assert message in stderr and "--help" in stderr


def test_commands_agree_on_letters_and_groups():
    pages = helps()
    assert "-f, --force" in pages["export"] and "-d, --duration" in pages["top"]
    for page in pages.values():
        assert not re.search(r"^  --(force|duration|output|pid)\b", page, re.M)
        assert max(map(len, page.partition("Examples:")[0].splitlines()[2:])) <= 80
    for command in "record", "top", "watch", "run":
        general, binding = pages[command].split("\nBinding Options:\n")
        assert "--cpus=" in binding and "--cpus=" not in general and "--gil=" in general


def test_a_bare_number_is_seconds():
    code = "import sys; print(round(sys.getswitchinterval(), 4))"
    assert treadle("run", "--switch-interval", "0.25", *PYTHON, "-c", code).stdout == "0.25\n"


def test_with_no_file_the_newest_trace_is_read():
    for age, name in enumerate(["b", "c", "a"]):
        treadle("record", "-o", f"{name}.treadle", *PYTHON, "-c", "pass")
        os.utime(f"{name}.treadle", (1000 - age, 1000 - age))
    Path("folder.treadle").mkdir()
    done = treadle("report", "--json")
    assert "b.treadle" in done.stderr and json.loads(done.stdout) == report("b.treadle")
    assert "b.treadle" in treadle("export", "-o", "x.jsonl").stderr
    assert "b.treadle" in treadle("view", "-o", "x.html").stderr
    assert re.search(r"before +c\.treadle.*after +b\.treadle", treadle("diff").stdout, re.S)


def test_every_command_takes_the_same_patterns_for_threads():
    names = ["w[1]", "w1", "w2", "\u00e9x", "other"]
    program = script(f"""
        import os, threading, time
        def work():
            time.sleep(0.4)
            if len(os.sched_getaffinity(0)) == 1:
                os.write(1, f"bound {{threading.current_thread().name}}\\n".encode())
        for name in {names}:
            threading.Thread(target=work, name=name).start()
    """)
    whole = record(*PYTHON, program)
    other = str(thread_named(whole, "other")["tid"])
    patterns = {"w[1]": {"w[1]", "w1"}, "w[!1]": {"w2"}, "?x": {"\u00e9x"}, "*2": {"w2"}}
    for pattern, chosen in {**patterns, other: {"other"}}.items():
        done = treadle("report", "--json", "--thread", pattern, env={"LC_ALL": "C"})
        assert {each["name"] for each in json.loads(done.stdout)["threads"]} == chosen
    lines = treadle("top", "--filter", "w[!2]", "--interval", "250ms", *PYTHON, program).stdout
    assert set(re.findall(r"^ *\d+ +\d+ +(\S+)", lines, re.M)) == {"w1"}
    if len(os.sched_getaffinity(0)) > 1:
        done = treadle("run", "--bind", "db", "--threads", "w[1]", *PYTHON, program)
        assert set(re.findall(r"bound (.*)", done.stdout)) == patterns["w[1]"]
