/*
 * A folder of saved clips with a cap on its size. A clip's name ends in a seal made from the
 * file's own inode, size and time, so a later run knows which files are its to delete without
 * keeping a list. A file that was copied in, renamed or changed no longer matches and is left be.
 */
#pragma once

#include "trace/flight.h"

struct archive {
	const char *folder;
	uint64_t max_bytes;
};

/* Creates the folder if need be, and checks that it can be written to. */
bool archive_prepare(const struct archive *archive, GError **error);

/* Deletes the oldest clips until this one fits, saves it, and returns its path; else NULL. */
char *archive_save(const struct archive *archive, const struct clip *clip, GError **error);
