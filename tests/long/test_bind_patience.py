"""What `treadle run` says about a program that has run for ten seconds."""

import pytest
from bind_support import puppet


@pytest.mark.two_cpus
def test_a_long_run_hears_of_rivals_and_of_a_pattern_that_matches_nothing():
    with puppet() as first, puppet() as second, puppet("--threads", "nobody") as third:
        for program in (first, second, third):
            program.start()
        assert "bound to the same CPUs" in first.process.stderr.readline()
        assert "nothing was bound so far" in third.process.stderr.readline()
