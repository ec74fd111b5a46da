/* TARGET, for record, top and watch: a command to start or a process to attach to, being recorded.
 */
#pragma once

#include "capture/session.h"

/* -p, for a command's list of options; control_options and bind_options go beside it. */
extern const GOptionEntry target_options[];

struct target;

/* Checks the options and that the command exists, and starts nothing. Exits on a usage error. */
struct target *target_create(char **command, GError **error);
/* For a command that writes to standard output, which is otherwise left to the program. */
void target_keep_output(struct target *target);
bool target_start(struct target *target, struct catalog *catalog,
                  const struct session_options *options, event_sink *sink, void *context,
                  GError **error);
struct session *target_session(const struct target *target);
bool target_is_attached(const struct target *target);

/*
 * Sleeps for at most one period, less if `wake_fd` (-1 for none) is readable, then steps the
 * session and sets `*now`. False once there is nothing left to record.
 */
bool target_step(struct target *target, int wake_fd, uint64_t *now);
/* Ends the recording, detaches, and returns the time. The program goes on. */
uint64_t target_stop(struct target *target);
/* After target_stop(): waits at most that long, and is true once a started program has ended. */
bool target_wait(struct target *target, uint64_t timeout);
/* Waits for a program that treadle started, frees the target and returns the exit status. */
int target_finish(struct target *target);
