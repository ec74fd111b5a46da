/*
 * The work that queues for a pool of threads. It waits in no thread, so it can only be counted in
 * the pool's own memory. For use through a reader.
 */
#pragma once

#include "runtimes/cpython/cpython.h"

struct cpy_pool_jobs {
	const char *pool; /* "ThreadPoolExecutor"; NULL for a thread that works for no known pool */
	uint64_t object;  /* that holds the work; it lives as long as the worker */
	bool is_limiter;  /* anyio's CapacityLimiter, not a SimpleQueue */
};

/* The pool that a thread state works for. */
struct cpy_pool_jobs cpy_find_pool_jobs(const struct cpy *python, uint64_t state);
/* How many jobs wait for a worker; 0 too when that cannot be read. */
uint64_t cpy_count_pool_jobs(const struct cpy *python, const struct cpy_pool_jobs *jobs);
