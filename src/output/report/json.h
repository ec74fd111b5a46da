/* The report as JSON; docs/report.md lists its fields. */
#pragma once

#include "analysis/analysis.h"
#include "output/text/json_parts.h"

json_t *report_json(const struct analysis *analysis, const struct trace_info *info);
json_t *findings_json(const struct analysis *analysis);
json_t *loops_json(const struct analysis *analysis);
json_t *spans_json(const struct analysis *analysis);
