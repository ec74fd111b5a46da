/* A stopped x86-64 thread's state, and the signal frame from which it can restore that itself. */
#pragma once

#include <sys/user.h>

#include "process/attach/process.h"

struct context {
	struct user_regs_struct registers;
	uint64_t blocked; /* signals */
	size_t extended_size;
	uint8_t extended[1 << 14]; /* the XSAVE area */
};

/* Asks the processor what context_push() needs, which is slow in a virtual machine. */
void context_prepare(void);

/* Also arranges for the system call that the stop interrupted to start again. */
bool context_save(struct context *context, const struct remote_process *process, int tid);
/* The thread must be in the stop that PTRACE_INTERRUPT gives. */
bool context_restore(struct context *context, int tid);

/*
 * Writes the frame below the thread's stack, with `return_address` on top, and returns the stack
 * pointer at which to enter a function. 0 when the stack has no room.
 */
uint64_t context_push(const struct context *context, const struct remote_process *process,
                      uint64_t return_address);

/* Whether a thread asleep in this call can be stopped and restarted with no difference at all. */
bool context_restarts_exactly(long number, const uint64_t arguments[6]);
