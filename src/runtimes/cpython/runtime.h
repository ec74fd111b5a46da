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
};

/* Newest first; of more than `max`, the newest. */
int cpy_threads(const struct cpy *python, uint64_t interpreter, struct cpy_thread *threads,
                int max);
