/* Making text from a program or a trace safe to show on a terminal. */
#pragma once

#include <stddef.h>

/* A valid UTF-8 copy in which control and direction characters are written as escapes. */
char *text_printable(const char *text);

/* The columns that printable text takes. */
size_t text_width(const char *text);

/* A printable copy of at most `columns`, with "..." for what was cut from its middle. */
char *text_fit(const char *text, size_t columns);

/* What the threads of a pool share: "worker-12" gives "worker-*", and an address gives "*". */
char *text_pool_name(const char *name);

/*
 * Breaks printable text into lines at spaces: the first of at most `first_columns`, which is empty
 * if no word fits there, the others of `columns`. A longer word has a line to itself, and a figure
 * stays with its unit. The caller frees them with g_strfreev().
 */
char **text_wrap(const char *text, size_t first_columns, size_t columns);
