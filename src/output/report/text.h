/* The report for a terminal, with what matters most on its first screen. */
#pragma once

#include "analysis/analysis.h"
#include "output/report/options.h"
#include "output/report/timeline.h"
#include "output/text/terminal.h"

void report_text(const struct terminal *terminal, const struct analysis *analysis,
                 const struct trace_info *info, const struct strips *strips,
                 const struct report_options *options);

/* A few lines, for the end of a recording. */
void report_summary(const struct terminal *terminal, const struct analysis *analysis,
                    const struct trace_info *info);

/* Each finding with its remedy. */
void report_findings(const struct terminal *terminal, const struct analysis *analysis);
