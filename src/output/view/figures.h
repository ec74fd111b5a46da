/* What the viewer's side panel shows, for the whole trace or a range of it. */
#pragma once

#include "analysis/analysis.h"

/* The waiting that each stack caused, which the flame graph draws. */
GArray *caused_create(const struct catalog *catalog);
/* A span_sink. */
void caused_add(void *caused, const struct span *spans, size_t count);

/* The figures of `report`, with the ids that tie them to the timeline. */
json_t *figures_json(const struct analysis *analysis, const GArray *caused, json_t *names);

/* Analyses a range, as `report --from --to` does. */
json_t *figures_of_range(struct trace *trace, struct window window, json_t *names);
