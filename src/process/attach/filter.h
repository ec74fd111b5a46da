/* Whether a thread's seccomp filters would kill it for a system call that the probe makes. */
#pragma once

/*
 * The cause and remedy if they would or might, else NULL. The thread must be in a ptrace stop.
 * Only a tracer with CAP_SYS_ADMIN and no filter of its own can read them. Any other objects when
 * the thread has more filters than it lives with itself.
 */
const char *filter_objection(int tid);
