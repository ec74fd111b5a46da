/*
 * Finding the best of several settings from noisy runs.
 *
 * The search runs every setting once a round, in a fresh order, and compares runs of the same
 * round, so that drift in the machine cancels. Where settings of several groups help, it also tries
 * the best of each together. Whichever leads a search has also been lucky, so it wins only by
 * beating the default again, over a number of fresh pairs that is fixed beforehand.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A smaller gain is not worth an option. */
#define SEARCH_LEAST_GAIN 1.02

enum {
	SEARCH_RUNS_MAX = 12
};

struct series {
	int count;
	double values[SEARCH_RUNS_MAX];
};

enum standing {
	STANDING_RUNNING,
	STANDING_DEFAULT,
	STANDING_BEST,
	STANDING_UNCONFIRMED, /* it led the search, but not the fresh runs */
	STANDING_BEATEN,      /* better than the default, but not than the leader */
	STANDING_UNCLEAR,
	STANDING_NO_GAIN,
	STANDING_WORSE,
	STANDING_TOO_SLOW,
	STANDING_FAILED,
};

struct candidate {
	GStrv options;    /* of treadle run */
	GStrv command;    /* with its parameters filled in */
	GStrv parameters; /* each as NAME=VALUE */
	GQuark group;     /* those of one group are alternatives, and cannot be combined */
	enum standing standing;
	char *failure;
	struct series search;
	uint64_t last_ns;
};

void candidate_deinit(struct candidate *candidate);

enum run_end {
	RUN_MEASURED,
	RUN_FAILED,
	RUN_TIMED_OUT,
	RUN_INTERRUPTED
};

struct run {
	enum run_end end;
	double value;
	uint64_t ns;
	char *failure; /* for RUN_FAILED; the search frees it */
};

struct search {
	struct candidate *candidates; /* the first is the default */
	int size;
	bool maximise;
	uint64_t budget_ns;
	struct run (*run)(const struct search *search, const struct candidate *candidate,
	                  uint64_t limit_ns);
	/*
	 * Both are optional, and add candidates, for which the array must have room. `choose` is
	 * called after the first run, and adds its time to `spent_ns`. `combine` makes one
	 * candidate of those at some indexes.
	 */
	void (*choose)(struct search *search, uint64_t limit_ns);
	struct candidate (*combine)(const struct search *search, const int *indexes, int count);
	void *context;
	GRand *random;

	/* Filled in as it goes. */
	int round, runs;
	uint64_t spent_ns, slowest_default_ns;
	bool interrupted;
	struct candidate *combined, *finalist; /* or NULL */
	struct series final_default, final;
};

/* Fails when the default cannot be measured within the budget. An interruption is no failure. */
bool search_run(struct search *search, GError **error);
/* NULL when nothing beat the default. */
const struct candidate *search_winner(const struct search *search);

/* How a series differs from another, pair by pair, with a 95% confidence interval. */
struct estimate {
	bool is_ratio;            /* or a difference, when some value is not above zero */
	double middle, low, high; /* one pair gives infinite bounds, and none gives NaN */
};

struct estimate series_compare(const struct series *series, const struct series *base);
double series_median(const struct series *series);
