"""`pytest --treadle` makes each test a span, and records the run unless treadle already does."""

from __future__ import annotations

from typing import Iterator

import pytest

from . import is_recording, record, span


class SpanPerTest:
    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with span(item.nodeid):
            yield


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("treadle")
    group.addoption("--treadle", action="store_true", help="record the run, each test as a span")
    group.addoption("--treadle-output", metavar="FILE", help="write that trace here")


def pytest_configure(config: pytest.Config) -> None:
    path = config.getoption("treadle_output")
    if not config.getoption("treadle") and not path:
        return
    config.pluginmanager.register(SpanPerTest())
    # A worker of pytest-xdist is recorded as a descendant of the run.
    if is_recording() or hasattr(config, "workerinput"):
        return
    try:
        recording = record(path).__enter__()
    except FileExistsError:
        raise pytest.UsageError(f"{path} exists; remove it or name another file") from None
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None

    def finish() -> None:
        recording.__exit__(None)
        print(f"\n{recording!r}")

    config.add_cleanup(finish)
