/*
 * Failures travel up as GErrors; only commands print them. A message names the thing and the
 * cause on its first line, and the remedy on the next.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TREADLE_ERROR g_quark_from_static_string("treadle")

/* Each code is the exit status that it earns. */
enum error_code {
	ERROR_FAILED = 1,
	ERROR_USAGE = 2,
	ERROR_NOT_RUNNABLE = 126,
	ERROR_NOT_FOUND = 127,
};

/* Sets *error and yields false, for `return error_set(...)`. */
#define error_set_code(error, code, ...)                                                           \
	(g_set_error(error, TREADLE_ERROR, code, __VA_ARGS__), false)
#define error_set(error, ...) error_set_code(error, ERROR_FAILED, __VA_ARGS__)
