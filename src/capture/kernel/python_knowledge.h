/* What the rest of the recording knows of Python. Threads and stacks are ids in the catalog. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct python_knowledge {
	bool (*records)(void *context, int pid);
	bool (*runs_python)(void *context, uint32_t thread);
	uint32_t (*stack)(void *context, uint32_t thread);
	void *context;
};
