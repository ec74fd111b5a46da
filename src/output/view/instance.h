/* Single waits and holds, which the viewer lists and follows to their culprits. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/summary/zoom.h"
#include "output/view/names.h"

/* A span of `thread` in one of its lanes. */
struct instance {
	uint32_t thread;
	int lane;
	struct block block;
};

struct instance instance_of_stall(const struct stall *stall);
/* `wait` is a SPAN_BLOCKED or SPAN_DEADLOCK. */
struct instance instance_of_wait(const struct span *wait);
/* What shows a finding best: a wait if there is one. `thread` is 0 when there is nothing. */
struct instance instance_of_finding(const struct finding *finding, const struct zoom *zoom);

/* The `Wait` of viewer/model.js, or null. */
json_t *instance_json(const struct instance *instance, struct names *names);
