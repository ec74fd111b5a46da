/*
 * To whoever started it, treadle's process stands for the program. A thread of its own keeps that
 * up whatever the recording is doing: it passes signals and notifications on, stops when the
 * program stops, reaps orphans, and still exits with the program if the rest of treadle has
 * crashed.
 *
 * treadle does not become the program by exec instead. Its caller must wait until the trace is
 * whole, a container ends with its first process, and Yama lets only an ancestor read stacks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct notifications;
struct stand_in;

/*
 * Takes over every signal; there is one stand-in at a time. The caller has them all blocked, and
 * the program is its child. NULL, with errno, on failure.
 */
struct stand_in *stand_in_create(int program, char **command,
                                 const struct notifications *notifications);
/* Gives the signals' handlers back, and leaves the signals blocked. */
void stand_in_destroy(struct stand_in *stand_in);

/* Readable when stand_in_check() has news. */
int stand_in_fd(const struct stand_in *stand_in);
/* As launch_check(), on the thread that created it. */
bool stand_in_check(struct stand_in *stand_in, bool *interrupted);

/* The exit status for a wait status. If a signal killed the program, it kills treadle too. */
int stand_in_mirror(int wait_status);
