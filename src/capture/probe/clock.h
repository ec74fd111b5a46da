/*
 * The probes' clock against CLOCK_MONOTONIC. Both are read at every step and times in between are
 * interpolated, so they cannot drift apart however long the recording.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "wire/ring.h"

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

/* A reading past the step belongs to the next one, unless no clock has shown it yet. */
static inline bool clock_is_later(const struct clock *clock, uint64_t units)
{
	enum {
		SKEW = 1 << 20
	};
	return units > clock->to_units && units < ring_clock(clock->cycles) + SKEW;
}

/* The reading, or the step's end in place of one that cannot be true. */
static inline uint64_t clock_limit(const struct clock *clock, uint64_t units)
{
	return units <= clock->to_units || clock_is_later(clock, units) ? units : clock->to_units;
}
