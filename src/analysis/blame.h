/* Who caused the waiting for a GIL: in total by site, and for each of the longest waits. */
#pragma once

#include "analysis/figures.h"
#include "trace/event.h"

void blame_create(struct analysis *analysis);
void blame_destroy(struct analysis *analysis);
/* Contended holds; waits; and SPAN_BLAME and SPAN_COLLECT. */
void blame_prefetch(struct analysis *analysis, const struct span *spans, size_t count);
void blame_hold(struct analysis *analysis, const struct span *hold);
void blame_wait(struct analysis *analysis, const struct span *wait);
void blame_piece(struct analysis *analysis, const struct span *span);
void blame_native(struct analysis *analysis, const struct event *event);
void blame_finish(struct analysis *analysis);
/* The native frame that most samples of this thread found in that time, or 0. */
uint32_t blame_native_frame(const struct analysis *analysis, uint32_t thread, struct window when);
/* The sites that caused waiting for a GIL, one thread's aside: a new array, largest first. */
GArray *blame_sites(const struct analysis *analysis, uint32_t gil, uint32_t except_thread);
/* Fills in the culprit of a wait that has just ended. */
void blame_explain(struct analysis *analysis, struct stall *stall, bool retaken);
