"""The programs in examples/workloads get the answers that their headers give."""

import os
import shutil
import subprocess

import pytest
from support import (
    NOBODY,
    ONE_CPU,
    PYTHON,
    URGENT,
    WORKLOADS,
    finding,
    own_findings,
    record,
    report,
)

# Left to itself, a busy kernel may keep the threads on one CPU, where these faults do not arise.
APART = ["--bind", "ns", "--main", "--wrap"]


def workload(python, name, kind, *arguments, options=()):
    """Retries, since other load on the machine changes what these programs do."""
    for _ in range(5):
        result = record(*python, WORKLOADS / name, *arguments, options=options, wrapper=URGENT)
        assert result["complete"], result["notes"]
        if finding(result, kind):
            return result
    pytest.fail(f"no {kind} among {result['findings']}")


def test_convoy(python):
    result = workload(python, "convoy.py", "convoy", 1, 0.3)
    assert finding(result, "convoy")["site"]["function"] == "spin"
    assert result["blame"][0]["function"] == "spin"
    assert "--gil fair" in finding(result, "convoy")["advice"]


def test_no_convoy_without_a_busy_thread():
    assert not finding(record(*PYTHON, WORKLOADS / "convoy.py", 0, 0.3), "convoy")


def test_two_culprits_are_ranked_apart(some_python):
    result = workload(some_python, "two_culprits.py", "long-hold")
    assert finding(result, "convoy")["site"]["function"] == "crunch"
    assert finding(result, "long-hold")["site"]["source"] == "json.dumps(ROWS)"
    assert "fair" not in finding(result, "long-hold")["advice"]
    culprit = result["stalls"][0]["culprit"]
    assert (culprit["thread"], culprit["source"]) == ("export", "json.dumps(ROWS)")
    assert culprit["stack"][0]["file"].endswith("json/encoder.py")


@pytest.mark.two_cpus
def test_starvation(some_python):
    result = workload(some_python, "starvation.py", "starvation", options=APART)
    assert finding(result, "starvation")["site"]["function"] == "greedy"
    assert not finding(result, "long-hold")
    assert "native code" not in result["stalls"][0]["text"]


@pytest.mark.two_cpus
def test_handover_storm(some_python):
    result = workload(some_python, "handover_storm.py", "handover-storm", options=APART)
    assert finding(result, "handover-storm")["site"]["function"] == "poll"


def test_no_storm_on_one_cpu():
    assert not finding(record(*ONE_CPU, *PYTHON, WORKLOADS / "handover_storm.py"), "handover-storm")


def test_a_loop_of_releases_is_healthy_and_counted_exactly(python):
    one, three = (record(*python, WORKLOADS / "release_loop.py", rounds) for rounds in (1, 3))
    assert three["complete"] and not own_findings(three)
    assert three["gils"][0]["takes"] - one["gils"][0]["takes"] == 200_000


@pytest.mark.parametrize("cpus", [[], ONE_CPU], ids=["every CPU", "one CPU"])
@pytest.mark.parametrize("name", sorted(path.name for path in WORKLOADS.glob("*.py")))
def test_an_ordinary_user_loses_no_event(name, cpus, public_folder):
    shutil.copy(WORKLOADS / name, public_folder)
    user = NOBODY if os.geteuid() == 0 else []
    command = [*user, *cpus, "./treadle", "record", "--", *PYTHON, name]
    subprocess.run(command, cwd=public_folder, check=True, capture_output=True)
    result = report(public_folder / "trace.treadle")
    assert result["complete"] and result["lost_events"] == 0, result["notes"]
    assert result["gils"][0]["switches"] == result["gils"][0]["interpreter_switches"]
    assert result["gils"][0]["takes"] > 100
