/* Why the kernel would not let treadle into a process, and the way round. */
#pragma once

#include "base/error.h"

/* kernel.yama.ptrace_scope; 0 without Yama. */
int ptrace_scope(void);

/* Sets the error for `errno_value` from opening or tracing thread `tid`, and returns false. */
bool refusal_explain(int pid, int tid, int errno_value, GError **error);

/* The same for a cause that treadle found itself. */
#define refuse(error, pid, format, ...)                                                            \
	error_set(error, "cannot attach to process %d: " format, pid, ##__VA_ARGS__)

/* The remedy when attaching cannot be made to work. */
#define START_IT_INSTEAD "Start it under treadle instead: treadle record -- COMMAND"
