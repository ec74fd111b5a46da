/* The report as JSON; docs/report.md lists its fields. */
#pragma once

#include "analysis/analysis.h"

json_t *report_json(const struct analysis *analysis, const struct trace_info *info);
json_t *findings_json(const struct analysis *analysis);

/* A frame as {"file", "line", "function", "source"}; null for 0. */
json_t *frame_json(const struct catalog *catalog, uint32_t frame);
/* A list of frames, innermost first. */
json_t *stack_json(const struct catalog *catalog, uint32_t stack);
/* {"running_ns", "spinning_ns", ...} */
json_t *time_json(const struct thread_time *time);
/* A site with its "stack", "thread", "tid" and "state"; null for thread 0. */
json_t *activity_json(const struct catalog *catalog, uint32_t thread, uint32_t stack,
                      enum thread_state state);
