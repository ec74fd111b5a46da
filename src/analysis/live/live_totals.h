/*
 * The tracker's totals for `top` and `watch`, a step at a time. A wait of ten seconds counts while
 * it lasts, and not all at once when it ends.
 */
#pragma once

#include "analysis/tracker.h"

/* A reader that keeps more about a thread makes this the first member of its own struct. */
struct live_thread {
	uint32_t id;
	bool started, ended;
	/* What is open at the end of the step. A span's thread is 0 when there is none. */
	struct span wait; /* the one that gives the thread its state */
	struct span hold; /* of a GIL */
	/* Of the step. The states add up to `life`. */
	struct thread_time time;
	uint64_t life;
	uint32_t loop; /* the event loop that it last had a turn of, or 0 */
	uint64_t in_turns_ns, longest_turn_ns;

	/* live_totals.c's own. */
	uint64_t since, until, blamed_until, turns_until;
	int64_t unspent_cpu, unspent_runqueue;
};

struct live_reader {
	size_t thread_size;
	/*
	 * A wait that holds a thread up: for a GIL, a lock, a stopped world or a CPU, and never an
	 * idle one. It comes at each step while it lasts, and once more when it is over.
	 */
	void (*wait)(void *context, struct live_thread *thread, const struct span *wait, bool over);
	/* Waiting in `state`, not counted before, whose culprit was in `stack`. */
	void (*blame)(void *context, enum thread_state state, uint32_t stack, uint64_t ns);
	/* Each thread at each step. After the step in which it ended, it is freed. */
	void (*step)(void *context, struct live_thread *thread);
	void *context;
	/* If set, gets each turn of a loop when it is over, and a long one at each step before. */
	void (*turn)(void *context, struct live_thread *thread, const struct work *turn, bool over);
};

struct live_totals;

/* `kernel_period` as in session_options, and `chosen_marks` as in tracker_options. */
struct live_totals *live_totals_create(const struct catalog *catalog, uint64_t kernel_period,
                                       GHashTable *chosen_marks, const struct live_reader *reader);
void live_totals_destroy(struct live_totals *totals);

void live_totals_feed(struct live_totals *totals, const struct event *events, size_t count);
/* Ends a step. */
void live_totals_advance(struct live_totals *totals, uint64_t now);

/* As tracker_owner(). */
uint32_t live_totals_owner(const struct live_totals *totals, uint32_t resource);

/* What belongs to no thread. */
struct live_counts {
	uint64_t lost_events, throttled_ns; /* since the start */
	size_t gils, gils_on;               /* now; that of a free-threaded build may be off */
};

struct live_counts live_totals_counts(const struct live_totals *totals);
