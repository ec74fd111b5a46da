/*
 * Running totals for monitoring, which only ever grow. Threads and lines come and go without end,
 * so they are added up in a bounded number of groups; what does not fit goes under "other".
 */
#pragma once

#include "analysis/tracker.h"

enum {
	METRICS_MAX_GROUPS = 32,
	METRICS_MAX_LINES = 64,
	METRICS_LABEL_COLUMNS = 64,
	WAIT_BOUNDS = 13,
};

/* The upper ends of the wait histogram's buckets. */
extern const uint64_t wait_bounds[WAIT_BOUNDS];

struct amounts {
	uint64_t held_ns, waiting_ns, cpu_ns, runqueue_ns;
	uint64_t ended_waits_ns;
	uint64_t waits[WAIT_BOUNDS + 1]; /* those that ended, by bucket; the last has no bound */
};

/* The threads whose names differ only in their numbers. */
struct thread_group {
	char *label; /* printable */
	struct amounts amounts;
};

struct blamed_line {
	char *label; /* printable */
	uint64_t wait_ns;
};

struct metrics {
	struct thread_group groups[METRICS_MAX_GROUPS];
	struct blamed_line lines[METRICS_MAX_LINES];
	size_t group_count, line_count;
	bool has_cpu_time, has_runqueue;
	uint64_t stall_ns; /* a wait is a stall from the moment that it is this long */
	uint64_t stalls, lost_events, throttled_ns;
	uint64_t longest_open_wait_ns;
	size_t gils; /* being recorded now */
	struct metrics_state *state;
};

/* Hears of a stall at every advance while it lasts, and once more when it is over. */
typedef void stall_sink(void *context, const struct span *wait, bool over);

struct metrics *metrics_create(const struct catalog *catalog, uint64_t stall_ns, stall_sink *sink,
                               void *context);
void metrics_destroy(struct metrics *metrics);

/* An event_sink. */
void metrics_feed(void *metrics, const struct event *events, size_t count);
/* Brings every field up to `now`. */
void metrics_advance(struct metrics *metrics, uint64_t now);
