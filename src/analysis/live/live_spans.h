/*
 * Spans for live readers. The tracker gives a hold or wait only once it is over, so a hold of ten
 * seconds would read as nothing for nine of them and as 1000% in the last. The meter gives each
 * hold and wait in portions, as time passes, and each blame whole.
 */
#pragma once

#include "analysis/spans.h"

/* `span` is the whole so far; the part from `from` to its end is new. */
typedef void portion_sink(void *context, const struct span *span, uint64_t from, bool over);

struct meter;

struct meter *meter_create(portion_sink *sink, void *context);
void meter_destroy(struct meter *meter);

void meter_feed(struct meter *meter, const struct event *events, size_t count);
/* Gives what is new of the holds and waits that are still going on. */
void meter_advance(struct meter *meter, uint64_t now);
