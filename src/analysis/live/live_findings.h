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

struct live_findings;

/* `flight` must be fed the same events: it says who holds and waits when a period starts. */
struct live_findings *live_findings_create(const struct catalog *catalog,
                                           const struct flight *flight);
void live_findings_destroy(struct live_findings *live_findings);

void live_findings_feed(struct live_findings *live_findings, const struct event *events,
                        size_t count);
/* `midst`: a long hold or wait is going on, whose length a new period would misstate. */
void live_findings_advance(struct live_findings *live_findings, uint64_t now, bool midst);
/* Of the current period. */
uint64_t live_findings_start(const struct live_findings *live_findings);

/* The latest of each kind since `since`, costliest first; the array owns copies of the text. */
GArray *live_findings_findings(const struct live_findings *live_findings, uint64_t since);
