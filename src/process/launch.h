/* Starting a program so that it keeps its streams, terminal, signals and exit status. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "process/notifications.h"

struct launch {
	char **argv;
	char **environment;
	char *path; /* argv[0], found on PATH */
	int pid;    /* once spawned */
	/* If set, runs in the new process just before its exec. */
	void (*before_exec)(void *context);
	void *context;
	/* treadle closes its copies of what the program inherits, unless it goes on using them. */
	bool keeps_descriptors, keeps_output;
	struct stand_in *stand_in;
	struct notifications notifications;
	int gate, failure;
};

/* Fails with 127 or 126 when the command is missing or cannot be run. */
bool launch_init(struct launch *launch, char **argv, GError **error);
void launch_deinit(struct launch *launch);

void launch_setenv(struct launch *launch, const char *name, const char *value);
/* Adds a library ("probe" or "bind") to the program's LD_PRELOAD. */
bool launch_preload(struct launch *launch, const char *preload, GError **error);

/* Becomes the program; returns only on failure. */
void launch_exec(struct launch *launch, GError **error);

/*
 * Forks the program's process, which waits for launch_release() before its exec. From here on,
 * treadle's signals are the program's.
 */
bool launch_spawn(struct launch *launch, GError **error);
bool launch_release(struct launch *launch, GError **error);

/* Readable when launch_check() has something to do. */
int launch_fd(const struct launch *launch);
/*
 * True once the program has ended; it stays a zombie until launch_reap(). `*interrupted`, if given,
 * is set when a signal has asked to stop since the last call.
 */
bool launch_check(struct launch *launch, bool *interrupted);
/* Waits for the program, and returns its wait status. */
int launch_reap(struct launch *launch);
/* The exit status for a wait status. If a signal killed the program, it kills treadle too. */
int launch_mirror(int wait_status);
