/* Threads that are shown as one: a pool whose names differ only in their numbers, or helpers. */
#pragma once

#include "analysis/analysis.h"

struct thread_pool {
	char *name;     /* "worker-*"; its own name for a thread that is alone */
	uint32_t first; /* one of its threads */
	enum beam_role role;
	uint32_t threads, processes;
	uint64_t life_ns; /* of all of them */
	struct thread_time time;
};

/* An array of thread_pool, those with most to do first, but Erlang's schedulers before all. */
GPtrArray *thread_pools(const struct analysis *analysis);

/* One of the brief processes that a wrapper script runs before and after the real program. */
bool thread_is_helper(const struct analysis *analysis, uint32_t thread);
