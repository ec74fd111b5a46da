"""Using the viewer as a person would, for the tests that share the `browser` fixture."""

import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from scripted import scripted_trace
from support import treadle

MS = 10**6


def page_of(trace):
    treadle("view", "--force", "-o", "page.html", trace)
    return Path("page.html").resolve().as_uri()


def show(browser, *script, fragment=""):
    """Opens the page of a scripted trace, and returns the trace."""
    trace = scripted_trace(*script)
    browser.open(page_of(trace) + fragment)
    return trace


def nanoseconds(text):
    number, unit = re.search(r"([\d.\u202f]+) (ns|µs|ms|s)\b", text).groups()
    return round(float(number.replace("\u202f", "")) * 1000 ** ["ns", "µs", "ms", "s"].index(unit))


def kept(browser, key):
    """The numbers of a field in the address, once that has caught up."""
    browser.settle()
    fields = parse_qs(urlsplit(browser("evaluate", "location.href")).fragment)
    return tuple(map(int, re.findall(r"\d+", fields[key][0]))) if key in fields else None


def label(name):
    return f'.label[title^="{name}"]'


def point(browser, name, across):
    plot, row = browser.box("#plot"), browser.box(label(name))
    return plot["x"] + plot["width"] * across, row["y"] + row["height"] * 0.45


def hover(browser, name, across):
    browser("mouse.move", *point(browser, name, across))
    return browser.each("#tooltip", "e.innerText")[0]


def click(browser, name, across):
    browser("mouse.click", *point(browser, name, across))
    browser.settle()


def drag(browser, start, end):
    browser("mouse.move", *start)
    browser("mouse.down")
    browser("mouse.move", *end, {"steps": 3})
    browser("mouse.up")


def select(browser, name, start, end):
    """Drags across a row, and returns each thread's figures there by their names."""
    drag(browser, point(browser, name, start), point(browser, name, end))
    browser.settle()
    rows = "[...e.rows].map(row => [...row.cells].map(cell => cell.title || cell.textContent))"
    tables = browser.each("#range table", f"[e.querySelector('bdi').textContent, {rows}]")
    return {thread: {state: cells for state, *cells in rows} for thread, rows in tables}


def names(browser):
    """The threads whose rows are on the screen."""
    browser.settle()
    return browser.each(".label.thread > span")


def steps(browser):
    """The thread, sentence and line of each step of the selected chain."""
    browser.settle()
    parts = "e.querySelector('b'), e.firstChild, e.querySelector('.site')"
    return browser.each(".step", f"[{parts}].map(part => part?.textContent ?? '')")


def column(browser, name, across, *colours):
    """How many pixels of a row's column have each of these colours."""
    row, plot = browser.box(label(name)), browser.box("#plot")
    box = f"{int(plot['width'] * across)}, {row['y'] - plot['y']}, 1, {row['height']}"
    data = browser("evaluate", f"[...plot.getContext('2d').getImageData({box}).data]")
    pixels = ["#" + bytes(data[at : at + 3]).hex() for at in range(0, len(data), 4)]
    style = "getComputedStyle(document.body).getPropertyValue"
    return [pixels.count(browser("evaluate", f"{style}('--{each}')")) for each in colours]


def is_whole(browser, selector):
    """Whether there are such elements, and none has its text cut off."""
    fits = browser.each(selector, "e.scrollWidth <= e.clientWidth")
    return bool(fits) and all(fits)
