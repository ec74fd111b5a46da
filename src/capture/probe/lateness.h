/*
 * Whether a timer fell due during a loop's turn, judged by the time-outs of its polls alone. This
 * is for loops whose own timers cannot be read.
 *
 * A poll's time-out tells of the earliest timer. If the poll is woken sooner, that timer is still
 * to come. If polls keep timing out, some task ticks, and it has a timer set whenever another runs.
 * Either way, a timer that is overdue after the turn makes the next poll's time-out zero.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. */
struct lateness {
	uint64_t deadline; /* of the timer that is known to be set, or 0 */
	uint64_t period;   /* the longest time-out of the ticks */
	unsigned ticks;    /* polls that have timed out since the last long turn */
};

/* A poll with a time-out, negative for none, began at `start` and has returned. */
void lateness_poll(struct lateness *lateness, uint64_t start, int timeout_ms, bool timed_out);
/* A long turn is over. Returns when a timer fell due in it, or 0. */
uint64_t lateness_after(struct lateness *lateness, uint64_t start, uint64_t end,
                        int next_timeout_ms);
