/*
 * Passing signals on to the program exactly once. One sent to the whole process group, as Ctrl-C
 * is, has reached the program already; one sent to treadle alone has not. Nothing in a signal says
 * which it was, so an idle witness in the same group is asked whether it got it too.
 */
#pragma once

#include <stdbool.h>

struct relay;

/* Takes over the signals that users send, and SIGCHLD. NULL, with errno, on failure. */
struct relay *relay_create(void);
void relay_destroy(struct relay *relay);

/* In the program's process: gives back the signal settings that treadle started with. */
void relay_restore(const struct relay *relay);

/* Readable when a signal has come. */
int relay_fd(const struct relay *relay);
/* Passes pending signals on to `pid`, if not 0. True when one of them asks to stop. */
bool relay_pass(struct relay *relay, int pid);
