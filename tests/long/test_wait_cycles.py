"""The hooks on waits, over long enough to show a drift or a rare crash."""

import re

from support import record, script, treadle


def test_waits_agree_with_what_the_program_measures(python):
    program = script("""
        import socket, threading, time
        lock, (ours, theirs), spent = threading.Lock(), socket.socketpair(), {}
        ours.settimeout(600)
        def timed(kind, call, *arguments):
            start = time.monotonic_ns()
            call(*arguments)
            spent.setdefault(kind, []).append(time.monotonic_ns() - start)
        def handle():
            for _ in range(15):
                timed("lock", lock.acquire)
                timed("sleep", time.sleep, 0.02)
                theirs.send(b"x")
                lock.release()
        threads = [threading.Thread(target=handle) for _ in range(4)]
        for thread in threads:
            thread.start()
        for _ in range(60):
            timed("socket", ours.recv, 1)
        for thread in threads:
            thread.join()
        print(*(f"{kind}={sum(times)}" for kind, times in spent.items()))
    """)
    result = record(*python, program)
    measured = re.findall(r"(\w+)=(\d+)", result["stdout"])
    assert len(measured) == 3
    for kind, total in measured:
        recorded = sum(each["wait_ns"] for each in result["waits"] if each["kind"] == kind)
        assert abs(recorded / int(total) - 1) < 0.02, kind


def test_python_may_end_while_daemon_threads_read_their_stacks(python):
    program = script("""
        import queue, threading, time
        there, back = queue.Queue(), queue.Queue()
        def deep(depth, call):
            return deep(depth - 1, call) if depth else call()
        def repeat(call):
            while True:
                deep(200, call)
        there.put(1)
        nap = lambda: time.sleep(1e-6)
        for call in [nap] * 6 + [lambda: back.put(there.get()), lambda: there.put(back.get())]:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        time.sleep(0.01)
    """)
    again = 'for run in $(seq 30); do "$@" || exit; done'
    treadle("record", "-o", "t", "--", "sh", "-c", again, "sh", *python, program)
