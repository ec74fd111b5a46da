/* What waits for an event loop that is in the middle of a turn. Only for use through a reader. */
#pragma once

#include "runtimes/cpython/cpython.h"

struct cpy_backlog {
	bool task_ready;   /* another task could run now */
	uint64_t timer_at; /* the earliest timer, on CLOCK_MONOTONIC; 0 for none */
};

/* Each looks for its loop in the frames of a thread state, and is false when it cannot read one. */
bool cpy_asyncio_backlog(const struct cpy *python, uint64_t state, struct cpy_backlog *backlog);
bool cpy_uvloop_backlog(const struct cpy *python, uint64_t state, struct cpy_backlog *backlog);
