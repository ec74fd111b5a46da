/* Counting, from outside, the jobs that queue for each pool of Python threads. */
#pragma once

#include "capture/stacks/stacks.h"
#include "runtimes/cpython/pool_jobs.h"
#include "trace/event.h"

/* What is known of one thread. It starts as zeros. */
struct worker {
	uint8_t rounds, looks;
	struct cpy_pool_jobs backlog;
};

/* A live Python thread, for one round of counting. */
struct worker_sighting {
	struct worker *worker;
	uint32_t thread;
	int pid;
	const struct cpy_layout *layout;
	uint64_t state;
};

/* Gives the sink an EVENT_BACKLOG for each pool with jobs queued. `round` counts the calls. */
void backlogs_count(struct stacks *stacks, const GArray *sightings, unsigned round, uint64_t now,
                    event_sink *sink, void *context);
