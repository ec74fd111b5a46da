"""The manual pages and the completions, as the programs that read them see them."""

import os
import re
import shutil
import subprocess

import pytest
from support import ROOT, TREADLE, treadle


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


pytestmark = needs("scdoc")


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    folder = tmp_path_factory.mktemp("share")
    environment = {**os.environ, "MESON_INSTALL_PREFIX": str(folder)}
    subprocess.run([ROOT / "packaging/manual.py", TREADLE, "man", "."], env=environment, check=True)
    return folder


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@needs("man")
def test_each_page_has_every_word_of_its_help(share):
    commands = re.findall(r"^  (\w+)  +\w", treadle("--help").stdout, re.M)
    assert "record" in commands

    def page(name):
        environment = {**os.environ, "MANWIDTH": "1000", "LC_ALL": "C.UTF-8"}
        return output("man", "--warnings", "-l", share / f"man/man1/{name}.1", env=environment)

    overview = page("treadle")
    for command in commands:
        assert f"treadle-{command}(1)" in overview
        words = set(re.findall(r"[\w*-]+", treadle(command, "--help").stdout))
        missing = words - set(re.findall(r"[\w*-]+", page(f"treadle-{command}")))
        assert missing <= {"Usage", "Options", "Examples"}


def bash(share, line):
    program = """
        source /usr/share/bash-completion/bash_completion; source "$1"; compopt() { :; }
        COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"$2"
        [[ $2 == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _treadle; printf '%s\\n' "${COMPREPLY[@]}"
    """
    return output("bash", "-c", program, "-", share / "bash-completion/completions/treadle", line)


def fish(share, line):
    file = share / "fish/vendor_completions.d/treadle.fish"
    program = "source $argv[1]; complete -C $argv[2] | cut -f1"
    return output("fish", "-c", program, file, line, env={**os.environ, "HOME": os.getcwd()})


def zsh(share, line):
    """zsh completes only on a terminal, so one is typed into, and its listing is read."""
    program = r"""
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "fpath+=$1; autoload compinit; compinit -Du; unsetopt listambiguous; PS1="
        zpty -w shell 'finish() { zle expand-or-complete; print -r -- "$BUFFER" END$((1+1)) }'
        zpty -w shell 'zle -N finish; bindkey "^I" finish; print READY$((1+1))'
        zpty -r shell text '*READY2*'
        zpty -wn shell "$2"$'\t'
        zpty -r shell text '*END2*'; print -r -- $text; zpty -d shell
    """
    return output("zsh", "-fc", program, "-", share / "zsh/site-functions", line)


@pytest.mark.parametrize(
    "shell", [pytest.param(f, marks=needs(f.__name__)) for f in (bash, fish, zsh)]
)
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("treadle doc", "doctor"),
        ("treadle record --dur", "--duration"),
        ("treadle run --gil f", "fair"),
        ("treadle run --try-bind tn", "tnnps"),
        ("treadle export --format perf", "perfetto"),
        ("treadle report sav", "saved.treadle"),
        ("treadle record --force -- sha256su", "sha256sum"),
    ],
)
def test_completion(share, shell, line, word):
    open("saved.treadle", "w").close()
    assert word in re.findall(r"[\w.-]+", shell(share, line))
