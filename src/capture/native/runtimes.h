/* What a native stack shows of the runtime that it is in: glibc, Python, OpenMP or OpenBLAS. */
#pragma once

#include "capture/kernel/blocked_call.h"
#include "capture/native/stacks.h"

/* Its symbol, else "". */
const char *runtime_function(const struct code_address *code);
/* How many of the innermost frames are the C library's, or those of hooks around it. */
unsigned runtime_libc_frames(const struct native_trace *trace);
bool runtime_is_yielding(const struct native_trace *trace);
bool runtime_is_in_waiting_loop(int tid, uint64_t address);

/* Tells a condition or barrier from other futexes, and names a lock that is a static variable. */
void runtime_describe_wait(struct native_stacks *stacks, const struct native_trace *trace,
                           struct blocked_call *call);

/* The runtime that a running thread spins in, such as "OpenMP", or NULL when it does work. */
const char *runtime_spinning(const struct native_trace *trace, int tid);

struct python_boundary {
	bool found;      /* the stack leads into an interpreter */
	unsigned frames; /* that come before it */
	bool direct;     /* all of those are the C library's */
	bool hooked;     /* one of those is the probe's */
};

struct python_boundary runtime_python_boundary(const struct native_trace *trace);
