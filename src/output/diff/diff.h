/* A diff for people and for scripts; docs/diff.md describes both. */
#pragma once

#include "analysis/diff/diff.h"
#include "output/text/terminal.h"

struct diff_output {
	const struct diff *diff;
	const char *paths[SIDES];
	const struct trace_info *infos[SIDES];
	const struct verdict *verdict; /* NULL when none was asked for */
};

void diff_print(const struct diff_output *output, const struct terminal *terminal);
json_t *diff_json(const struct diff_output *output);
