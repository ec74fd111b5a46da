"""The viewer's browser tests once more, in Debian's Firefox."""

import shutil

import pytest
from browser import Browser
from test_view_browser import *  # noqa: F403
from test_view_services import *  # noqa: F403
from test_view_states import *  # noqa: F403


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("firefox-esr")
    if not path:
        pytest.skip("firefox-esr is not installed")
    running = Browser("firefox", path)
    yield running
    running.close()
