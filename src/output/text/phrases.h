/* Wording that several outputs share. Results are the caller's, and are not yet escaped. */
#pragma once

#include "analysis/analysis.h"
#include "base/units.h"

/* A length on the trace's axis: "25.0 ms", or "1,200 ticks" for a gil-log. */
struct label phrase_amount(const struct catalog *catalog, uint64_t amount);
/* A point on it, with the time of day where that is known: "1.25 s (14:52:00.123)". */
struct label phrase_moment(const struct catalog *catalog, uint64_t time);

/* "handler waited 25 ms at app.py:16 while exporter held the GIL at app.py:9, json.dumps(ROWS)" */
char *phrase_stall(const struct catalog *catalog, const struct stall *stall);

/* A sentence for each thing that is missing from the trace; every output shows them. */
GStrv phrase_gaps(const struct analysis *analysis, const struct trace_info *info);

/* What the lack of findings covers, and how much time it does not. */
char *phrase_all_clear(const struct analysis *analysis, const struct trace_info *info);
