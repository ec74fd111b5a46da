"""Marks pieces of a program's work for treadle, and records a block of it."""

from __future__ import annotations

from ._marks import Span, is_recording, span

# Importing `typing`, or what a recording needs, would add milliseconds to every program's start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    from .recording import Recording

__all__ = ["Span", "is_recording", "record", "span"]


def record(path: str | PathLike[str] | None = None, *, force: bool = False) -> Recording:
    """Records this process for the length of a `with` block.

    The trace goes to `path`, or to the first of trace.treadle, trace-2.treadle and so on that is
    free. An existing file is replaced only with `force`.
    """
    from .recording import Recording

    return Recording(path, force)
