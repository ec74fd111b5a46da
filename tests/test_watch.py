import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from background import Job, Watch, get, line_with
from support import PROGRAMS, PYTHON, ROOT, eventually, finding, report, script, treadle

ON_CUE = PROGRAMS / "on_cue.py"
HOLDING = line_with(ON_CUE, "the holding line")
LOCKING = line_with(ON_CUE, "the locking line")
QUICK = ("--keep", "1s", "--stall", "150ms")


def watching(*options):
    return Watch(*options, "--", *PYTHON, ON_CUE)


def traces(folder="treadle-stalls"):
    return sorted(Path(folder).glob("stall-*.treadle"))


def promtool(*words, **options):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_stall_leaves_one_line_and_a_trace_that_name_the_culprit():
    with watching("--keep", "2s", "--stall", "250ms") as watch:
        watch.expect("ready")
        time.sleep(2.5)
        watch.say("hold 0.4")
        line = watch.expect(r"treadle: stall in process \d+: (.*); saved (\S+)\n")
        assert watch.total("treadle_stalls_total") >= 1
        assert (
            watch.metrics()[f'treadle_gil_blame_seconds_total{{line="on_cue.py:{HOLDING}"}}'] > 0.3
        )
        watch.say("finish 7")
        assert watch.finish() == 7

    assert re.match(rf"ticker waited \d+ ms .* held the GIL at on_cue.py:{HOLDING}\b", line[1])
    result = report(line[2])
    assert result["complete"]
    assert result["stalls"][0]["culprit"]["line"] == HOLDING
    assert 2e9 <= result["duration_ns"] < 3.2e9
    assert Path(line[2]).stat().st_mode & 0o077 == 0


def test_a_stall_is_saved_and_counted_while_it_lasts():
    with watching(*QUICK) as watch:
        watch.expect("ready")
        watch.say("hold 60")
        line = watch.expect(r"ongoing stall .* held the GIL at on_cue.py:(\d+).*; saved")
        assert int(line[1]) == HOLDING
        held = 'treadle_gil_held_seconds_total{thread="MainThread"}'
        start, before = time.monotonic(), watch.metrics()
        time.sleep(0.7)
        after, elapsed = watch.metrics(), time.monotonic() - start
        assert 0.3 < after[held] - before[held] < elapsed + 0.2
        assert after["treadle_gil_longest_current_wait_seconds"] > 1
        assert after["treadle_stalls_total"] == before["treadle_stalls_total"]
        assert watch.log().count("ongoing stall") == 1


def test_a_long_wait_for_a_lock_is_a_stall_that_names_the_owners_line():
    with watching("--keep", "3s", "--stall", "400ms") as watch:
        watch.expect("ready")
        watch.say("lock 0.7")
        line = watch.expect(r"reader waited .* 'cache_lock' at .*; (MainThread .*); saved (\S+)")
        metrics = watch.metrics()

    assert line[1].startswith(f"MainThread held it and was sleeping at on_cue.py:{LOCKING} ")
    assert finding(report(line[2]), "lock-contention")["site"]["line"] == LOCKING
    assert metrics['treadle_wait_stalls_total{state="lock"}'] == 1
    waited = metrics['treadle_thread_seconds_total{thread="reader",state="lock"}']
    blamed = f'treadle_wait_blame_seconds_total{{line="on_cue.py:{LOCKING}",state="lock"}}'
    assert metrics[blamed] == pytest.approx(waited, abs=0.01) and waited >= 0.4


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "way, kind, threads, line",
    [("order", "deadlock", 2, "transfer wants"), ("fork", "stuck", 1, "inherited")],
)
def test_a_hang_is_told_once_and_shows_in_a_metric(way, kind, threads, line):
    hang = PROGRAMS / "hang.py"
    with Watch("--keep", "1s", "--", *PYTHON, hang, way) as watch:
        told = watch.expect(rf"{kind} in process \d+: (.*); saved (\S+)")
        time.sleep(1)
        assert watch.metrics()[f'treadle_hung_threads{{kind="{kind}"}}'] == threads
        assert watch.log().count(f"{kind} in process") == 1
    assert f"hang.py:{line_with(hang, line)} " in told[1]
    assert finding(report(told[2]), kind)


def test_a_service_at_rest_is_silent():
    service = script("""
        import concurrent.futures, queue, socket, sys, threading
        server = socket.create_server(("127.0.0.1", 0))
        kept_alive, peer = socket.socketpair()
        turn, work, results = threading.Lock(), queue.Queue(), queue.Queue()
        def take_turns():
            with turn:
                server.accept()
        pool = concurrent.futures.ThreadPoolExecutor(8)
        for job in take_turns, take_turns, take_turns, work.get, threading.Event().wait:
            pool.submit(job)
        pool.submit(kept_alive.recv, 1).result()
    """)
    with Watch("--keep", "1s", "--stall", "500ms", "--", *PYTHON, service) as watch:
        idle = 'treadle_idle_seconds_total{thread="MainThread"}'
        eventually(lambda: watch.metrics().get(idle, 0) > 1.5)
        assert watch.total("treadle_lock_longest_current_wait_seconds") == 0
        assert watch.metrics()['treadle_wait_stalls_total{state="lock"}'] == 0
        assert watch.total("treadle_hung_threads") == 0
        assert not re.search("Lock|stuck|deadlock", watch.log())


def test_a_stall_just_before_the_end_is_saved():
    treadle("watch", "--listen", "off", "--", *PYTHON, ON_CUE, input="hold 0.3\n")
    assert report(traces()[-1])["stalls"][0]["culprit"]["line"] == HOLDING


@pytest.mark.sanitize
def test_the_cap_deletes_only_the_oldest_of_its_own_files():
    def stall_once(*options):
        words = ("watch", "--listen", "off", *options, "--", *PYTHON, ON_CUE)
        before = set(traces())
        done = treadle(*words, input="hold 0.15\n")
        return sorted(set(traces()) - before), done.stderr

    (oldest, *_), _ = stall_once()
    (edited, *_), _ = stall_once()
    size = edited.stat().st_size
    edited.write_bytes(b"notes" * size)
    copy = shutil.copy2(oldest, oldest.with_name(oldest.name.replace("stall-2", "stall-1")))
    link = oldest.with_name("stall-20000101T000000Z-00000000.treadle")
    link.symlink_to(copy.name)

    (newest, *_), _ = stall_once("--max-size", f"{size * 1.6 / 1024} kb")
    assert set(traces()) == {edited, copy, link, newest}

    saved, log = stall_once("--max-size", "1K")
    assert not saved and newest.exists()
    assert re.search(rf"on_cue.py:{HOLDING}.*no trace saved.*--max-size", log)


@pytest.mark.sanitize
def test_metrics_pass_promtool_with_bounded_labels_whatever_the_names():
    with watching("--stall", "4s") as watch:
        watch.say(r'stay a"b\\c\n\x1b[31m\xe9')
        watch.say("threads " + " ".join(f"job-{i}" for i in range(50)))
        eventually(lambda: 'treadle_gil_held_seconds_total{thread="job-*"}' in watch.metrics())
        watch.say("threads " + " ".join(f"n{a}{b}" for a in "abcdefgh" for b in "abcdefgh"))
        watch.expect("did threads", 2)
        eventually(lambda: watch.metrics()['treadle_gil_held_seconds_total{thread="other"}'])
        text = get(watch.url())
        assert watch.metrics()["treadle_gils"] == 1
        assert watch.finish() == 0

    promtool("check", "metrics", input=text)
    labels = re.findall(r'^treadle_gil_held_seconds_total\{thread="(.*)"\}', text, re.M)
    assert len(labels) == len(set(labels)) == 32
    assert r"a\"b\\c\\x0a\\x1b[*mé" in labels
    assert not traces()


def test_slow_and_rude_clients_do_not_stop_the_watch():
    with watching(*QUICK) as watch:
        address = ("127.0.0.1", int(re.search(r":(\d+)/", watch.url())[1]))
        with socket.create_connection(address) as silent:
            silent.sendall(b"GET /metr")
            for request in b"\xff" * 100_000, b"GET /metrics HTTP/1.1\r\n\r\n" * 200:
                with socket.create_connection(address) as rude:
                    rude.sendall(request)
            watch.expect("ready")
            watch.say("hold 0.2")
            watch.expect("saved")
            assert watch.total("treadle_saved_traces_total") >= 1


def test_lost_events_are_counted_and_the_watch_goes_on():
    with watching("--keep", "1s", "--stall", "400ms", "--cooldown", "0") as watch:
        watch.expect("ready")
        watch.process.send_signal(signal.SIGSTOP)
        watch.say("release 1500000")
        watch.expect("did release")
        watch.process.send_signal(signal.SIGCONT)
        assert eventually(lambda: watch.total("treadle_lost_events_total")) > 100_000
        watch.say("hold 0.45")
        watch.expect(rf"held the GIL at on_cue.py:{HOLDING}.*; saved")


def test_the_program_outlives_a_killed_watch():
    with watching() as watch:
        watch.expect("ready")
        os.kill(watch.process.pid, signal.SIGKILL)
        watch.say("hold 0.01")
        watch.expect("did hold")


def test_watching_a_running_process():
    with Job(*PYTHON, ON_CUE, log="program.log") as program:
        program.expect("ready")
        with Watch(*QUICK, "-p", program.process.pid) as watch:
            eventually(lambda: watch.total("treadle_gils"))
            program.say("hold 0.3")
            watch.expect(rf"held the GIL at on_cue.py:{HOLDING}.*; saved")
            assert watch.finish(signal.SIGTERM) == 0
        assert program.finish() == 0


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["--stall", "0"], 2, "--stall must be above 0"),
        (["--stall", "8s"], 2, "at most half of --keep"),
        (["--keep", "2h"], 2, "from 1s to 60m"),
        (["--max-size", "lots"], 2, "such as 500K"),
        (["--listen", "127.0.0.1:http"], 2, "--listen"),
        (["--dir", "/dev/null/stalls"], 1, "cannot save traces in /dev/null/stalls"),
    ],
)
def test_a_mistake_is_refused_before_the_program_starts(options, status, message):
    done = treadle("watch", "--listen", "off", *options, "--", "touch", "ran", status=status)
    assert message in done.stderr
    assert not Path("ran").exists()


def test_a_port_in_use_is_refused_before_the_program_starts():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = treadle("watch", "--listen", taken.getsockname()[1], "--", "touch", "ran", status=1)
    assert "already in use" in done.stderr
    assert not Path("ran").exists()


def test_the_alert_rules_fire_when_they_should():
    promtool("check", "config", ROOT / "examples/prometheus/prometheus.yml")
    promtool("test", "rules", ROOT / "tests/alert_cases.yml")
