/* Runs a span_sink on a second CPU. The sink must share nothing with whoever feeds it. */
#pragma once

#include "analysis/spans.h"

struct offload;

struct offload *offload_create(span_sink *sink, void *context);
/* A span_sink. */
void offload_add(void *offload, const struct span *spans, size_t count);
/* Returns when the sink has had every span. */
void offload_finish(struct offload *offload);
