"""usage: turns.py asyncio|uvloop|span. Prints the time of an empty turn or span, in nanoseconds."""

import asyncio
import json
import statistics
import sys
import time

import treadle

BATCH = 2000


async def empty_turns() -> float:
    start = time.perf_counter_ns()
    for _ in range(BATCH):
        await asyncio.sleep(0)
    return (time.perf_counter_ns() - start) / BATCH


async def empty_spans() -> float:
    # The pause keeps the rate near 100,000 a second, which is more than any service has.
    await asyncio.sleep(0.02)
    start = time.perf_counter_ns()
    for _ in range(BATCH):
        with treadle.span("work"):
            pass
    return (time.perf_counter_ns() - start) / BATCH


async def main() -> None:
    batch = empty_spans if sys.argv[1] == "span" else empty_turns
    times, end = [], time.monotonic() + 0.3
    while time.monotonic() < end:
        times.append(await batch())
    print(json.dumps({"ns": statistics.median(times)}))


if sys.argv[1] == "uvloop":
    import uvloop

    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
asyncio.run(main())
