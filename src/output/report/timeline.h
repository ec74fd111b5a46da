/* What the report's small timeline is drawn from: each thread's time by column. */
#pragma once

#include "analysis/spans.h"
#include "trace/event.h"

struct strips;

struct strips *strips_create(struct window window);
void strips_destroy(struct strips *strips);
/* A span_sink. */
void strips_add(void *strips, const struct span *spans, size_t count);
/* An event_sink. The counters stand in where there are no switch records. */
void strips_add_counters(void *strips, const struct event *events, size_t count);

struct report;

void report_timeline(const struct report *report, const struct strips *strips);

typedef struct strips strips_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(strips_t, strips_destroy)
