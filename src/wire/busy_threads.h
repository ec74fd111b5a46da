/*
 * What the fair policy, in the probe, asks of the bind library, which has the hooks that keep a
 * confined thread's mask from the program. Every call keeps errno.
 */
#pragma once

#include <stdbool.h>

/*
 * How many seccomp filters treadle found harmless to these calls. Without the variable, or under
 * more filters, they do nothing.
 */
#define BUSY_THREADS_VARIABLE "TREADLE_MOVES_THREADS"

struct busy_thread_calls {
	/* By a thread, before it or another confines it. */
	void (*note_busy)(int tid);
	/* Keeps a thread on one CPU, if its own mask has that CPU and others. True if so. */
	bool (*confine)(int tid, int cpu);
	/* Gives the caller its own mask back, and returns the CPU that it was kept on, or -1. */
	int (*release)(void);
	/* The same for every thread of the process. */
	void (*release_all)(void);
	/* Whether the caller gives its CPU up at once to a thread that wakes there. */
	void (*give_way)(bool gives_way);
	/* A word of the caller's own. A probe that can be attached can have no thread-local data.
	 */
	int *(*own_word)(void);
};

/* Its address is NULL in a process without the bind library. */
extern const struct busy_thread_calls treadle_busy_threads
	__attribute__((weak, visibility("default")));
