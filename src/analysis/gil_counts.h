/* Adding up the figures of each GIL, and of each thread's use of one. */
#pragma once

#include "analysis/figures.h"
#include "trace/event.h"

void gil_counts_create(struct analysis *analysis);
void gil_counts_destroy(struct analysis *analysis);

/* The spans and events are a GIL's. An event that is not `inside` the window only sets the scene.
 */
void gil_counts_span(struct analysis *analysis, const struct span *span);
void gil_counts_event(struct analysis *analysis, const struct event *event, bool inside);
/* Counts the takes among the next events of these kinds, and returns the first that needs more. */
const struct event *gil_counts_takes(struct analysis *analysis, const struct event *event,
                                     const struct event *end, uint64_t kinds);
/* The totals of very many threads outgrow the cache, so this asks for them ahead. Takes any spans.
 */
void gil_counts_prefetch(struct analysis *analysis, const struct span *spans, size_t count);

/* After tracker_finish(). */
void gil_counts_finish(struct analysis *analysis);
