/* One look at one thread from outside: whether it is blocked, on what, and in which stack. */
#pragma once

#include "capture/kernel/blocked_call.h"
#include "capture/stacks/python_process.h"

struct sighting {
	int pid, tid;
	const struct python_process *process; /* NULL in a program without Python */
	const struct python_thread *python;   /* NULL for a thread without a Python state */

	/* The rest is filled in. */
	uint32_t thread; /* in the catalog; 0 when it has ended */
	bool blocked, waits_for_gil;
	struct blocked_call call;
	uint32_t stack; /* of a Python thread */
	/* Of a wait for one of Python's own objects. Pass it to wait_objects_done() in the end. */
	uint32_t python_resource;
};

/* False, with errno set, when the kernel will not say what the thread is doing. */
bool sighting_take(const struct python_context *context, struct descriptors *descriptors,
                   struct sighting *sighting, uint64_t now);
