/* A stall of any kind in one line, for a log. */
#pragma once

#include "analysis/spans.h"
#include "trace/reader.h"

/*
 * "a waited 300 ms for the Lock 'x' at app.py:3 while b, its owner, was sleeping at app.py:9". It
 * comes from the analysis that `treadle report` would make of the trace, so that the two agree.
 * The text is the caller's, and is not yet escaped.
 */
char *stall_story(struct trace *trace, const struct span *wait);
