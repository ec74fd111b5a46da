/*
 * Two analyses side by side. Amounts stay raw here; divide by a side's `duration` to compare them.
 * A diff borrows what it is made from.
 */
#pragma once

#include "analysis/analysis.h"
#include "analysis/diff/blocked.h"

enum side {
	BEFORE,
	AFTER,
	SIDES,
};

struct totals {
	uint32_t threads;
	struct histogram holds, waits; /* of a GIL */
	struct blocked_time blocked;
};

struct diff_side {
	const struct analysis *analysis;
	const struct blocked *blocked;
	GArray *culprits; /* of blame: `blocked`'s, with only their sites and waiting */
	uint64_t duration;
	struct totals totals;
	/* The longest and third longest waits, in as long as the shorter side lasted. */
	uint64_t rare_wait, recurring_wait;           /* for a GIL */
	uint64_t rare_lock_wait, recurring_lock_wait; /* for a lock or a stopped world */
	double slowdown; /* how far a lack of CPUs stretched its threads' work; 1 or more */
};

/* Threads whose names differ only in their numbers are one pool. */
struct pool_pair {
	char *name;
	struct totals totals[SIDES];
};

static inline uint64_t totals_waiting(const struct totals *totals)
{
	return totals->waits.sum + held_up_ns(&totals->blocked);
}

/* NULL on a side that lacks it. */
struct site_pair {
	const struct blame *blame[SIDES];
};

static inline uint64_t site_pair_wait(const struct site_pair *pair, enum side side)
{
	return pair->blame[side] ? pair->blame[side]->wait_ns : 0;
}

/* The most serious of its kind, or NULL. */
struct finding_pair {
	const char *kind;
	const struct finding *finding[SIDES];
};

struct diff {
	struct diff_side sides[SIDES];
	GArray *pools;    /* of pool_pair, largest change in waiting first */
	GArray *sites;    /* of site_pair for the GIL, likewise */
	GArray *culprits; /* of site_pair for other waits, likewise */
	GArray *findings; /* of finding_pair */
};

struct diff *diff_create(struct analysis *const analyses[SIDES],
                         struct blocked *const blocked[SIDES]);
void diff_destroy(struct diff *diff);

/* An amount for each second of that side; for each 10^9 ticks in a gil-log. */
double diff_rate(const struct diff *diff, enum side side, uint64_t amount);

/* Appends a site_pair for every blamed line, joining those that are one line before and after. */
void diff_match_sites(const struct catalog *const catalogs[SIDES], GArray *const blame[SIDES],
                      GArray *pairs);

enum measure {
	MEASURE_WAITING,             /* for a GIL; nanoseconds a second */
	MEASURE_RECURRING_WAIT,      /* for a GIL; nanoseconds */
	MEASURE_HELD_UP,             /* by other threads; nanoseconds a second */
	MEASURE_RECURRING_LOCK_WAIT, /* nanoseconds */
	MEASURES,
};

struct verdict {
	bool regressed;
	struct check {
		double values[SIDES];
		double limit; /* for the value after */
	} checks[MEASURES];
};

/* `tolerance` is 0.25 to let waiting rise by a quarter. Only for traces with times. */
struct verdict diff_judge(const struct diff *diff, double tolerance);

typedef struct diff diff_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(diff_t, diff_destroy)
