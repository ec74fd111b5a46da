/*
 * Keeps a program that top starts off the terminal. What it would print there goes to a file, and
 * not through a pipe, so that it never waits for treadle and loses nothing if treadle is killed.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct child_output {
	char *path; /* NULL when not in use */
	int reader;
	int terminals[3]; /* the standard descriptors that were diverted; else -1 */
};

/* Diverts those of treadle's standard descriptors that are terminals, for a child to inherit. */
bool child_output_init(struct child_output *log, GError **error);
/* Says where the file is, or deletes it when it is empty and `ended` says that it will stay so. */
void child_output_deinit(struct child_output *log, bool ended);

/* The end of the file. The caller frees it. */
char *child_output_tail(const struct child_output *log);
/* Gives treadle its terminal back, and prints the end of the file there. */
void child_output_restore(struct child_output *log);
/* Prints what the file has gained since. */
void child_output_follow(const struct child_output *log);
