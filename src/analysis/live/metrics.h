/*
 * Running totals for monitoring, which only ever grow. Threads and lines come and go without end,
 * so they are added up in a bounded number of groups; what does not fit goes under "other".
 */
#pragma once

#include "analysis/live/live_totals.h"

enum {
	METRICS_MAX_GROUPS = 32,
	METRICS_MAX_LINES = 64,
	METRICS_LABEL_COLUMNS = 64,
	WAIT_BOUNDS = 13,
};

/* The upper ends of the wait histogram's buckets. */
extern const uint64_t wait_bounds[WAIT_BOUNDS];

/* The waits for a GIL, or the turns of a loop, that have ended. */
struct wait_buckets {
	uint64_t total_ns;
	uint64_t counts[WAIT_BOUNDS + 1]; /* the last has no bound */
};

/* The threads whose names differ only in their numbers. */
struct thread_group {
	char *label; /* printable */
	struct thread_time time;
	struct wait_buckets gil_waits;
	bool has_loop;
	uint64_t in_turns_ns;
	struct wait_buckets turns;
};

struct blamed_line {
	char *label; /* printable */
	uint64_t wait_ns[STATE_COUNT];
};

struct blamed_lines {
	struct blamed_line lines[METRICS_MAX_LINES];
	size_t count;
	GHashTable *by_site; /* those that have a label */
};

struct metrics_options {
	uint64_t stall_ns; /* a wait is a stall from the moment that it is this long */
	uint64_t kernel_period;
	/* Hears of a stall, which may be a SPAN_TURN, at every advance while it lasts, and once
	 * more when it is over. */
	void (*stall)(void *context, const struct span *wait, bool over);
	/* Hears of each thread's wait in progress, idle or not, at every advance. */
	void (*open_wait)(void *context, const struct span *wait);
	void *context;
	GHashTable *chosen_marks; /* as in tracker_options */
};

struct metrics {
	struct thread_group groups[METRICS_MAX_GROUPS];
	size_t group_count;
	struct blamed_lines gil_lines, wait_lines;
	bool has_cpu_time, has_runqueue;
	uint64_t stalls[STATE_COUNT], loop_stalls, all_stalls;
	uint64_t longest_open_ns[STATE_COUNT];
	struct live_counts counts;
	struct metrics_options options;
	const struct catalog *catalog;
	struct live_totals *totals;
};

struct metrics *metrics_create(const struct catalog *catalog,
                               const struct metrics_options *options);
void metrics_destroy(struct metrics *metrics);

/* An event_sink. */
void metrics_feed(void *metrics, const struct event *events, size_t count);
/* Brings every field up to `now`. */
void metrics_advance(struct metrics *metrics, uint64_t now);
