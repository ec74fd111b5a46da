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
