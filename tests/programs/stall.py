"""usage: stall.py LOOP [alone]. Blocks a loop twice, and prints how long each block took."""

import json
import sys
import time

took = {}


def nap():
    start = time.monotonic_ns()
    time.sleep(0.15)  # sleeps
    took["sleeps"] = time.monotonic_ns() - start


def compute():
    start = time.monotonic_ns()
    any(time.monotonic_ns() - start > 150e6 for _ in iter(int, 1))  # computes
    took["computes"] = time.monotonic_ns() - start


alone = sys.argv[2:] == ["alone"]
ticks = []


async def job(sleep):
    for block in nap, compute:
        ticks.clear()
        while len(ticks) < 6:
            await sleep(0.005)
            ticks.extend([0] * alone)
        # A tick that fell due at the same moment now runs first.
        await sleep(0)
        block()
        # With no time-out, this looks most like an overdue timer.
        await sleep(0 if alone and sys.argv[1] in ("asyncio", "uvloop") else 0.005)


async def tick(sleep):
    while len(took) < 2 and not alone:
        await sleep(0.002)
        ticks.append(0)


if sys.argv[1] == "trio":
    import trio

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(job, trio.sleep)
            nursery.start_soon(tick, trio.sleep)

    trio.run(main)
elif sys.argv[1] == "gevent":
    import gevent

    async def sleep(seconds):
        gevent.sleep(seconds)

    gevent.joinall([gevent.spawn(list, each(sleep).__await__()) for each in (job, tick)])
else:
    import asyncio

    async def main():
        await asyncio.gather(job(asyncio.sleep), tick(asyncio.sleep))

    if sys.argv[1] == "uvloop":
        import uvloop

        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    asyncio.run(main())
    time.sleep(0.03)
print(json.dumps(took))
