/* Files that treadle writes for the user: private, and never over another without consent. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/*
 * Opens a new file that only its owner can read, or returns NULL. With `force` an existing file
 * is replaced. A device or pipe is written as it is, and "-" is standard output.
 */
FILE *outfile_open(const char *path, bool force, GError **error);

/* Closes the file and reports any write that failed. */
bool outfile_close(FILE *file, const char *path, GError **error);

/* Explains a failed open or write, given its errno. Returns false. */
bool outfile_error(const char *path, int code, GError **error);
