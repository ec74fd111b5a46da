#!/usr/bin/env python3
"""What a new thread costs a recorded program, on machines of several sizes.

A larger machine is pretended: a private mount namespace lists this one's last CPU many times, and
the kernel then does for each entry what it would for a real CPU.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from common import ROOT, TREADLE, Command, interleaved, medians, output, printed, table

PRETEND = 'mount --bind "$0" /sys/devices/system/cpu/online && exec "$@"'


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = folder / "make_threads"
        output(["cc", "-O2", "-pthread", ROOT / "bench/programs/make_threads.c", "-o", program])
        # The pauses keep it under the rate of switches at which their records stop.
        job: Command = ["taskset", "-c", cpus[0], program, 1500, 200]
        commands = {"bare": job}
        for count in 2, 8, 64, 256:
            online = folder / str(count)
            online.write_text(",".join(map(str, [cpus[0], *[cpus[-1]] * (count - 1)])))
            machine = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", PRETEND]
            record = [TREADLE, "record", "--force", "-o", folder / "trace", "--"]
            commands[f"recorded on {count} CPUs"] = [*machine, online, *record, *job]
        times = medians(interleaved(commands, lambda command: float(printed(command)["us"]), 5))
    small = times["recorded on 2 CPUs"]
    table(
        ["start and join a thread", "time", "against 2 CPUs"],
        [[name, f"{us:.1f} us", f"{us / small:.2f}x"] for name, us in times.items()],
    )


if __name__ == "__main__":
    main()
