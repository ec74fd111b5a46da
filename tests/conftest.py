import signal

import pytest
from support import PYTHONS, VERSIONS


# A background job inherits it ignored, and so would every program under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=sorted(set(VERSIONS) | set(PYTHONS)))
def python(request):
    """Each supported interpreter in turn, as a command."""
    if request.param not in PYTHONS:
        pytest.skip(f"Python {request.param} is not installed; scripts/pythons fetches it")
    return PYTHONS[request.param]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
