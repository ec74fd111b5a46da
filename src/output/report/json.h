/* The report as JSON; docs/report.md lists its fields. */
#pragma once

#include "analysis/analysis.h"

json_t *report_json(const struct analysis *analysis, const struct trace_info *info);

/* A frame as {"file", "line", "function", "source"}; null for 0. */
json_t *frame_json(const struct catalog *catalog, uint32_t frame);
/* A list of frames, innermost first. */
json_t *stack_json(const struct catalog *catalog, uint32_t stack);
