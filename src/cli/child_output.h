/*
 * Keeps a program that top starts off the terminal. What it would print there goes to a file, and
 * not through a pipe, so that it never waits for treadle and loses nothing if treadle is killed.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct sidelog {
	char *path; /* NULL when not in use */
	int reader;
	int terminals[3]; /* the standard descriptors that were diverted; else -1 */
};

/* Diverts those of treadle's standard descriptors that are terminals, for a child to inherit. */
bool sidelog_init(struct sidelog *log, GError **error);
/* Says where the file is, or deletes it when it is empty and `ended` says that it will stay so. */
void sidelog_deinit(struct sidelog *log, bool ended);

/* The end of the file. The caller frees it. */
char *sidelog_tail(const struct sidelog *log);
/* Gives treadle its terminal back, and prints the end of the file there. */
void sidelog_restore(struct sidelog *log);
/* Prints what the file has gained since. */
void sidelog_follow(const struct sidelog *log);
