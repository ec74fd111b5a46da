"""The viewer on large traces: time to its first picture, its frames, and its memory.

usage: viewer.py [EVENTS THREADS]
The baseline is `treadle report`, which reads the same trace and draws nothing.
"""

from __future__ import annotations

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, TREADLE, output, seconds, table

sys.path.insert(0, str(ROOT / "tests"))
from browser import AVAILABLE, MISSING, Browser, serving, synthesize

# Canvas calls are only queued until the frame is shown, so a frame is timed from its callback
# until the task after it, which runs once the browser has painted.
TIME_FRAMES = """{
  const request = requestAnimationFrame;
  window.costs = [];
  window.requestAnimationFrame = (draw) => request(() => {
    const start = performance.now(), painted = new MessageChannel();
    draw();
    painted.port1.onmessage = () => costs.push(performance.now() - start);
    painted.port2.postMessage(0);
  });
}"""

HAS_BARS = """() => {
  const plot = document.getElementById("plot");
  const { data } = plot.getContext("2d").getImageData(0, 0, plot.width, plot.height);
  const vivid = (at) => data[at + 3] > 99 && Math.abs(data[at] - data[at + 1]) > 30;
  return data.some((_, at) => at % 4 === 0 && vivid(at));
}"""


def peak_megabytes(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 // 10**6


def first_picture(browser: Browser, address: str) -> None:
    browser("open", address, True)
    while not browser("evaluate", f"({HAS_BARS})()"):
        time.sleep(0.05)


def frame_times(browser: Browser) -> list[float]:
    """Zooms in until single spans show, moves, scrolls, and zooms out again."""
    browser("evaluate", TIME_FRAMES)
    browser("mouse.move", 600, 200)
    for key, held in (("w", 1), ("d", 1), ("w", 2), ("a", 1), ("s", 3)):
        browser("keyboard.down", key)
        time.sleep(held)
        browser("keyboard.up", key)
        browser("keyboard.press", "ArrowDown")
    return [float(each) for each in browser("evaluate", "costs")]


def measure(browser: Browser, events: int, threads: int, folder: Path) -> list[object]:
    trace, page = folder / f"{threads}.treadle", folder / f"{threads}.html"
    synthesize(TREADLE, events, threads, trace, "states")
    report = seconds([TREADLE, "report", trace])

    start = time.perf_counter()
    with serving(TREADLE, trace) as (address, server):
        first_picture(browser, address)
        first = time.perf_counter() - start
        browser.settle()
        whole = time.perf_counter() - start
        # Reading pixels back changes how the browser draws, so frames get a fresh page.
        browser.open(address, fresh=True)
        frames = frame_times(browser)
        tab = max(peak_megabytes(pid, "VmHWM") for pid in browser("renderers"))
        served = peak_megabytes(server, "VmHWM")
        browser("goto", "about:blank")
    output([TREADLE, "view", "-o", page, trace])
    return [
        f"{events:,} events, {threads:,} threads",
        f"{first:.1f} s",
        f"{whole:.1f} s ({whole / report:.1f}x report)",
        f"{statistics.median(frames):.1f} ms",
        f"{statistics.quantiles(frames, n=20)[-1]:.1f} ms",
        f"{served} MB",
        f"{tab} MB",
        f"{page.stat().st_size / 1e6:.1f} MB",
    ]


def main() -> None:
    if not AVAILABLE:
        print(f"The viewer was not measured: {MISSING}.")
        return
    given = [int(float(word)) for word in sys.argv[1:]]
    sizes = [given] if given else [[10**8, 8], [10**7, 2000]]
    browser = Browser()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(browser, events, threads, Path(folder)) for events, threads in sizes]
    browser.close()
    header = ["trace", "first picture", "all read", "median frame", "p95 frame"]
    table([*header, "server", "tab", "offline page"], rows)


if __name__ == "__main__":
    main()
