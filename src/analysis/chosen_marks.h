/* Choosing marked spans by name. That takes a pass of its own, since a span may be named at its
 * end. */
#pragma once

#include "analysis/spans.h"
#include "trace/reader.h"

/*
 * The values of the spans inside `window` whose names match a glob, for `chosen_marks` in the
 * options of an analysis. Narrows `window` to reach from the first of them to the last.
 */
GHashTable *choose_marks(struct trace *trace, const char *pattern, struct window *window);
