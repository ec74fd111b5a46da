/*
 * Spans for live readers. The tracker gives a hold or wait only once it is over, so a hold of ten
 * seconds would read as nothing for nine of them and as 1000% in the last. The meter gives each
 * hold and wait in portions, as time passes, and each blame whole.
 */
#pragma once

#include "analysis/tracker.h"

/* `span` is the whole so far; the part from `from` to its end is new. */
typedef void portion_sink(void *context, const struct span *span, uint64_t from, bool over);

struct live_spans;

struct live_spans *live_spans_create(const struct catalog *catalog, portion_sink *sink,
                                     void *context);
void live_spans_destroy(struct live_spans *live_spans);

void live_spans_feed(struct live_spans *live_spans, const struct event *events, size_t count);
/* Gives what is new of the holds and waits that are still going on. */
void live_spans_advance(struct live_spans *live_spans, uint64_t now);
