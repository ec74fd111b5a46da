/* Choosing threads by what a user typed: a pattern for their names, or an id. */
#pragma once

#include "trace/catalog.h"

/* A pattern as in wire/thread_pattern.h, or the id of the thread or of its process. */
bool thread_filter_matches(const char *filter, const char *name, uint32_t pid, uint32_t tid);
/* The same, for a thread of a catalog. */
bool thread_filter_passes(const char *filter, const struct catalog *catalog, uint32_t thread);
