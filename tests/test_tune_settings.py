"""Which settings tune tries, and how it combines them, on commands that choose their figures."""

import json
import os
import subprocess

import pytest
from bind_support import needs_erl
from support import PYTHON, PYTHONS, TREADLE, treadle

FLAT = "echo '{\"score\": 1}'"


def tune(command, *options, **settings):
    options = options if "--cpu-time" in options else ("--minimise", "score", *options)
    return json.loads(treadle("tune", "--json", *options, "--", *command, **settings).stdout)


def score(expression):
    return ["sh", "-c", f'echo "{{\\"score\\": $(({expression}))}}"']


def tried(*program, **settings):
    """The settings for a program, which runs only when it is recorded."""
    command = ["sh", "-c", f'[ -z "$TREADLE_RECORDER" ] || "$@"; {FLAT}', "-", *program]
    return [" ".join(each["options"]) for each in tune(command, **settings)["trials"][1:]]


def without_bindings(settings):
    return [each for each in settings if not each.startswith("--bind")]


def test_gil_settings_need_a_gil():
    assert without_bindings(tried("true")) == []
    assert "--gil fair" in tried(*PYTHON, "-c", "pass")


def test_a_free_threaded_python_gets_them_only_with_its_gil_on():
    if "3.14t" not in PYTHONS:
        pytest.skip("Python 3.14t is not installed; scripts/pythons fetches it")
    python, pause = PYTHONS["3.14t"][0], "import time; time.sleep(0.1)"
    assert without_bindings(tried(python, "-Xgil=0", "-c", pause)) == []
    assert "--gil fair" in tried(python, "-Xgil=1", "-c", pause)


@pytest.mark.two_cpus
@pytest.mark.parametrize(
    "library, settings",
    [
        ("libgomp.so.1", ["OMP_NUM_THREADS=1", "OMP_WAIT_POLICY=passive"]),
        ("libopenblas.so.0", ["OPENBLAS_NUM_THREADS=1", "OPENBLAS_THREAD_TIMEOUT=4"]),
    ],
)
def test_a_loaded_library_brings_its_settings(library, settings):
    found = tried("env", f"LD_PRELOAD={library}", "sleep", "0.3")
    assert {f"--env {setting}" for setting in settings} <= set(found)
    assert len({each[: len("--env OMP")] for each in without_bindings(found)}) == 1


@needs_erl
@pytest.mark.two_cpus
def test_erl_gets_its_own_flags_after_those_that_it_has(monkeypatch):
    monkeypatch.setenv("ERL_FLAGS", "+P 2048")
    found = tried("erl", "+S", "3:3", "-noshell", "-eval", "timer:sleep(200), halt().")
    flags = [each.removeprefix("--env ERL_FLAGS=+P 2048 ") for each in found]
    assert {"+S 1:1", "+sbt db", "+sbwt none +sbwtdcpu none +sbwtdio none"} <= set(flags)
    assert all(each.startswith("+") for each in flags)


@pytest.mark.sanitize
def test_winners_of_different_settings_are_tried_together():
    variables = ["A=10", "A=30", "B=20", "C=-5", "D=0"]
    options = [word for variable in variables for word in ("--try-env", variable)]
    result = tune(score("100 - ${A:-0} - ${B:-0} - ${C:-0} - {n}"), *options, "--parameter=n=0,8,4")
    assert result["best"]["options"] == ["--env", "A=30", "--env", "B=20"]
    assert result["best"]["parameters"] == {"n": "8"}
    assert result["confirmation"]["values"] == [42] * 12

    line = result["best"]["command"].removeprefix("treadle")
    again = subprocess.check_output(["sh", "-c", f'"$0" {line}', TREADLE])
    assert json.loads(again) == {"score": 42}


def test_winners_that_spoil_each_other_stay_apart():
    command = score("100 - ${A:-0} - ${B:-0} + ${A:-0} * ${B:-0}")
    result = tune(command, "--try-env", "A=30", "--try-env", "B=20")
    assert result["best"]["options"] == ["--env", "A=30"]
    assert result["trials"][-1]["options"] == ["--env", "A=30", "--env", "B=20"]


@pytest.mark.sanitize
def test_a_range_of_a_parameter_starts_from_its_default():
    command = score("10 + ({n} - 3) * ({n} - 3)")
    done = treadle("tune", "--minimise", "score", "--parameter", "n=5..1", "--", *command)
    assert "(3 - 3)" in done.stdout.splitlines()[-1]
    assert tune(command, "--parameter", "n=3..5")["best"] == {
        "options": [],
        "parameters": {"n": "3"},
        "command": None,
    }


def test_cpu_time_counts_a_child_that_is_left_running_and_no_sleep():
    burn = "(while :; do i=$((i + 1)); [ $i = 20000 ] && echo; done) > fifo & read line < fifo"
    subprocess.run(["mkfifo", "fifo"], check=True)
    command = ["sh", "-c", f'if [ "$CALM" ]; then sleep 0.05; else {burn}; fi']
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    result = tune(command, "--cpu-time", "--try-env", "CALM=1", wrapper=one_cpu)
    assert result["measure"] == "cpu_time" and result["best"]["options"] == ["--env", "CALM=1"]


@pytest.mark.parametrize(
    "words, message",
    [
        (["--try-env", "A"], "takes NAME=VALUE"),
        (["--parameter", "n=1"], "two or more values"),
        (["--parameter", "m=1,2"], "has no {m}"),
        (["--parameter", "n=1,2", "--parameter", "n=3,4"], "given twice"),
        (["--parameter", "n=1..2000000000"], "more than 200 settings"),
        (["--cpu-time", "--minimise", "score"], "not both"),
    ],
)
@pytest.mark.sanitize
def test_mistakes_are_explained(words, message):
    assert message in treadle("tune", *words, "--", "echo", "{n}", status=2).stderr


def test_run_sets_variables():
    done = treadle("run", "--env", "A=1=2", "--env", "B=", "sh", "-c", 'echo "$A ${B-unset}."')
    assert done.stdout == "1=2 .\n"
    assert "NAME=VALUE" in treadle("run", "--env", "A", "true", status=2).stderr
