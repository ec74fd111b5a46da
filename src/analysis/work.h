/* Pieces of work whose time is explained one by one: a loop's turns and a program's marked spans.
 */
#pragma once

#include "analysis/thread_time.h"
#include "analysis/tracker/history.h"
#include "base/units.h"
#include "trace/event.h"

/* A turn shorter than LONG_TURN gets no `time` and no `causes`. */
struct work {
	uint64_t start, end;       /* cut to the window */
	uint32_t thread, resource; /* a RESOURCE_LOOP or a RESOURCE_MARK */
	bool is_turn;
	bool cut;      /* it began before `start`, or had not ended at `end` */
	bool unchosen; /* a turn during which its thread had no chosen span open */

	uint32_t turns;   /* short turns that follow at once come together */
	uint64_t late_ns; /* of a turn: how long something is known to have waited for its end */
	uint64_t collecting_ns; /* the least that it spent in the garbage collector */
	/*
	 * Adds up to its length. A span in a task is in STATE_SIGNAL while it is known to await,
	 * and in STATE_UNKNOWN during turns that no sample shows to be its own or another's.
	 */
	struct thread_time time;
	/* One whose `resource` is a loop says that another task had that just before it resumed. */
	struct causes causes;
};

typedef void work_sink(void *context, const struct work *work);

/* A long turn matters only if it made something late. */
static inline bool turn_is_stall(const struct work *work)
{
	return work->is_turn && work->late_ns >= LONG_TURN;
}
