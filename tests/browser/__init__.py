"""A browser and `treadle view` as Python objects, for the viewer's tests and its benchmark."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or ""
AVAILABLE = bool(CHROMIUM) and (HERE.parent.parent / "node_modules" / "playwright-core").exists()
MISSING = "it needs chromium on PATH, and `npm ci`"

SETTLED = """(async () => {
  const end = performance.now() + 120_000;
  for (let frames = 0; frames < 2 || plot.getAttribute("aria-busy") !== "false"; frames++) {
    await new Promise(requestAnimationFrame);
    if (performance.now() > end) throw new Error("the picture never settled");
  }
})()"""


class Browser:
    """Calling it calls a method of the page. Any error in the page fails the call."""

    def __init__(self, kind: str = "chromium", path: str = CHROMIUM) -> None:
        self.driver = subprocess.Popen(
            ["node", HERE / "driver.js", kind, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def close(self) -> None:
        self.driver.communicate(timeout=60)

    def __call__(self, method: str, *arguments: object) -> Any:
        assert self.driver.stdin and self.driver.stdout
        print(json.dumps([method, *arguments]), file=self.driver.stdin, flush=True)
        answer = json.loads(self.driver.stdout.readline())
        assert not answer["problems"], "\n".join(answer["problems"])
        return answer["value"]

    def open(self, address: str, fresh: bool = False) -> None:
        self("open", address, fresh)
        self.settle()

    def settle(self) -> None:
        """Waits until the picture has all the detail that it will get."""
        self("evaluate", SETTLED)

    def each(self, selector: str, expression: str = "e.textContent") -> Any:
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self("evaluate", f"{nodes}.map(e => {expression})")

    def box(self, selector: str) -> Any:
        return self.each(selector, "e.getBoundingClientRect().toJSON()")[0]


@contextlib.contextmanager
def serving(treadle: Path, *words: object, browser: str = "") -> Iterator[tuple[str, int]]:
    """Runs `treadle view`, and gives its address and process id."""
    with subprocess.Popen(
        [treadle, "view", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": browser},
    ) as server:
        assert server.stdout and server.stderr
        try:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            yield address, server.pid
        finally:
            server.terminate()
        assert server.wait(60) == 0, server.stderr.read()


def synthesize(treadle: Path, events: int, threads: int, trace: Path, *more: str) -> Path:
    """Writes a seeded trace with the generator that was built beside `treadle`."""
    generator = treadle.parent / "bench" / "synthesize"
    subprocess.run([generator, str(events), str(threads), trace, *more], check=True)
    return trace
