"""Includes point down the list in docs/architecture.md."""

import re

from support import ROOT

ORDER = "cli output analysis capture trace topology probe cpython wire base".split()
ONLY = {"probe": {"probe", "cpython", "wire"}, "cpython": {"cpython"}, "wire": {"wire"}}


def test_includes_point_down():
    files = list((ROOT / "src").rglob("*.[ch]"))
    assert files
    for path in files:
        layer = path.relative_to(ROOT / "src").parts[0]
        allowed = ONLY.get(layer, set(ORDER[ORDER.index(layer) :]) - {"probe"})
        used = set(re.findall(r'#include "(\w+)/', path.read_text())) & set(ORDER)
        assert used <= allowed, path
