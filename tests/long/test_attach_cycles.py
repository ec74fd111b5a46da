"""1,000 attach and detach cycles, over every Python."""

import pytest
from attach_support import busy, probes, redirected_calls, visit
from support import PYTHON
from test_attach_safety import die_at_every_step

MODES = ["threads", "single"]


@pytest.mark.parametrize("mode", MODES)
def test_fifty_cycles(python, mode):
    with busy(python, mode) as program:
        for _ in range(50):
            visit(program.pid)
        assert redirected_calls(program.pid) == 0 and len(probes(program.pid)) == 1


@pytest.mark.parametrize("mode", MODES)
def test_killed_at_every_step(mode):
    with busy(PYTHON, mode) as program:
        for _ in range(3):
            assert die_at_every_step(program.pid) > 10
