"""A PEP 517 backend for one wheel for every Python: the module, the command and their libraries.

The command is installed as it is, since a Python script in front of it would double the time that
`treadle record` adds to a program's start.
"""

from __future__ import annotations

import base64
import hashlib
import platform
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from stage import ROOT, SUMMARY, VERSION, files, install, output

NAME = f"treadle-{VERSION}"
BUNDLED = "lib/treadle/bundled"
# The parts of glibc, which every system has and which must match its loader.
GLIBC = re.compile(r"(libc|libm|libdl|librt|libpthread|libresolv)\.so")


def metadata() -> str:
    fields = {
        "Metadata-Version": "2.1",
        "Name": "treadle",
        "Version": VERSION,
        "Summary": SUMMARY,
        "License": "MIT",
        "Classifier": "Operating System :: POSIX :: Linux",
        "Description-Content-Type": "text/markdown",
    }
    head = "".join(f"{key}: {value}\n" for key, value in fields.items())
    return f"{head}\n{(ROOT / 'README.md').read_text(encoding='utf-8')}"


def libraries(command: Path) -> list[Path]:
    found = map(Path, re.findall(r"=> (/.*) \(0x", output("ldd", command)))
    return [path for path in found if not GLIBC.match(path.name)]


def licences(bundled: list[Path]) -> dict[str, Path]:
    """The terms of each library, where Debian's package manager can say whose it is."""
    found = {"LICENSE": ROOT / "LICENSE"}
    if shutil.which("dpkg-query"):
        query = ["dpkg-query", "-S", *(f"*/{path.resolve().name}" for path in bundled)]
        owners = subprocess.run(query, stdout=subprocess.PIPE, text=True).stdout
        for package in re.findall(r"^[^:\s]+(?=:)", owners, re.M):
            found[package] = Path("/usr/share/doc", package, "copyright")
        # It is linked statically, so ldd does not list it.
        found["libiberty"] = Path("/usr/share/doc/libiberty-dev/copyright")
        found["LGPL-2.1"] = Path("/usr/share/common-licenses/LGPL-2.1")
        found["LGPL-3"] = Path("/usr/share/common-licenses/LGPL-3")
    return {name: path for name, path in found.items() if path.exists()}


def platform_tag(binaries: list[Path]) -> str:
    """The oldest glibc that has every symbol used."""
    minors = re.findall(r"Name: GLIBC_2\.(\d+)", output("readelf", "-V", *binaries))
    system = f"manylinux_2_{max(map(int, minors))}" if minors else "linux"
    return f"{system}_{platform.machine()}"


def write_wheel(path: Path, members: dict[str, bytes]) -> None:
    record = f"{NAME}.dist-info/RECORD"
    lines = []
    for name, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={digest},{len(data)}\n")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**members, record: f"{''.join(lines)}{record},,\n".encode()}.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
        install(Path(folder), f"-Dc_link_args=-Wl,--disable-new-dtags,-rpath,$ORIGIN/../{BUNDLED}")
        prefix = Path(folder, "usr")
        command = prefix / "bin" / "treadle"
        bundled = libraries(command)
        tag = f"py3-none-{platform_tag([command, *bundled])}"

        sources = {f"{NAME}.data/scripts/treadle": command}
        for path in files(prefix / "lib" / "treadle") + files(prefix / "share"):
            sources[f"{NAME}.data/data/{path.relative_to(prefix)}"] = path
        packages = prefix / "lib" / "python3" / "dist-packages"
        for path in files(packages / "treadle"):
            sources[str(path.relative_to(packages))] = path
        sources[f"{NAME}.dist-info/entry_points.txt"] = next(packages.glob("*/entry_points.txt"))
        for path in bundled:
            sources[f"{NAME}.data/data/{BUNDLED}/{path.name}"] = path
        for name, path in licences(bundled).items():
            sources[f"{NAME}.dist-info/licenses/{name}"] = path
        members = {name: path.read_bytes() for name, path in sources.items()}

    members[f"{NAME}.dist-info/METADATA"] = metadata().encode()
    members[f"{NAME}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: treadle\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    write_wheel(Path(wheel_directory, f"{NAME}-{tag}.whl"), members)
    return f"{NAME}-{tag}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    with tempfile.TemporaryDirectory() as folder:
        info = Path(folder, "PKG-INFO")
        info.write_text(metadata(), encoding="utf-8")
        options = [f"--prefix={NAME}/", f"--add-file={info}", f"--output={archive}"]
        output("git", "archive", *options, "HEAD", cwd=ROOT)
    return archive.name
