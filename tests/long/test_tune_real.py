"""tune finds what is known to help real software, without being told. It needs an idle machine."""

import json

import pytest
from bind_support import needs_erl
from support import PYTHON, script, treadle

pytestmark = pytest.mark.two_cpus


def best(*words):
    result = json.loads(treadle("tune", "--json", "--budget", "80s", *words).stdout)
    return " ".join(result["best"]["options"])


def test_numpy_under_a_thread_pool_wants_one_blas_thread():
    source = """
        import concurrent.futures, os, numpy
        matrix = numpy.ones((200, 200))
        def work(_):
            for _ in range(40):
                matrix @ matrix
        with concurrent.futures.ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
            list(pool.map(work, range(32)))
    """
    assert "OPENBLAS_NUM_THREADS=1" in best("--", *PYTHON, script(source))


@needs_erl
def test_a_lightly_loaded_erl_wastes_less_without_busy_waiting():
    load = """
        [spawn(fun Loop() -> receive after 1 -> Loop() end end) || _ <- lists:seq(1, 4)],
        timer:sleep(500), halt()."""
    assert "+sbwt none" in best("--cpu-time", "--", "erl", "-noshell", "-eval", load)
