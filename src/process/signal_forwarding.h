/*
 * Passing signals on to the program exactly once. One sent to the whole process group, as Ctrl-C
 * is, has reached the program already; one sent to treadle alone has not. Nothing in a signal says
 * which it was, so an idle witness in the same group is asked whether it got it too.
 */
#pragma once

#include <stdbool.h>

struct signal_forwarding;

/* Takes over the signals that users send, and SIGCHLD. NULL, with errno, on failure. */
struct signal_forwarding *signal_forwarding_create(void);
void signal_forwarding_destroy(struct signal_forwarding *signal_forwarding);

/* In the program's process: gives back the signal settings that treadle started with. */
void signal_forwarding_restore(const struct signal_forwarding *signal_forwarding);

/* Readable when a signal has come. */
int signal_forwarding_fd(const struct signal_forwarding *signal_forwarding);
/* Passes pending signals on to `pid`, if not 0. True when one of them asks to stop. */
bool signal_forwarding_pass(struct signal_forwarding *signal_forwarding, int pid);
