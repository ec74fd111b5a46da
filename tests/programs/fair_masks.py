"""Does things from a busy thread at moments when the fair policy has confined it to one CPU.

Prints, for each, the CPUs that came of it.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import threading
import time

SHOW = [sys.executable, "-Sc", "import os; print(len(os.sched_getaffinity(0)))"]
holding_gil = ctypes.PyDLL(None)
done = False


def cpus_in(status):
    mask = int(re.search(rb"Cpus_allowed:\s*(\S+)", status).group(1).replace(b",", b""), 16)
    return [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1]


def true_mask(tid=None):
    """As the kernel has it. Nothing here releases the GIL or passes a hook on masks."""
    text = ctypes.create_string_buffer(8192)
    fd = holding_gil.open(b"/proc/self/task/%d/status" % (tid or threading.get_native_id()), 0)
    holding_gil.read(fd, text, len(text))
    holding_gil.close(fd)
    return cpus_in(text.value)


def await_confinement(tid=None):
    while len(mask := true_mask(tid)) > 1:
        pass
    return mask


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def without_gil():
    with open("/proc/thread-self/status", "rb") as status:
        return len(cpus_in(status.read()))


def new_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(len(true_mask())))
    await_confinement()
    thread.start()
    thread.join()
    return seen[0]


def forked():
    pid = os.fork()
    if not pid:
        os._exit(len(true_mask()))
    return os.WEXITSTATUS(os.waitpid(pid, 0)[1])


def spawned():
    ours, theirs = os.pipe()
    await_confinement()
    pid = os.posix_spawn(SHOW[0], SHOW, {}, file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 1)])
    os.waitpid(pid, 0)
    return int(os.read(ours, 99))


def chosen_mask(tid):
    """The program picks the very CPU that the thread is confined to. That must last."""
    mask = await_confinement(tid)
    os.sched_setaffinity(tid, mask)
    compute(0.03)
    return sorted(os.sched_getaffinity(tid)) == mask == true_mask(tid)


def act():
    global done
    actions = {
        "asked": lambda: len(os.sched_getaffinity(0)),
        "without the GIL": without_gil,
        "thread": new_thread,
        "fork": forked,
        "posix_spawn": spawned,
        "subprocess": lambda: int(subprocess.check_output(SHOW)),
        "system": lambda: os.WEXITSTATUS(holding_gil.system(b"exit $(env -i nproc)")),
    }
    results = {}
    for name, action in actions.items():
        await_confinement()
        results[name] = action()
    await_confinement(spinners[0].native_id)
    results["asked of another"] = len(os.sched_getaffinity(spinners[0].native_id))
    results["another's mask stands"] = chosen_mask(spinners[0].native_id)
    results["own mask stands"] = chosen_mask(0)
    print(json.dumps(results))
    done = True


def spin():
    while not done:
        pass


spinners = [threading.Thread(target=spin) for _ in range(2)]
for each in [*spinners, threading.Thread(target=act)]:
    each.start()
while not done:
    time.sleep(0.002)
