"""The Debian package: the command, the libraries, the Python module, the manual and completions."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from stage import ROOT, SUMMARY, VERSION, files, install, output

DESCRIPTION = """\
 treadle records who holds CPython's interpreter lock and when the kernel runs
 each thread, and names the line that made the others wait. It can also hand the
 lock over fairly, and bind threads to CPUs in the orders of Erlang's +sbt."""
REMOVE_COMPILED = "#!/bin/sh\nrm -rf /usr/lib/python3/dist-packages/treadle/__pycache__\n"


def dependencies(folder: Path, prefix: Path) -> str:
    # dpkg-shlibdeps works only beside a source package.
    (folder / "debian").mkdir()
    (folder / "debian" / "control").write_text("Source: treadle\n")
    binaries = [prefix / "bin" / "treadle", *prefix.glob("lib/*/libtreadle.so.*.*")]
    return output("dpkg-shlibdeps", "-O", *binaries, cwd=folder).strip().partition("=")[2]


def build_deb(directory: str) -> str:
    architecture = output("dpkg", "--print-architecture").strip()
    name = f"treadle_{VERSION}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        prefix = root / "usr"
        install(root)
        (prefix / "share/zsh/site-functions").rename(prefix / "share/zsh/vendor-completions")
        output("gzip", "-9n", *files(prefix / "share/man"))
        manual = shutil.copytree(ROOT / "docs", prefix / "share/doc/treadle/docs").parent
        shutil.copy(ROOT / "README.md", manual)
        shutil.copy(ROOT / "LICENSE", manual / "copyright")

        control = {
            "Package": "treadle",
            "Version": VERSION,
            "Architecture": architecture,
            "Maintainer": output("git", "log", "-1", "--format=%cn <%ce>", cwd=ROOT).strip(),
            "Installed-Size": sum(path.lstat().st_size for path in files(prefix)) // 1024,
            "Depends": dependencies(Path(folder), prefix),
            "Section": "devel",
            "Priority": "optional",
            "Description": f"{SUMMARY}\n{DESCRIPTION}",
        }
        (root / "DEBIAN").mkdir()
        (root / "DEBIAN/control").write_text("".join(f"{k}: {v}\n" for k, v in control.items()))
        (root / "DEBIAN/triggers").write_text("activate-noawait ldconfig\n")
        # Python leaves compiled files beside the module, which dpkg would not know to remove.
        (root / "DEBIAN/prerm").write_text(REMOVE_COMPILED)
        (root / "DEBIAN/prerm").chmod(0o755)
        output("chmod", "-R", "u=rwX,go=rX", root)
        output("dpkg-deb", "--root-owner-group", "--build", root, Path(directory, name))
    return name
