/*
 * Files that treadle writes for the user: private, never over another without consent, and whole or
 * not at all. One is open at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/*
 * Opens a new file that only its owner can read, or returns NULL. With `force` it will replace an
 * existing file, or the one that a link points to; until then it has another name. A device, a
 * pipe or a descriptor such as /dev/stdout is written as it is, and "-" is standard output.
 */
FILE *outfile_open(const char *path, bool force, GError **error);

/* Closes it, and puts it in its place. If a write failed, it says so and deletes the new file. */
bool outfile_close(FILE *file, const char *path, GError **error);

/* For a file that is of use before its end: puts it in its place now, for good. */
bool outfile_keep(const char *path, GError **error);
/* Deletes the new file, unless it has been kept. It must still be closed. */
void outfile_discard(void);

/* Explains a failed open or write, given its errno. Returns false. */
bool outfile_error(const char *path, int code, GError **error);
