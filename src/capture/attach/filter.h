/* Whether a thread's seccomp filters would kill it for a system call that the probe makes. */
#pragma once

#include <stdbool.h>

/*
 * The name of such a call, or NULL. The thread must be in a ptrace stop. Only a tracer with
 * CAP_SYS_ADMIN and no filter of its own can read them; for any other the result is NULL.
 */
const char *filter_fatal_call(int tid);
/* Whether it has more filters than treadle itself lives with, and they cannot be read. */
bool filter_is_unknown(int tid);
