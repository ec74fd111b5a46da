"""tune, on shell commands that print a figure chosen by the setting that they find."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import PYTHON, TREADLE, eventually, treadle

FAIR = ["--gil", "fair"]


def shell(fair, otherwise):
    """A command that has a GIL when it is recorded, and is quick at other times."""
    choice = f'if [ "$TREADLE_GIL" = fair ]; then {fair}; else {otherwise}; fi'
    return ["sh", "-c", f'[ -z "$TREADLE_RECORDER" ] || {PYTHON[0]} -Sc pass; {choice}']


def figure(value):
    return f"echo '{{\"score\": {value}}}'"


def tune(command, *options, **settings):
    options = options or ("--minimise", "score")
    return json.loads(treadle("tune", "--json", *options, "--", *command, **settings).stdout)


def trial(result, options):
    (found,) = (each for each in result["trials"] if each["options"] == options)
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("goal", "fair", "other", "change"),
    [
        ("--minimise", 5, 10, {"kind": "ratio", "estimate": 0.5}),
        ("--maximise", 30, 10, {"kind": "ratio", "estimate": 3}),
        ("--minimize", 0, 10, {"kind": "difference", "estimate": -10}),
        ("--maximize", -5, -10, {"kind": "difference", "estimate": 5}),
    ],
)
def test_the_winner_is_confirmed_on_fresh_runs(goal, fair, other, change):
    result = tune(shell(figure(fair), figure(other)), goal, "score")
    assert result["best"]["options"] == FAIR
    confirmation = result["confirmation"]
    assert confirmation["values"] == [fair] * 12
    assert confirmation["default_values"] == [other] * 12
    assert confirmation["change"]["kind"] == change["kind"]
    assert confirmation["change"]["estimate"] == pytest.approx(change["estimate"])
    assert len(trial(result, ["--switch-interval", "50ms"])["values"]) == 2


@pytest.mark.parametrize("fair", [100, 99, 200])
def test_no_winner_without_a_real_gain(fair):
    command = shell(figure(fair), figure(100))
    assert tune(command)["best"] == {"options": [], "parameters": {}, "command": None}
    done = treadle("tune", "--minimise", "score", "--", *command)
    assert done.stdout.endswith("Nothing beat the default.\n")


def test_a_lead_that_does_not_last_is_no_win():
    lucky = f"echo >> seen; [ $(wc -l < seen) -le 2 ] && {figure(1)} || {figure(10)}"
    result = tune(shell(lucky, figure(10)))
    assert result["best"]["options"] == []
    assert trial(result, FAIR)["result"] == "unconfirmed"


def test_wall_time_is_the_default_measure():
    result = tune(shell("true", "sleep 0.1"), "--budget", "60s")
    assert result["best"]["options"] == FAIR
    assert min(trial(result, [])["values"]) >= 0.1


@pytest.mark.sanitize
def test_the_printed_line_runs_the_same_command():
    words = ["it's", "", "$HOME *", "two\nlines \x1b[31m'", "naïve"]
    command = [*shell(figure(1), figure(2)), "sh", *words]
    done = treadle("tune", "--minimise", "score", "--", *command)
    assert "many times" in done.stderr.splitlines()[0]
    assert "round 1" in done.stderr
    assert "0.50x (0.50 to 0.50)" in " ".join(done.stdout.split())
    assert "\x1b" not in done.stdout
    line = "treadle() { printf '%s\\0' \"$@\"; };" + done.stdout.splitlines()[-1]
    echoed = subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout
    assert echoed.split("\0")[:-1] == ["run", *FAIR, "--", *command]


def test_one_cpu_is_tried_and_alike_orders_only_once():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one CPU to bind to")
    command = ["sh", "-c", "grep Cpus_allowed_list /proc/$$/status | grep -q '[-,]' &&"]
    command[2] += f" {figure(2)} || {figure(1)}"
    result = tune(command)
    assert result["best"]["options"] == ["--bind", "db", "--per", "process", "--main"]
    types = [each["options"][1:] for each in result["trials"] if "--bind" in each["options"]]
    orders = {
        name: treadle("topo", "--order", name).stdout
        for name in ("ns", "ts", "ps", "s", "nnts", "nnps", "tnnps", "db", "cs")
    }
    assert sorted(orders[each[0]] for each in types if len(each) == 1) == sorted({*orders.values()})


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (f"{figure(1)}; exit 3", "exited with status 3"),
        (f"{figure(1)}; kill -KILL $$", "was killed"),
        ("true", "printed no line of JSON"),
        (f"{figure(1)}; {figure('NaN')}", "not valid"),
        (f"{figure(1)}; {figure('null')}", "no number called 'score'"),
        (f"echo >> seen; {figure(1)}; [ $(wc -l < seen) != 9 ]", "exited with status 1"),
    ],
)
def test_a_failed_run_is_never_a_good_one(failure, reason):
    result = tune(shell(failure, figure(10)))
    assert result["best"]["options"] == []
    failed = trial(result, FAIR)
    assert (failed["result"], failed["median"], failed["change"]) == ("failed", None, None)
    assert reason in failed["failure"]


def test_a_run_that_hangs_is_stopped_with_its_children():
    result = tune(shell("sleep 100 & echo $! > child; wait", figure(10)))
    assert trial(result, FAIR)["result"] == "too slow"
    eventually(lambda: not is_running(int(Path("child").read_text())))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "output",
    [
        r'{"score": 7}',
        r'{"score": 1}\n{"score": 7}\nbye\n\n',
        r'\357\273\277  { "score" : 7.0e0 }  \r\n',
        r'50%%\r{"score": "7"} done\n{1, 2}\n\377\0\n',
    ],
)
def test_the_figure_is_found_however_it_is_printed(output):
    assert trial(tune(["printf", output]), [])["median"] == 7


def test_a_flood_of_output_does_not_block_the_command():
    noisy = f"seq 100000; seq 100000 >&2; {figure(7)}"
    assert trial(tune(["sh", "-c", noisy]), [])["median"] == 7


def test_each_run_reads_a_redirected_file_from_its_start():
    Path("input").write_text('{"score": 7}\n')
    with open("input") as file:
        assert trial(tune(["cat"], stdin=file), [])["values"] == [7, 7]


def test_later_runs_start_with_no_signal_blocked():
    command = ["awk", '/SigBlk/ { print "{\\"score\\": " ($2 ~ /^0*$/) "}" }', "/proc/self/status"]
    assert {value for each in tune(command)["trials"] for value in each["values"]} == {1}


@pytest.mark.sanitize
def test_an_interruption_stops_the_run_and_names_no_winner():
    command = shell("echo $$ > pid; mv pid ready; exec sleep 100", figure(1))
    words = [TREADLE, "tune", "--json", "--minimise", "score", "--", *command]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        eventually(Path("ready").exists)
        process.send_signal(signal.SIGTERM)
        result = json.load(process.stdout)
    assert (process.returncode, result["interrupted"], result["best"]["options"]) == (130, True, [])
    assert not is_running(int(Path("ready").read_text()))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "name a command"),
        (["--minimise", "a", "--maximise", "b", "true"], 2, "not both"),
        (["--minimise", " ", "true"], 2, "KEY is empty"),
        (["--budget", "0", "true"], 2, "no time"),
        (["--", "no-such-command"], 127, "no such command"),
        (["--", "sh", "-c", "echo broken >&2; exit 4"], 1, "status 4\n  Its standard error"),
        (["--minimise", "scor", "--", "sh", "-c", figure(1)], 1, "there are: score"),
        (["--budget", "200ms", "--", "sleep", "100"], 1, "had not ended"),
        (["--budget", "2s", "--", "sleep", "0.2"], 1, "Give --budget"),
    ],
)
def test_mistakes_are_explained(words, status, message):
    done = treadle("tune", *words, status=status)
    assert message in done.stderr
    assert not done.stdout
