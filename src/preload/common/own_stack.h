/* The calling thread's Python stack, read for a ring. */
#pragma once

#include "runtimes/cpython/cpython.h"

#pragma GCC visibility push(hidden)

/* Too large for a thread's own stack, which may be small. */
struct own_stack {
	int count;
	bool deeper; /* outer frames are left out */
	struct cpy_place place;
	struct cpy_frame frames[CPY_FRAMES_MAX];
};

/* Returns the stack's fingerprint, or 0 when `state` is 0 or has no frames. */
uint64_t own_stack_read(struct own_stack *stack, const struct cpy *python, uintptr_t state);

/* The strings are NULL for a frame that repeats the one before. */
typedef bool frame_writer(void *context, int line, const char *file, const char *function);

/* Writes the frames that were read, outermost first. False as soon as one fails. */
bool own_stack_describe(struct own_stack *stack, const struct cpy *python, frame_writer *write,
                        void *context);

#pragma GCC visibility pop
