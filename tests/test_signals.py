"""Signals, job control and orphans: treadle stands between the program and whoever started it."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from background import Job
from support import PYTHON, TREADLE, eventually, report, script, treadle

RECORD = [TREADLE, "record", "-o", "out.treadle", "--"]
WATCH = [TREADLE, "watch", "--listen", "off"]
PARENTS = {
    "record": RECORD,
    "watch": [*WATCH, "--"],
    "top": [TREADLE, "top", "--interval", "60", "--"],
    "run": [TREADLE, "run", "--bind", "db", "--"],
}
LEAVE_SCREEN = "\x1b[?1049l"
each_parent = pytest.mark.parametrize("parent", PARENTS.values(), ids=PARENTS)

# Real-time signals queue, so none is merged with another. The last one closes a count.
COUNTED, LAST = signal.SIGRTMIN, signal.SIGRTMIN + 1
COUNTER = """
    import os, signal, sys
    wanted = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    exec(sys.argv[1])
    print("pid", os.getpid(), flush=True)
    while True:
        count = 0
        while signal.sigwait(wanted) == signal.SIGRTMIN:
            count += 1
        print("count", count, flush=True)
"""


class Counter(Job):
    def __init__(self, parent, preparation=""):
        super().__init__(*parent, *PYTHON, script(COUNTER), preparation)
        self.pid, self.program = self.process.pid, int(self.expect(r"pid (\d+)")[1])
        self.counts = 0

    def __exit__(self, *details):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.program, signal.SIGKILL)
        super().__exit__(*details)

    def family(self):
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [self.pid, *map(int, children.split())]

    def count(self):
        os.kill(self.pid, LAST)
        self.counts += 1
        return int(self.expect(r"count (\d+)\n", self.counts)[1])


def send_to_each(pids, number, gap=0.0):
    for pid in pids:
        os.kill(pid, number)
        end = time.monotonic() + gap
        while time.monotonic() < end:
            os.sched_yield()


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0]


@each_parent
def test_a_signal_to_each_process_arrives_once_and_swallows_none(parent):
    with Counter(parent) as job:
        for order, gap in (1, 0), (1, 0.001), (-1, 0.001):
            send_to_each(job.family()[::order], COUNTED, gap)
            assert job.count() == 1
            os.kill(job.pid, COUNTED)
            assert job.count() == 1


@pytest.mark.parametrize("preparation", ["os.setpgrp()", "os.setsid()"])
def test_so_it_does_when_the_program_has_left_the_group(preparation):
    with Counter(RECORD, preparation) as job:
        eventually(lambda: job.pid not in map(os.getpgid, job.family()[1:]))
        send_to_each(job.family(), COUNTED)
        assert job.count() == 1
        os.killpg(job.pid, COUNTED)
        assert job.count() == 1


@pytest.mark.sanitize
def test_a_burst_of_signals_arrives_whole():
    with Counter(RECORD) as job:
        for _ in range(100):
            os.kill(job.pid, COUNTED)
            os.killpg(job.pid, COUNTED)
        assert job.count() == 200


@pytest.mark.parametrize("words", [b"treadle\0record", b"app.py"])
def test_a_signal_to_those_with_matching_words_arrives_once(words):
    with Counter(RECORD) as job:
        found = [pid for pid in job.family() if words in Path(f"/proc/{pid}/cmdline").read_bytes()]
        send_to_each(found, COUNTED)
        assert job.count() == 1


@pytest.mark.parametrize("name", ["SEGV", "PIPE", "XCPU", "CHLD", "CONT", "TSTP", "TTIN", "TTOU"])
def test_every_signal_that_can_be_caught_is_passed_on(name):
    code = f"""from signal import *; pthread_sigmask(SIG_BLOCK, [SIG{name}])
print("ready", flush=True); sigwait([SIG{name}])"""
    with Job(*RECORD, *PYTHON, "-c", code) as job:
        job.expect("ready")
        assert job.finish(getattr(signal, f"SIG{name}")) == 0


def test_signals_to_its_own_group_never_reach_whoever_started_treadle():
    program = script("""
        import os, signal, time
        signal.signal(signal.SIGUSR1, lambda *details: None)
        for _ in range(10):
            for _ in range(200):
                os.killpg(0, signal.SIGUSR1)
            time.sleep(0.03)
    """)
    caller = ["sh", "-c", "trap 'echo told' USR1; setsid \"$@\"; echo done", "sh"]
    assert treadle(*RECORD[1:], *PYTHON, program, wrapper=caller).stdout == "done\n"


def test_a_signal_to_the_parent_reaches_whoever_started_treadle():
    caller = ["sh", "-c", "trap 'echo told' USR1; \"$@\"", "sh"]
    child = "kill -USR1 $PPID"
    assert treadle(*RECORD[1:], "sh", "-c", child, wrapper=caller).stdout == "told\n"


@pytest.mark.parametrize(
    "parent, stream", [(WATCH, "stderr"), (RECORD[:2], "stderr"), ([TREADLE, "top"], "stdout")]
)
def test_output_that_nobody_reads_holds_up_no_signal(parent, stream):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    command = [*parent, "--", "sh", "-c", "touch ready; exec sleep 60"]
    with subprocess.Popen(command, **{stream: writer}) as process:
        try:
            eventually(Path("ready").exists)
            process.terminate()
            assert process.wait(20) == -signal.SIGTERM
        finally:
            os.close(reader)
            os.close(writer)


def test_a_stuck_log_does_not_stop_the_watching():
    program = script("""
        import ctypes, fcntl, glob, os, select, threading, time
        def tick():
            while True:
                time.sleep(0.001)
        threading.Thread(target=tick, daemon=True).start()
        select.select([2], [], [])
        os.read(2, 4096)
        os.write(2, bytes(fcntl.fcntl(2, fcntl.F_SETPIPE_SZ, 4096)))
        while len(glob.glob("treadle-stalls/*")) < 2:
            ctypes.PyDLL(None).usleep(600_000)
            time.sleep(0.01)
        os.read(2, 4096)
    """)
    os.mkfifo("log")
    with open("log", "r+b", buffering=0) as log:
        command = ["timeout", "-sKILL", "30", *WATCH, "--keep", "1", "--", *PYTHON, program]
        assert subprocess.run(command, stderr=log).returncode == 0


class Shell:
    """An interactive shell on a terminal of its own."""

    def __enter__(self):
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            for number in signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
                signal.signal(number, signal.SIG_DFL)
            environment = {**os.environ, "HISTFILE": "", "TERM": "xterm"}
            os.execvpe("bash", ["bash", "--norc", "-b"], environment)
        self.seen = ""
        return self

    def __exit__(self, *_):
        os.close(self.terminal)
        os.waitpid(self.pid, 0)

    def type(self, text):
        os.write(self.terminal, text.encode())

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.terminal], [], [], 20)[0], self.seen
            self.seen += os.read(self.terminal, 4096).decode(errors="replace")
        self.seen = self.seen.partition(text)[2]

    def start(self, parent, source):
        self.type(" ".join(map(str, [*parent, *PYTHON, script(source)])) + "\n")


@pytest.mark.parametrize("name", ["TSTP", "STOP"])
@pytest.mark.parametrize("parent", ["record", "watch", "run"])
def test_a_program_that_suspends_itself_gives_the_terminal_back(parent, name):
    source = f"import os, signal; os.kill(os.getpid(), signal.SIG{name}); print('back'); exit(7)"
    with Shell() as shell:
        shell.start(PARENTS[parent], source)
        shell.expect("Stopped")
        shell.type("fg; echo status $?\n")
        shell.expect("back")
        shell.expect("status 7")


def test_ctrl_z_does_nothing_to_a_program_that_catches_it():
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        print("ready")
        print("caught", signal.sigwait([signal.SIGTSTP]).name)
        print("read", input())
    """
    with Shell() as shell:
        shell.start(RECORD, source)
        shell.expect("ready")
        shell.type("\x1a")
        shell.expect("caught SIGTSTP")
        shell.type("word\n")
        shell.expect("read word")
        shell.expect("is saved")


def test_ctrl_z_puts_the_screen_of_top_away_and_fg_brings_it_back():
    with Shell() as shell:
        shell.start([TREADLE, "top", "--interval", "250ms"], "import time; time.sleep(60)")
        shell.expect("MainThread")
        shell.type("\x1a")
        shell.expect(LEAVE_SCREEN)
        shell.expect("Stopped")
        shell.type("fg\n")
        shell.expect("MainThread")
        shell.type("\x03")
        shell.expect("KeyboardInterrupt")


def test_a_program_that_makes_its_own_group_keeps_the_terminal():
    with Shell() as shell:
        shell.start(RECORD, "import os; os.setpgrp(); print('ready'); print('read', input())")
        shell.expect("ready")
        shell.type("word\n")
        shell.expect("read word")
        shell.expect("is saved")


def test_treadle_goes_on_when_only_the_program_is_continued():
    source = "import os; print(os.getpid(), os.getppid(), file=open('ids', 'w'), flush=True)"
    with Shell() as shell:
        shell.start(RECORD, f"{source}; os.kill(os.getpid(), {signal.SIGSTOP:d})")
        shell.expect("Stopped")
        program, recorder = map(int, Path("ids").read_text().split())
        assert state(recorder) == "T"
        os.kill(program, signal.SIGCONT)
        shell.expect("is saved")
    assert report("out.treadle")["complete"]


@each_parent
def test_the_first_process_of_a_container_reaps_orphans(parent):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("cannot make namespaces")
    orphans = "for i in 1 2 3 4 5; do sh -c 'sleep 0.01 & echo $!'; done"
    wait = f"for pid in $({orphans}); do while [ -e /proc/$pid ]; do sleep 0.01; done; done"
    treadle(*parent[1:], "timeout", "10", "sh", "-c", wait, wrapper=container)
