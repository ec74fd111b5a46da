/* Finding tasks in /proc and reading their counters, within a fixed share of a core. */
#pragma once

#include "base/units.h"
#include "capture/kernel/tasks.h"

/* Polls are never this far apart unless treadle itself was held up. */
#define LONG_PAUSE (60 * NS_PER_MS)

struct counters {
	struct tasks *tasks;
	uint64_t period;
	uint64_t polled;
	/* With no switch records to keep in order with, each reading bears its own time. */
	bool dates_readings;
	int64_t busy_credit, idle_credit; /* CPU time that may yet be spent on each queue */
	GQueue relist;                    /* of process ids */
	double quota;                     /* the tightest seen, in CPUs; 0 for none */
	bool cgroup_unseen;               /* some process is in a group that is out of sight */
};

void counters_init(struct counters *counters, struct tasks *tasks, uint64_t period);
void counters_deinit(struct counters *counters);

/* Adds a thread unless it is known, and with an unknown process all of its threads. */
struct task *counters_find(struct counters *counters, int pid, int tid, uint64_t time);
/* Reads one task now. It is freed if it has gone. */
void counters_read(struct counters *counters, struct task *task, uint64_t time);
/* Reads what is due, or with `all` everything. */
void counters_poll(struct counters *counters, uint64_t now, bool all);
