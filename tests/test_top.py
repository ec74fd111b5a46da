import contextlib
import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from background import Job, line_with
from support import (
    FREE_THREADED,
    PROGRAMS,
    PYTHON,
    TREADLE,
    WORKLOADS,
    compiled,
    eventually,
    report,
    treadle,
)

ON_CUE = PROGRAMS / "on_cue.py"
HOLDING = line_with(ON_CUE, "the holding line")
WAITING = line_with(ON_CUE, "the waiting line")
LOCKING = line_with(ON_CUE, "the locking line")
TICKING = line_with(ON_CUE, "the ticker's line")


def tmux(*words):
    command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def screen():
    return tmux("capture-pane", "-p")


def shows(pattern):
    return eventually(lambda: re.search(pattern, screen(), re.M), explain=screen)


def press(*keys):
    tmux("send-keys", *keys)


@contextlib.contextmanager
def terminal(*words, locale="C.UTF-8", columns=80):
    top = shlex.join(map(str, [TREADLE, "top", "--interval", "250ms", *words]))
    shell = f"trap : INT; LC_ALL={locale} {top}; echo status $?; stty -a | grep -o '.icanon'; cat"
    tmux("new-session", "-d", "-x", columns, "-y", 24, "sh", "-c", shell)
    try:
        yield
    finally:
        tmux("kill-server")


@pytest.fixture
def cue():
    """Tells on_cue.py, given the file "cues", what to do."""
    os.mkfifo("cues")
    with open(os.open("cues", os.O_RDWR), "w") as pipe:
        yield lambda line: print(line, file=pipe, flush=True)


def test_a_holder_stuck_in_a_native_call_at_every_size(cue):
    with terminal("--", *PYTHON, ON_CUE, "cues", columns=110):
        shows(rf"ticker .* on_cue.py:{TICKING} ")
        cue("hold 60")
        shows(rf"MainThread +100% +0% .* on_cue.py:{HOLDING} .*████$")
        shows(r"ticker +0% +100% .*[\d.]+ s .* gil \(MainThread\) .*▓▓▓▓$")
        shows(r"^MainThread has held the GIL for [\d.]+ s; 1 thread waiting")
        shows(rf"^  on_cue.py:{HOLDING} in hold: libc.usleep")
        shows(rf"^Made others wait.*\n +[\d.]+ m?s +on_cue.py:{HOLDING}")
        shows(r"^CPUs.*[▁-█·]")
        assert "ready" not in screen()

        tmux("resize-window", "-x", 200, "-y", 50)
        shows(r"PID +TID THREAD.*LAST \d\d.* s\n(.*\n){46}q quit")
        for size in (41, 9), (60, 15), (20, 4):
            tmux("resize-window", "-x", size[0], "-y", size[1])
            shows("too\\s+small" if size[0] == 20 else rf"\A(.*\n){{{size[1] - 1}}}q quit")
        tmux("resize-window", "-x", 80, "-y", 24)
        shows(r"^THREAD")


def test_a_waiter_names_the_lock_and_its_owner_and_the_idle_recede(cue):
    with terminal("--", *PYTHON, ON_CUE, "cues", columns=120):
        cue("lock 60")
        shows(rf"reader .* 100% .* lock cache_lock \(MainThread\) +on_cue.py:{WAITING} ")
        shows(rf"^MainThread has slept for .*; 1 thread waiting\n  on_cue.py:{LOCKING} in lock")
        shows(rf"^Made others wait.*\n +[\d.]+ m?s +on_cue.py:{LOCKING}")
        shows(r"MainThread .*% sleep ")
        shows(r"ticker .*% idle: sleep ")


def plain_until(pattern, *command):
    with Job(TREADLE, "top", "--interval", "250ms", "--", *command) as top:
        top.expect(pattern)
        return top.log()


@pytest.mark.skipif("3.14t" not in FREE_THREADED, reason="Python 3.14t is not installed")
def test_free_threaded_python_has_states_and_no_gil():
    waiting = r"transfer .* DEADLOCK \w+ \(audit\) +hang.py:\d+"
    lines = plain_until(waiting, FREE_THREADED["3.14t"], PROGRAMS / "hang.py", "order")
    assert not re.search("GIL|HELD", lines.split("\n\n")[-2])


def test_a_program_without_python_has_states_and_no_gil():
    program = compiled("native_waits", "-g", "-O1")
    lines = plain_until(r"% mutex first_lock \(\w+\) +native_waits.c:\d+", program, "mutex")
    assert not re.search("GIL|HELD", lines)


@pytest.mark.sanitize
def test_keys_sort_filter_pause_and_save(cue):
    with terminal("--", *PYTHON, ON_CUE, "cues"):
        cue("stay Alpha")
        cue(r"stay z\x1b[2J\u65e5")
        press("n")
        shows(r"Alpha.*\n.*MainThread.*\n.*ticker.*\n.*z.*日")
        press("/", "ALPHx", "BSpace", "Enter")
        shows(r"filter: ALPH\n.*\n.*\n.*Alpha.*\n\n")
        press("Down")
        shows(rf"^Alpha .*\n  on_cue.py:{TICKING} in tick")
        press("Escape")
        cue("hold 0.3")
        shows(r"ticker .* (29\d|[3-7]\d\d) ms ")
        press("p")
        shows("^PAUSED")
        frozen = screen()
        cue("hold 0.9")
        time.sleep(1.2)
        assert screen() == frozen
        press("s")
        saved = shows(r"Saved .* as (top-\S+)")[1]
        press("p", "f")
        shows(r"^  long-hold .*")
        press("?")
        shows("Keys and columns")

    stall = report(saved)["stalls"][0]
    assert stall["culprit"]["line"] == HOLDING
    assert 0.25e9 < stall["wait_ns"] < 0.85e9


@pytest.mark.sanitize
def test_leaving_keeps_the_program_its_output_and_its_status(cue):
    with terminal("--", *PYTHON, ON_CUE, "cues", locale="C", columns=110):
        shows(r"ticker .*\._+$")
        press("o")
        shows(r"latest output\s*\nready")
        press("q")
        shows(r"\Aready\ntreadle: the program goes on")
        cue("hold 0")
        cue("finish 3")
        log = shows(r"^did hold\n.* kept in (\S+)\nstatus 3\n icanon")[1]
    assert Path(log).read_text() == "ready\ndid hold\n"


def test_ctrl_c_reaches_the_program(cue):
    with terminal("--", *PYTHON, ON_CUE, "cues"):
        shows("ticker")
        press("C-c")
        shows(r"^KeyboardInterrupt\n(.*\n)+status 130\n icanon")


def test_a_silent_program_leaves_no_file():
    with terminal("--", "true"):
        shows("status 0")
    assert not list(Path().glob("*.log"))


def test_top_of_a_running_process():
    with Job(*PYTHON, ON_CUE) as program:
        program.expect("ready")
        with terminal("-p", program.process.pid):
            shows(rf"ticker .* on_cue.py:{TICKING}\b")
            shows(r"MainThread .* 0% pipe +on_cue.py:\d+")
            press("q")
            shows("status 0\n icanon")
        assert program.finish() == 0


def test_plain_lines_off_a_terminal():
    done = treadle("top", "--", *PYTHON, WORKLOADS / "two_culprits.py")
    assert "\x1b" not in done.stdout and '"p50_ms"' in done.stdout
    assert re.search(r"^ *\d+ +\d+ crunch +\d\d+% .* two_culprits.py:2\d$", done.stdout, re.M)
    assert re.search(r"^blame: .* two_culprits.py:2\d in crunch", done.stdout, re.M)
    assert re.search(r"^finding: convoy: ", done.stdout, re.M)
    held = [int(share) for share in re.findall(r"1 GIL held >?(\d+)%", done.stdout)]
    assert 50 < max(held) <= 100


def test_cpu_shares_cover_the_same_time_as_held():
    source = """
import threading, time
def spin():
    end = time.monotonic() + 0.2
    while time.monotonic() < end:
        pass
for _ in range(3):
    time.sleep(0.6)
    thread = threading.Thread(target=spin, name="burst")
    thread.start()
    thread.join()
"""
    lines = treadle("top", "--", *PYTHON, "-c", source).stdout
    rows = re.findall(r" burst +[<>]?(\d+)% .* [<>]?(\d+)% +[<>]?(\d+)% [a-z]", lines)
    assert rows, lines
    for held, cpu, runqueue in rows:
        assert int(cpu) + int(runqueue) < int(held) + 25, lines


@pytest.mark.sanitize
def test_a_reader_that_goes_away_does_not_harm_the_program():
    source = "import time; time.sleep(0.8); open('ended', 'w')"
    words = [TREADLE, "top", "--interval", "250ms", "--", *PYTHON, "-c", source]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as top:
        top.stdout.close()
    assert Path("ended").exists()
    assert top.returncode == 0


@pytest.mark.parametrize("option, value", [("--sort", "size"), ("--interval", "1ms")])
def test_a_mistake_is_refused_before_the_program_starts(option, value):
    assert option in treadle("top", option, value, "--", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()
