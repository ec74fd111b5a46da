/* The text log of a patched interpreter, one "take gil: THREAD TICK" a line, as a trace. */
#pragma once

#include <stdio.h>

#include "trace/catalog.h"

/*
 * Converts the log to a trace whose times are ticks, with the fact "axis": "ticks", in an unnamed
 * temporary file. Returns -1 with no error when the input holds no such line.
 */
int gil_log_convert(FILE *log, const char *path, GError **error);
