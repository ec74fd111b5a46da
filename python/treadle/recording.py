"""`treadle.record`: has the treadle command attach to this process for the length of a block."""

from __future__ import annotations

import base64
import contextlib
import html
import itertools
import json
import linecache
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ._marks import allow_tracer, is_recording

_ATTACH_SECONDS = 30


class RecordingError(RuntimeError):
    """The treadle command failed. The message is its own."""


def _command() -> str:
    """The command that came with this module, since a kernel's PATH may lack it."""
    folder = Path(__file__).resolve().parent.parent
    in_build_tree = folder.name == "python"
    beside = folder.parent if in_build_tree else folder.parent.parent.parent / "bin"
    found = shutil.which("treadle", path=beside) or shutil.which("treadle")
    if not found:
        raise RecordingError(f"the treadle command is neither in {beside} nor on PATH")
    return found


def _free_name() -> str:
    names = itertools.chain(["trace.treadle"], map("trace-{}.treadle".format, itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _sources_without_files() -> dict[str, list[str]]:
    """A notebook's cells, which are in Python's cache of lines and nowhere else."""
    entries: dict[str, Any] = linecache.cache.copy()
    return {
        name: [line.encode(errors="replace").decode() for line in entry[2]]
        for name, entry in entries.items()
        if len(entry) == 4 and not os.path.exists(entry[3])
    }


class Recording:
    """A recording of this process. After its block, `path` holds the trace."""

    def __init__(self, path: str | os.PathLike[str] | None, force: bool):
        self.path = Path(os.path.abspath(path or _free_name()))
        self._force = force
        self._summary = ""

    def __enter__(self) -> Recording:
        if not self._force and self.path.is_file():
            raise FileExistsError(f"{self.path} exists; pass force=True to replace it")
        if is_recording():
            raise RecordingError("treadle is already recording this process; use treadle.span")
        with contextlib.ExitStack() as cleanup:
            self._pid = os.getpid()
            self._folder = Path(tempfile.mkdtemp(prefix="treadle-"))
            cleanup.callback(shutil.rmtree, self._folder)
            # This lets in the process's own descendants, and nobody else.
            allow_tracer(self._pid)
            cleanup.callback(allow_tracer, 0)
            self._start()
            cleanup.callback(self._stop)
            deadline = time.monotonic() + _ATTACH_SECONDS
            while not is_recording():
                if time.monotonic() > deadline:
                    raise RecordingError(f"treadle did not attach in time\n{self._messages()}")
                if self._recorder.poll() is not None:
                    raise RecordingError(self._messages())
                time.sleep(0.001)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if os.getpid() != self._pid:  # a child that was forked inside the block
            return
        self._cleanup.close()
        if kind is not None:
            return
        if self._recorder.returncode:
            raise RecordingError(self._summary)
        if "ipykernel" in sys.modules and "IPython.display" in sys.modules:
            sys.modules["IPython.display"].display(self)

    def _start(self) -> None:
        sources = self._folder / "sources.json"
        sources.write_text(json.dumps(_sources_without_files()))
        with open(self._folder / "messages", "wb") as messages:
            # In a session of its own, so that Ctrl-C reaches only the block.
            self._recorder = subprocess.Popen(
                [_command(), "record", "--force", "-o", self.path, "-p", str(self._pid)],
                env={**os.environ, "TREADLE_SOURCES": str(sources)},
                stdin=subprocess.DEVNULL,
                stdout=messages,
                stderr=messages,
                start_new_session=True,
            )

    def _stop(self) -> None:
        self._recorder.send_signal(signal.SIGTERM)
        self._recorder.wait()
        self._summary = self._messages()

    def _messages(self) -> str:
        return (self._folder / "messages").read_text(errors="replace").strip()

    def _output(self, *words: str) -> bytes:
        done = subprocess.run([_command(), *words, self.path], capture_output=True)
        if done.returncode:
            raise RecordingError(done.stderr.decode(errors="replace").strip())
        return done.stdout

    def report(self) -> dict[str, Any]:
        """The report, as `treadle report --json` gives it."""
        report: dict[str, Any] = json.loads(self._output("report", "--json"))
        return report

    def __repr__(self) -> str:
        return self._summary or f"<treadle recording to {self.path}>"

    def _repr_html_(self) -> str | None:
        if not self._summary:
            return None
        findings = "".join(
            "<dt>{}</dt><dd>{}<br><em>Remedy:</em> {}</dd>".format(
                *(html.escape(finding[key]) for key in ("kind", "text", "advice"))
            )
            for finding in self.report()["findings"]
        )
        picture = base64.b64encode(self._output("export", "--format", "svg", "-o", "-")).decode()
        return (
            f"<pre>{html.escape(self._summary)}</pre><dl>{findings}</dl>"
            f'<img alt="The timeline" src="data:image/svg+xml;base64,{picture}">'
        )
