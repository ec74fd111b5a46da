/* Adding up each thread's time by state. */
#pragma once

#include "analysis/tracker/tracks.h"

void times_count_any(struct tracker *tracker, struct thread_track *thread, uint64_t now);

/* Counts the time since the last call to the thread's present state. */
static inline void times_count(struct tracker *tracker, struct thread_track *thread, uint64_t now)
{
	uint64_t until = inside(tracker, now);

	if (thread->now.cpu_state || tracker->follows_chains) {
		times_count_any(tracker, thread, now);
		return;
	}
	/* With nothing but GILs in the trace so far, any wait is for one. */
	thread->time.ns[STATE_GIL] += thread->now.wait_count ? until - thread->counted_until : 0;
	thread->counted_until = until;
}

void times_read_counter(struct tracker *tracker, const struct event *event);
void times_sample(struct tracker *tracker, struct thread_track *thread, const struct event *event);
/* The thread's time so far, with what it has open. */
struct thread_time times_so_far(struct tracker *tracker, struct thread_track *thread, uint64_t now);
void times_give(struct tracker *tracker, struct thread_track *thread, uint64_t now);
