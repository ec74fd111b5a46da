/* asyncio's unfinished tasks, read through a reader. */
#pragma once

#include "runtimes/cpython/cpython.h"

/*
 * Calls `found` with each task that this thread state leads to, up to `max`. From 3.14 a thread
 * lists its own. Before that, any thread with a frame leads to all of its interpreter's.
 */
void cpy_each_task(const struct cpy *python, uint64_t state, unsigned max,
                   void (*found)(void *context, uint64_t task), void *context);

enum {
	CPY_TASK_FRAMES_MAX = 128
};

struct cpy_task {
	char name[CPY_NAME_MAX];
	bool running;
	/* Another task's name, or the type of a future. Empty while it only waits for its turn. */
	char awaits[CPY_NAME_MAX];
	bool awaits_task;
	/* Its chain of coroutines, innermost first. A running task shows only its outermost. */
	int frame_count;
	struct cpy_frame frames[CPY_TASK_FRAMES_MAX];
};

/* False for one that has finished or cannot be read. */
bool cpy_read_task(const struct cpy *python, uint64_t address, struct cpy_task *task);
