"""Far more threads, processes and events than usual, and input past the limits."""

import os
from pathlib import Path

import pytest
from browser import synthesize
from support import PYTHON, TREADLE, WORKLOADS, record, report, script, treadle

CAPPED = ["prlimit", "--as=1000000000", "--cpu=60"]


def test_ten_thousand_threads():
    program = script("""
        import threading
        threading.stack_size(1 << 16)
        go = threading.Event()
        threads = [threading.Thread(target=go.wait, name=f"t{i}") for i in range(10_000)]
        for thread in threads:
            thread.start()
        go.set()
    """)
    result = record(*PYTHON, program, timeout=600)
    assert result["lost_events"] == 0
    names = sorted(thread["name"] for thread in result["threads"] if thread["takes"])
    assert names == sorted(["MainThread", *(f"t{i}" for i in range(10_000))])
    treadle("report", "out.treadle", wrapper=CAPPED)


def test_the_recorder_stays_small_beside_a_million_ended_threads():
    program = script("""
        import threading
        for _ in range(1_000_000):
            thread = threading.Thread(target=int)
            thread.start()
            thread.join()
    """)
    peak = ["/usr/bin/time", "-o", "peak", "-f", "%M"]
    treadle("record", "-o", "t", "--", *PYTHON, program, wrapper=peak, timeout=1800)
    assert int(Path("peak").read_text()) < 100_000
    assert "1,000,0" in treadle("report", "t", timeout=600).stdout


def test_five_hundred_processes():
    program = script("""
        import os, signal
        read, write = os.pipe()
        for _ in range(500):
            if not os.fork():
                os.close(write)
                os.read(read, 1)
                for _ in range(1000):
                    os.stat("/")
                os._exit(0)
        os.close(write)
        print(sum(os.wait()[1] == 0 for _ in range(500)))
    """)
    result = record(*PYTHON, program)
    assert result["stdout"] == "500\n" and result["complete"], result["notes"]
    assert sum(1000 < gil["takes"] < 1010 for gil in result["gils"][1:]) == 500


def test_a_billion_events():
    command = ["record", "-o", "big", "--", *PYTHON, WORKLOADS / "release_loop.py", 5000]
    treadle(*command, timeout=1200)
    result = report("big")
    assert result["complete"] and result["gils"][0]["takes"] > 500_000_000
    treadle("report", "big", wrapper=CAPPED)
    os.unlink("big")


def test_reused_process_ids_are_new_processes():
    """In a namespace of its own, where the next id can be chosen."""
    if os.geteuid():
        pytest.skip("a PID namespace needs root")
    program = script("""
        import os, time
        for _ in range(3):
            with open("/proc/sys/kernel/ns_last_pid", "w") as file:
                file.write("499")
            if not os.fork():
                time.sleep(0.1)
                os._exit(0)
            os.wait()
            time.sleep(0.3)
    """)
    result = record(*PYTHON, program, wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    assert result["complete"]
    assert [gil["pid"] for gil in result["gils"][1:]] == [500] * 3
    assert len([thread for thread in result["threads"] if thread["tid"] == 500]) == 3


def test_full_shared_memory_and_a_full_disk():
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    Path("small").mkdir()
    setup = """mount -t tmpfs -o size=4k none /dev/shm && head -c 4096 /dev/zero >/dev/shm/all &&
        mount -t tmpfs -o size=512k none small && "$@"
        status=$?; cp small/out kept; exit $status"""
    wrapper = ["unshare", "--mount", "sh", "-c", setup, "sh"]
    command = [*PYTHON, WORKLOADS / "release_loop.py"]
    done = treadle("record", "-o", "small/out", "--", *command, wrapper=wrapper, status=1)
    assert "ns_per_write" in done.stdout and "No space left" in done.stderr
    kept = report("kept")
    assert kept["events"] > 100_000 and not kept["complete"]


def test_a_gigabyte_that_is_no_trace_is_refused_within_the_caps():
    with open("zeros", "wb") as file:
        file.truncate(1 << 30)
    assert "not a trace" in treadle("report", "zeros", wrapper=CAPPED, status=1).stderr
    record("true")
    with open("zeros", "r+b") as file:
        file.write(Path("out.treadle").read_bytes()[:16])
    assert "no events" in treadle("report", "zeros", wrapper=CAPPED, status=1).stderr


def test_a_page_of_too_many_live_threads_is_refused_quickly():
    crowd = synthesize(TREADLE, 2_000_000, 40_000, Path("crowd.treadle"))
    done = treadle("view", "-o", "page.html", crowd, status=1, wrapper=["prlimit", "--cpu=10"])
    assert "serve it instead" in done.stderr


def test_the_recorder_stays_small_while_futures_locks_and_sockets_come_and_go():
    program = script("""
        import concurrent.futures, socket, sys, threading
        count = int(sys.argv[1])
        server = socket.create_server(("127.0.0.1", 0))
        reset_at_close = bytes([1, 0, 0, 0, 0, 0, 0, 0])
        def answer(lock):
            with server.accept()[0] as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset_at_close)
                lock.release()
                peer.send(peer.recv(1))
                peer.recv(1)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for _ in range(count):
                lock = threading.Lock()
                lock.acquire()
                future = pool.submit(answer, lock)
                with socket.create_connection(server.getsockname()) as client, lock:
                    client.send(b"x")
                    client.recv(1)
                future.result()
    """)
    peak = ["/usr/bin/time", "-o", "peak", "-f", "%M"]
    treadle("record", "-o", "t", "--", *PYTHON, program, 1_000_000, wrapper=peak, timeout=1800)
    assert int(Path("peak").read_text()) < 100_000
    assert len({(each["kind"], each["object"]) for each in report("t")["waits"]}) < 100
