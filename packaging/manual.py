#!/usr/bin/env python3
"""usage: manual.py TREADLE MANDIR DATADIR

Installs the manual pages and shell completions. Meson runs it, and sets the prefix.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

sys.dont_write_bytecode = True
import completions  # noqa: E402
from helptext import Command, read_commands  # noqa: E402


def plain(text: str) -> str:
    """Keeps scdoc from reading markup into the text."""
    text = re.sub(r"[\\*_]", r"\\\g<0>", text)
    return re.sub(r"^ *([-.#|\[\];`])?", lambda m: f"\\{m[1]}" if m[1] else "", text, flags=re.M)


def literal(text: str) -> str:
    return "```\n" + text.replace("\\", "\\\\") + "\n```"


def command_page(command: Command) -> str:
    options = []
    first_binding = next((option for option in command.options if option.binds), None)
    for option in command.options:
        if option is first_binding:
            options.append("## Binding Options")
        value = f" _{plain(option.value)}_" if option.value else ""
        names = ", ".join(f"*{name}*" for name in option.names)
        options.append(f"{names}{value}\n{textwrap.indent(plain(option.text), chr(9))}")
    paragraphs = [
        literal(paragraph) if "\n " in f"\n{paragraph}" else plain(paragraph)
        for paragraph in command.summary.split("\n\n")
    ]
    sections = {
        "NAME": f"treadle-{command.name} - {plain(command.brief)}",
        "SYNOPSIS": f"*treadle {command.name}* [_OPTION_...] " + plain(f"x{command.operands}")[1:],
        "DESCRIPTION": "\n\n".join(paragraphs),
        "OPTIONS": "\n\n".join(options),
        "EXAMPLES": literal(command.examples),
        "SEE ALSO": "*treadle*(1), for permissions and exit statuses",
    }
    body = "".join(f"\n# {title}\n\n{text}\n" for title, text in sections.items())
    return f"treadle-{command.name}(1)\n{body}"


def main_page(commands: list[Command]) -> str:
    listing = "\n\n".join(f"*treadle-{each.name}*(1)\n\t{plain(each.brief)}" for each in commands)
    source = Path(__file__).with_name("treadle.1.scd").read_text(encoding="utf-8")
    return source.replace("@COMMANDS@", listing)


def roff(page: str) -> str:
    return subprocess.check_output(["scdoc"], input=page, encoding="utf-8")


def main(treadle: str, mandir: str, datadir: str) -> None:
    commands = read_commands(os.path.abspath(treadle))
    files = {
        f"{mandir}/man1/treadle.1": roff(main_page(commands)),
        f"{datadir}/bash-completion/completions/treadle": completions.bash(commands),
        f"{datadir}/zsh/site-functions/_treadle": completions.zsh(commands),
        f"{datadir}/fish/vendor_completions.d/treadle.fish": completions.fish(commands),
    }
    for command in commands:
        files[f"{mandir}/man1/treadle-{command.name}.1"] = roff(command_page(command))
    for name, text in files.items():
        path = Path(
            os.environ.get("DESTDIR", "") + str(Path(os.environ["MESON_INSTALL_PREFIX"], name))
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
