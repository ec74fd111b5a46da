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
/* Puts back the floating-point and vector registers. */
bool context_restore_extended(struct context *context, int tid);
/* Puts back the rest. The thread must be in the stop that PTRACE_INTERRUPT gives. */
bool context_restore(struct context *context, int tid);
/* The registers with which the thread can go on by itself, as the kernel then restarts nothing. */
struct user_regs_struct context_resumed(const struct context *context);

/*
 * Writes the frame below `top`, with `return_address` on top of it, and returns the stack pointer
 * at which to enter a function, or 0.
 */
uint64_t context_push(const struct context *context, const struct remote_process *process,
                      uint64_t top, uint64_t return_address);

/* Whether a thread asleep in this call can be stopped and restarted with no difference at all. */
bool context_restarts_exactly(long number, const uint64_t arguments[6]);
