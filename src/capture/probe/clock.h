/*
 * The probes' clock against CLOCK_MONOTONIC. Both are read at every step and times in between are
 * interpolated, so they cannot drift apart however long the recording.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock {
	bool cycles;
	uint64_t epoch;
	/* The latest step and the one before, in the probes' units and in event time. */
	uint64_t from_units, to_units;
	uint64_t from, to;
	uint64_t scale; /* nanoseconds a unit, times 2^32 */
};

void clock_init(struct clock *clock);
void clock_step(struct clock *clock);

/* The event time for a reading, kept inside the latest step. */
static inline uint64_t clock_convert(const struct clock *clock, uint64_t units)
{
	if (units <= clock->from_units)
		return clock->from;
	if (units >= clock->to_units)
		return clock->to;
	return clock->from +
	       (uint64_t)((__uint128_t)(units - clock->from_units) * clock->scale >> 32);
}
