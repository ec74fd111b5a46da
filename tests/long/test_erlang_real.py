"""Erlang's figures against its own, the remedies, and RabbitMQ. Set ERL to try another release."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from attach_support import attached, running
from erlang_support import figures, needs_erl, scene, seen
from support import PROGRAMS, PYTHON, eventually, finding, own_findings, treadle

pytestmark = [needs_erl, pytest.mark.perf]
RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


def schedulers(result):
    found = [thread for thread in result["threads"] if thread["role"] == "scheduler"]
    return sorted(found, key=lambda thread: thread["name"])


@pytest.mark.parametrize("name", ["light", "half", "fib", "ping"])
def test_work_agrees_with_scheduler_wall_time(name):
    with scene(name) as erl:
        before = figures(erl)[1:]
        result = attached(erl.pid, "2s")
        after = figures(erl)[1:]
    for thread, first, last in zip(schedulers(result), before, after):
        active = (last[0] - first[0]) / (last[1] - first[1])
        work = thread["time"]["running_ns"] / thread["duration_ns"]
        queue = thread["time"]["runnable_ns"] / thread["duration_ns"]
        print(f"{name}: active {active:.1%}, work {work:.1%}, no CPU {queue:.1%}")
        # The virtual machine counts a wait for a CPU in the middle of its work as work.
        assert work - 0.05 <= active <= work + queue + 0.05


def test_names_agree_with_the_perf_map():
    with scene("library", "+JPperf", "map") as erl:
        result = attached(erl.pid, "2s")
    perf_map = Path(f"/tmp/perf-{erl.pid}.map")
    known = {line.partition("$")[2].replace("'", "") for line in perf_map.read_text().splitlines()}
    perf_map.unlink()
    frames = [frame for row in result["running"] for frame in row["stack"]]
    named = {frame["function"] for frame in frames if not frame["file"]}
    assert len(named) >= 5 and {name.partition(":")[0] for name in named} & {"string", "sets"}
    assert named <= known


def cpu_seconds(pid):
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in files) / 1e9


def cpu_a_round(erl):
    before = cpu_seconds(erl.pid), figures(erl)[0]
    time.sleep(1)
    return (cpu_seconds(erl.pid) - before[0]) / (figures(erl)[0] - before[1])


@pytest.mark.parametrize(
    ("kind", "faulty", "cured"),
    [
        ("busy-wait", ["light", "+sbwt", "long"], ["light", "+sbwt", "none"]),
        ("lock-contention", ["hot_key"], ["spread_keys"]),
    ],
)
def test_the_remedy_helps(kind, faulty, cured):
    with scene(*faulty) as erl:
        seen(erl, lambda result: finding(result, kind), first=1500)
        before = cpu_a_round(erl)
    with scene(*cured) as erl:
        assert own_findings(attached(erl.pid, "1500ms")) == []
        after = cpu_a_round(erl)
    print(f"{kind}: {before / after:.1f} times less CPU a round")
    assert after < before / 1.5


@contextlib.contextmanager
def daemon(*command, **options):
    with subprocess.Popen([str(word) for word in command], start_new_session=True, **options) as it:
        try:
            yield it
        finally:
            os.killpg(it.pid, signal.SIGKILL)


@contextlib.contextmanager
def broker():
    """Yields its pid, its port, and a wrapper that enters the network which it has to itself."""
    home = Path.cwd()
    Path("advanced.config").write_text('[{rabbit, [{tcp_listeners, [{"127.0.0.1", 0}]}]}].')
    env = {
        **os.environ,
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_ADVANCED_CONFIG_FILE": f"{home}/advanced.config",
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{home}/plugins",
        "RABBITMQ_MNESIA_BASE": f"{home}/data",
        "RABBITMQ_LOG_BASE": str(home),
        "RABBITMQ_PID_FILE": f"{home}/pid",
        "RABBITMQ_LOGS": "-",
    }
    log = Path("log")
    start = "ip link set lo up && echo up && exec epmd"
    with daemon("unshare", "--net", "sh", "-c", start, env=env, stdout=subprocess.PIPE) as epmd:
        assert epmd.stdout.readline()
        inside = ["nsenter", "--net", "--target", str(epmd.pid)]
        with log.open("w") as output, daemon(*inside, RABBITMQ, env=env, stdout=output):
            eventually(lambda: "startup complete" in log.read_text(), 80, log.read_text)
            # Its log says port 0. The other two are those of epmd and of distribution.
            sockets = subprocess.check_output([*inside, "ss", "-Hltn"], text=True)
            (port,) = set(re.findall(r"127.0.0.1:(\d+)", sockets)) - {"4369", "25672"}
            yield int(Path("pid").read_text()), port, inside


@pytest.mark.skipif(not RABBITMQ.exists(), reason="RabbitMQ is not installed")
@pytest.mark.skipif(not shutil.which("ip"), reason="ip is not installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="a network of its own needs root")
def test_rabbitmq_under_load_is_explained_and_unharmed():
    with broker() as (pid, port, inside):
        with running(*inside, *PYTHON, PROGRAMS / "amqp_load.py", port, says="unharmed"):
            result = attached(pid, "4s")
    print(treadle("report", "out.treadle").stdout)
    assert schedulers(result)
    assert any(":" in frame["function"] for row in result["running"] for frame in row["stack"])
    assert {each["kind"] for each in own_findings(result)} <= {"busy-wait", "cpu-starved"}
