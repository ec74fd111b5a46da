"""Completion scripts for bash, zsh and fish."""

from __future__ import annotations

import re
import shlex

from helptext import Command, Option

BASH = """\
_treadle()
{
	local cur prev words cword split options takes_command= i
	_init_completion -s || return
	if ((cword == 1)); then
		mapfile -t COMPREPLY < <(compgen -W '@COMMANDS@ --help --version' -- "$cur")
		return
	fi
	case ${words[1]} in
@OPTIONS@
	*) return ;;
	esac
	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ $takes_command && ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	case "${words[1]} $prev" in
@VALUES@
	*)
		if [[ $cur == -* ]]; then
			mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
		elif [[ $takes_command ]]; then
			mapfile -t COMPREPLY < <(compgen -c -- "$cur")
		else
			_filedir
		fi
		;;
	esac
}
complete -F _treadle treadle
"""

ZSH = """\
#compdef treadle
local -a verbs=(
@COMMANDS@
)
if ((CURRENT == 2)); then
	_describe command verbs
	return
fi
shift words
((CURRENT--))
local -i dashes=${words[(i)--]}
if ((dashes < CURRENT)) && [[ $words[1] == (@RUNNERS@) ]]; then
	shift $dashes words
	((CURRENT -= dashes))
	_normal
	return
fi
case $words[1] in
@OPTIONS@
esac
"""


def fill(template: str, **parts: str) -> str:
    return re.sub(r"@([A-Z]+)@", lambda found: parts[found[1].lower()], template)


def bash_value(command: Command, option: Option) -> str:
    words = shlex.quote(" ".join(option.choices))
    action = {
        "choice": f'mapfile -t COMPREPLY < <(compgen -W {words} -- "$cur")',
        "pid": "_pids",
        "folder": "_filedir -d",
        "file": "_filedir",
        "text": "",
    }[option.kind]
    patterns = " | ".join(f"'{command.name} {name}'" for name in option.names)
    return f"\t{patterns}) {action} ;;"


def bash(commands: list[Command]) -> str:
    cases = []
    for command in commands:
        names = " ".join(option.long for option in command.options)
        takes = " takes_command=1" if command.takes_command else ""
        cases.append(f"\t{command.name}) options='{names}'{takes} ;;")
    values = [bash_value(each, one) for each in commands for one in each.options if one.value]
    return fill(
        BASH,
        commands=" ".join(command.name for command in commands),
        options="\n".join(cases),
        values="\n".join(values),
    )


def zsh_spec(name: str, option: Option) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    if not option.value:
        return f"{name}[{escaped(option.text)}]"
    action = {
        "choice": f"({' '.join(option.choices)})",
        "pid": "_pids",
        "folder": "_files -/",
        "file": "_files",
        "text": " ",
    }[option.kind]
    joint = "=" if name == option.long else ""
    return f"{name}{joint}[{escaped(option.text)}]:{escaped(option.value)}:{action}"


def zsh(commands: list[Command]) -> str:
    cases = []
    for command in commands:
        specs = [zsh_spec(name, option) for option in command.options for name in option.names]
        specs.append("*::: :_normal" if command.takes_command else "*:file:_files")
        words = " \\\n\t\t".join(map(shlex.quote, specs))
        cases.append(f"{command.name})\n\t_arguments -S -A '-*' {words} ;;")
    names = (shlex.quote(f"{command.name}:{command.brief}") for command in commands)
    return fill(
        ZSH,
        commands="\n".join(f"\t{name}" for name in names),
        options="\n".join(cases),
        runners="|".join(command.name for command in commands if command.takes_command),
    )


def fish(commands: list[Command]) -> str:
    lines = []
    for command in commands:
        lines.append(["-n", "__fish_use_subcommand", "-f", "-a", command.name, "-d", command.brief])
        chosen = f"contains -- {command.name} (commandline -opc)[2]"
        ended = "contains -- -- (commandline -opc)"
        for option in command.options:
            values: dict[str, list[str]] = {
                "": [],
                "choice": ["-x", "-a", " ".join(option.choices)],
                "pid": ["-x", "-a", "(__fish_complete_pids)"],
                "folder": ["-x", "-a", "(__fish_complete_directories)"],
                "file": ["-r"],
                "text": ["-x"],
            }
            value = values[option.kind]
            short = ["-s", option.short[1]] if option.short else []
            lines.append(["-n", chosen, *short, "-l", option.long[2:], *value, "-d", option.text])
        if command.takes_command:
            skip = "--fcs-skip=(contains -i -- -- (commandline -opc))"
            inner = f"(__fish_complete_subcommand {skip})"
            lines.append(["-n", f"{chosen}; and {ended}", "-x", "-a", inner])
    return "".join(f"complete -c treadle {shlex.join(line)}\n" for line in lines)
