/*
 * Running totals for monitoring, which only ever grow. Threads and lines come and go without end,
 * so they are added up in a bounded number of groups; what does not fit goes under "other".
 */
#pragma once

#include "analysis/spans.h"

enum {
	TALLY_MAX_GROUPS = 32,
	TALLY_MAX_LINES = 64,
	TALLY_LABEL_COLUMNS = 64,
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

struct tally {
	struct thread_group groups[TALLY_MAX_GROUPS];
	struct blamed_line lines[TALLY_MAX_LINES];
	size_t group_count, line_count;
	bool has_cpu_time, has_runqueue;
	uint64_t stall_ns; /* a wait is a stall from the moment that it is this long */
	uint64_t stalls, lost_events, throttled_ns;
	uint64_t longest_open_wait_ns;
	size_t gils; /* being recorded now */
	struct tally_state *state;
};

/* Hears of a stall at every advance while it lasts, and once more when it is over. */
typedef void stall_sink(void *context, const struct span *wait, bool over);

struct tally *tally_create(const struct catalog *catalog, uint64_t stall_ns, stall_sink *sink,
                           void *context);
void tally_destroy(struct tally *tally);

/* An event_sink. */
void tally_feed(void *tally, const struct event *events, size_t count);
/* Brings every field up to `now`. */
void tally_advance(struct tally *tally, uint64_t now);
