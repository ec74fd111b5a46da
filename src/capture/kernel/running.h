/* One sample each of threads that are running now, for a picture of one moment. */
#pragma once

#include "capture/native/stacks.h"

struct running_thread {
	int pid, tid;
	uint32_t stack;       /* 0 unless a sample came in time */
	const char *spinning; /* as runtime_spinning() */
};

/* `threads` is of struct running_thread. It takes at most a tenth of a second, and stops nobody. */
void running_threads_sample(struct native_stacks *stacks, GArray *threads);
