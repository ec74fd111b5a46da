/*
 * Findings for a program that is still running: the analysis, run afresh every few seconds. Rules
 * judge a period that has ended, so this cannot share the tracker of live_totals.h, which goes on.
 */
#pragma once

#include "analysis/analysis.h"
#include "analysis/live/span_chooser.h"
#include "trace/flight.h"

struct recent_finding {
	const char *kind;
	char *text, *advice;
	uint64_t cost_ns;
	uint64_t found; /* the end of the period that it was found in */
};

struct live_findings;

/* `flight` must be fed the same events: it says who holds and waits when a period starts.
 * With a `chooser`, the events come from that, and it says so instead. */
struct live_findings *live_findings_create(const struct catalog *catalog,
                                           const struct flight *flight,
                                           const struct span_chooser *chooser);
void live_findings_destroy(struct live_findings *live);

void live_findings_feed(struct live_findings *live, const struct event *events, size_t count);
/* `midst`: a long hold or wait is going on, whose length a new period would misstate. */
void live_findings_advance(struct live_findings *live, uint64_t now, bool midst);
/* Of the current period. */
uint64_t live_findings_start(const struct live_findings *live);

/* The latest of each kind since `since`, costliest first; the array owns copies of the text. */
GArray *live_findings_since(const struct live_findings *live, uint64_t since);
