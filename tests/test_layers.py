"""Includes point down the list in docs/architecture.md."""

import re

import graphlib
from support import ROOT

ORDER = """cli output tune analysis capture process placement topology trace preload runtimes linux
    wire base""".split()
ONLY = {"preload": {"preload", "runtimes", "wire"}, "runtimes": {"runtimes"}, "wire": {"wire"}}


def test_includes_point_down():
    files = list((ROOT / "src").rglob("*.[ch]"))
    assert files
    for path in files:
        layer = path.relative_to(ROOT / "src").parts[0]
        allowed = ONLY.get(layer, set(ORDER[ORDER.index(layer) :]) - {"preload"})
        used = set(re.findall(r'#include "(\w+)/', path.read_text())) & set(ORDER)
        assert used <= allowed, path


def test_no_files_include_each_other_in_a_circle():
    """A source file and its header count as one."""
    uses = {}
    for path in (ROOT / "src").rglob("*.[ch]"):
        name = str(path.relative_to(ROOT / "src").with_suffix(""))
        included = set(re.findall(r'#include "([\w/]+)\.h"', path.read_text()))
        uses.setdefault(name, set()).update(included - {name})
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) >= len(uses)
