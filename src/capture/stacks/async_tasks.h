/* asyncio's tasks in another process, as they are now. */
#pragma once

#include "capture/stacks/python_process.h"

enum {
	ASYNC_TASKS_MAX = 100000 /* of one process */
};

struct async_task {
	uint32_t process; /* in the catalog */
	uint32_t stack;
	char *name;
	char *awaits; /* as in cpy_task */
	bool awaits_task, running;
};

/* An array of async_task that frees their text. */
GArray *async_tasks_new(void);
/* Appends those of a process whose threads have been listed. */
void async_tasks_find(const struct python_context *context, const struct python_process *process,
                      GArray *tasks);
