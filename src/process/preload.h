/* Finding the libraries that treadle loads into programs. */
#pragma once

#include <glib.h>

#include "linux/linkage.h"

/* The path of libtreadle-NAME.so, or NULL. */
char *preload_path(const char *name, enum linkage linkage, GError **error);
