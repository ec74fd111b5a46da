/* The figure by which a run is judged. */
#pragma once

#include "tune/runner.h"
#include "tune/search.h"

struct measure {
	const char *key; /* a field of the last JSON line that the command prints; or NULL for: */
	bool cpu_time;   /* CPU time rather than wall time, both in seconds */
};

struct run figure_judge(const struct run_result *result, const struct measure *measure);
