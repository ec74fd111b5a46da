/* Totals by line: of waits for anything but a GIL or a CPU, and of running time. */
#pragma once

#include "analysis/figures.h"

void waits_create(struct analysis *analysis);
void waits_destroy(struct analysis *analysis);
/* Takes SPAN_BLOCKED and SPAN_SAMPLE. */
void waits_span(struct analysis *analysis, const struct span *span);
/* Fills in `waits` and `running`, once each thread's time is settled. */
void waits_finish(struct analysis *analysis);

/* The first resource met with the same kind, type and name: like objects are counted together. */
uint32_t waits_group(struct analysis *analysis, uint32_t resource);
