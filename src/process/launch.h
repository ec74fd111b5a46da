/* Starting a program so that it keeps its streams, terminal, signals and exit status. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct launch {
	char **argv;
	char **environment;
	char *path; /* argv[0], found on PATH */
	int pid;    /* once spawned */
	/* If set, runs in the new process just before its exec. */
	void (*before_exec)(void *context);
	void *context;
	struct signal_forwarding *signal_forwarding;
	int gate, failure;
};

/* Fails with 127 or 126 when the command is missing or cannot be run. */
bool launch_init(struct launch *launch, char **argv, GError **error);
void launch_deinit(struct launch *launch);

void launch_setenv(struct launch *launch, const char *name, const char *value);
/* Adds a guest ("probe" or "bind") to the program's LD_PRELOAD. */
bool launch_preload(struct launch *launch, const char *preload, GError **error);

/* Becomes the program; returns only on failure. */
void launch_exec(struct launch *launch, GError **error);

/* Forks the program's process, which waits for launch_release() before its exec. */
bool launch_spawn(struct launch *launch, GError **error);
bool launch_release(struct launch *launch, GError **error);

/* Readable when launch_check() has something to do. */
int launch_fd(const struct launch *launch);
/*
 * Passes on the signals that were sent to treadle alone. True once the program has ended; it stays
 * a zombie until launch_reap(). `*interrupted`, if given, is set by a signal that asks to stop.
 */
bool launch_check(struct launch *launch, bool *interrupted);
/* Waits for the program, still passing signals on, and returns its wait status. */
int launch_reap(struct launch *launch);
/* The exit status for a wait status. If a signal killed the program, it kills treadle too. */
int launch_mirror(int wait_status);
