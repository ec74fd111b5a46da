/* Following tasks with the kernel's switch records, and turning those into events. */
#pragma once

#include "capture/kernel/counters.h"
#include "capture/kernel/native.h"
#include "capture/kernel/perf.h"

struct switches {
	struct tasks *tasks;
	struct counters *counters;
	struct perf *perf;
	struct native *native; /* NULL when no samples are wanted */
	bool wanted;
	bool recorded;    /* some task has been followed */
	int failure;      /* the errno that first kept a task from being followed */
	GArray *unplaced; /* of the ids of followed tasks that no record has placed yet */

	/* Records cost the program time, so they rest while it switches very often. */
	uint64_t counted_since, count;
	uint64_t rest_until, rest;
	bool rested;
};

void switches_init(struct switches *switches, struct counters *counters, struct perf *perf,
                   struct native *native);
void switches_deinit(struct switches *switches);

/* Follows a task that has not run its program yet, if that takes no time. */
void switches_follow_fresh(struct switches *switches, struct task *task);
/* Turns the records up to `now` into events, then follows any arrival that lacks them. */
void switches_poll(struct switches *switches, uint64_t now, bool last);
