"""Reads treadle's commands and options from its own --help, the one place that lists them."""

from __future__ import annotations

import re
import subprocess
import textwrap
from dataclasses import dataclass
from functools import cached_property

OPTION = re.compile(r"^  (?:(-\w), )?(--[\w-]+)(?:=(\S+))? +(.*(?:\n {8,}\S.*)*)", re.M)


@dataclass
class Option:
    short: str
    long: str
    value: str
    text: str
    binds: bool

    @property
    def names(self) -> list[str]:
        return [name for name in (self.short, self.long) if name]

    @cached_property
    def choices(self) -> list[str]:
        """The words of a value written "a|b", or described as "...: a b c" or "... a, b or c"."""
        text = re.sub(r" \(.*?\)", "", self.text)
        listed = re.search(r"(?<=: )(\w{1,5} ){3,}\w+$|([\w-]+, )*[\w-]+,? or [\w-]+$", text)
        if "|" in self.value:
            return self.value.split("|")
        return re.split(",? or |,? ", listed[0]) if listed and listed[0].islower() else []

    @property
    def kind(self) -> str:
        """What the value is: "" for none, "choice", "pid", "folder", "file" or "text"."""
        if not self.value:
            return ""
        if re.search(r"FILE|OUT|\.", self.value):
            return "file"
        return {"PID": "pid", "DIR": "folder"}.get(self.value, "choice" if self.choices else "text")


@dataclass
class Command:
    name: str
    brief: str
    operands: str
    summary: str
    options: list[Option]
    examples: str

    @property
    def takes_command(self) -> bool:
        return "COMMAND" in self.operands or "TARGET" in self.operands


def help_of(treadle: str, *words: str) -> str:
    command = [treadle, *words, "--help"]
    return subprocess.check_output(command, encoding="utf-8", env={"LC_ALL": "C.UTF-8"})


def read_command(treadle: str, name: str, brief: str) -> Command:
    head, _, rest = help_of(treadle, name).partition("\nOptions:\n")
    listing, _, examples = rest.partition("\nExamples:\n")
    _, usage, summary = head.split("\n", 2)
    options = [
        Option(short, long, value, " ".join(text.split()), binds=bool(group))
        for group, lines in enumerate(listing.split("\nBinding Options:\n"))
        for short, long, value, text in OPTION.findall(lines)
    ]
    return Command(
        name=name,
        brief=brief,
        operands=usage.partition("]")[2].strip(),
        summary=summary.strip(),
        options=options,
        examples=textwrap.dedent(examples).strip(),
    )


def read_commands(treadle: str) -> list[Command]:
    listing = help_of(treadle).partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [read_command(treadle, *line.split(maxsplit=1)) for line in listing.splitlines()]
    # Only --bind spells out the bind types.
    typed = [option for command in commands for option in command.options if option.value == "TYPE"]
    for option in typed:
        option.choices = max((each.choices for each in typed), key=len)
    return commands
