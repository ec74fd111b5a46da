"""What both packages start from: a fresh build, installed into a folder."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r"\bversion: '(.*?)'", (ROOT / "meson.build").read_text())[0]
SUMMARY = "Shows why a program's threads are waiting, and fixes it"


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, text=True, cwd=cwd)


def install(destination: Path, *options: str) -> None:
    """Leaves the product in `destination`/usr."""
    with tempfile.TemporaryDirectory() as build:
        setup = ["meson", "setup", "--prefix=/usr", "-Ddebug=false", *options, build, str(ROOT)]
        subprocess.run(setup, check=True)
        subprocess.run(["meson", "compile", "-C", build], check=True)
        place = ["--strip", "--quiet", f"--destdir={destination}"]
        subprocess.run(["meson", "install", "-C", build, *place], check=True)


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
