"""Faulty and healthy services, many times over and with system calls refused."""

import json
import os
import subprocess

import pytest
from pooled_services import SERVERS, serve, slow_line
from support import CACHE, PROGRAMS, finding, own_findings, record, refusing

PACKAGES = "python=3.12 flask sqlalchemy gunicorn fastapi uvicorn pytorch-cpu"


@pytest.fixture(scope="module")
def newest():
    """A Python with conda-forge's releases of the same libraries, and PyTorch."""
    python = CACHE / "services/bin/python3"
    if not python.exists():
        command = ["micromamba", "create", "-qy", "-p", CACHE / "services", "-c", "conda-forge"]
        subprocess.run([*command, *PACKAGES.split()], check=True)
    return [python]


def wrapper(refused):
    return refusing(*refused) if refused else ()


REFUSED = pytest.mark.parametrize("refused", [[], ["perf_event_open"]], ids=["perf", "no-perf"])


@REFUSED
@pytest.mark.parametrize("name", SERVERS)
def test_a_pool_of_one_is_the_first_finding(newest, name, refused):
    result = serve(name, pool=1, clients=6, python=newest, wrapper=wrapper(refused))
    first = own_findings(result)[0]
    assert (first["kind"], first["site"]["line"]) == ("pool-exhausted", slow_line(name))


def test_the_owner_of_a_connection_is_known_without_reading_memory():
    refused = refusing("perf_event_open", "process_vm_readv")
    result = serve("flask", pool=1, clients=6, wrapper=refused)
    assert finding(result, "pool-exhausted")["site"]["line"] == slow_line("flask")
    assert any("process_vm_readv" in note for note in result["notes"])


@pytest.mark.parametrize("run", range(20))
@pytest.mark.parametrize("clients", [0, 2], ids=["at-rest", "light-load"])
@pytest.mark.parametrize("name", SERVERS)
def test_a_healthy_service_gets_no_finding(newest, name, clients, run):
    python = {"python": newest} if run % 2 else {}
    assert own_findings(serve(name, pool=8, clients=clients, **python)) == []


def train(python, workers, **options):
    variables = {**os.environ, "POOL": str(workers)}
    return record(*python, PROGRAMS / "pooled_trainer.py", env=variables, **options)


@REFUSED
def test_a_starved_trainer_is_found_and_more_workers_help(newest, refused):
    starved, fed = (train(newest, workers, wrapper=wrapper(refused)) for workers in (1, 6))
    first = own_findings(starved)[0]
    assert (first["kind"], first["site"]["line"]) == ("pool-exhausted", slow_line("trainer"))
    assert json.loads(fed["stdout"])["seconds"] < json.loads(starved["stdout"])["seconds"] / 1.5


@pytest.mark.parametrize("run", range(20))
def test_a_fed_trainer_gets_no_finding(newest, run):
    assert own_findings(train(newest, 6)) == []
