/* The interpreters and threads of a CPython that is already running. For use through a reader. */
#pragma once

#include "runtimes/cpython/cpython.h"

struct cpy_interpreter {
	uint64_t address;
	uint64_t gil;        /* its `interval` field; 0 when it has no GIL that works */
	uint64_t collecting; /* as cpy_collecting_address() */
};

/* Newest first, so the main one is last. -1 when they cannot be read or are more than `max`. */
int cpy_interpreters(const struct cpy *python, uint64_t runtime,
                     struct cpy_interpreter *interpreters, int max);

struct cpy_thread {
	uint64_t state, pthread;
	bool has_frames;
	bool last; /* the list ends here, and was not cut short by a change */
};

/* Newest first; of more than `max`, the newest. */
int cpy_threads(const struct cpy *python, uint64_t interpreter, struct cpy_thread *threads,
                int max);

/* From 3.13 a thread sleeps on a semaphore on its own stack, beside the address that it waits on.
 */
bool cpy_parked_on(const struct cpy *python, uint64_t semaphore, uint64_t *address);

/* The thread state that holds it, or 0. */
uint64_t cpy_gil_holder(const struct cpy *python, uint64_t gil);

/* Whether a free-threaded build's GIL is on for good, though the user did not ask for that. */
bool cpy_gil_is_unasked(const struct cpy *python, uint64_t gil, uint64_t state);

/* Whether a thread of a free-threaded build is running Python, and so is not stopped. */
bool cpy_is_attached(const struct cpy *python, uint64_t state);
