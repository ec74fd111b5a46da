/* Findings for a program that is still running: the analysis, run afresh every few seconds. */
#pragma once

#include "analysis/analysis.h"
#include "trace/flight.h"

struct recent_finding {
	const char *kind;
	char *text, *advice;
	uint64_t cost_ns;
	uint64_t found; /* the end of the period that it was found in */
};

struct rolling;

/* `flight` must be fed the same events: it says who holds and waits when a period starts. */
struct rolling *rolling_create(const struct catalog *catalog, const struct flight *flight);
void rolling_destroy(struct rolling *rolling);

void rolling_feed(struct rolling *rolling, const struct event *events, size_t count);
/* `midst`: a long hold or wait is going on, whose length a new period would misstate. */
void rolling_advance(struct rolling *rolling, uint64_t now, bool midst);
/* Of the current period. */
uint64_t rolling_start(const struct rolling *rolling);

/* The latest of each kind since `since`, costliest first; the array owns copies of the text. */
GArray *rolling_findings(const struct rolling *rolling, uint64_t since);
