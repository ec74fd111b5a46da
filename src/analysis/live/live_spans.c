#include "analysis/live/live_spans.h"

struct live_spans {
	struct tracker *tracker;
	portion_sink *sink;
	void *context;
	/* Whatever was going on at this time has been given up to it. */
	uint64_t advanced;
};

static void give(const struct live_spans *live_spans, const struct span *spans, size_t count,
                 bool over)
{
	for (const struct span *span = spans; span < spans + count; span++) {
		bool portioned = span->kind == SPAN_HOLD || span->kind == SPAN_WAIT ||
		                 span->kind == SPAN_BLOCKED || span->kind == SPAN_TURN;
		uint64_t from = portioned ? CLAMP(live_spans->advanced, span->start, span->end)
		                          : span->start;
		live_spans->sink(live_spans->context, span, from, over);
	}
}

static void give_ended(void *live_spans, const struct span *spans, size_t count)
{
	give(live_spans, spans, count, true);
}

static void give_open(void *live_spans, const struct span *spans, size_t count)
{
	give(live_spans, spans, count, false);
}

struct live_spans *live_spans_create(const struct catalog *catalog, portion_sink *sink,
                                     void *context)
{
	struct live_spans *live_spans = g_new0(struct live_spans, 1);

	live_spans->tracker =
		tracker_create(catalog, &(struct tracker_options){ .window = WINDOW_ALL,
	                                                           .spans = give_ended,
	                                                           .context = live_spans });
	live_spans->sink = sink;
	live_spans->context = context;
	return live_spans;
}

void live_spans_destroy(struct live_spans *live_spans)
{
	tracker_destroy(live_spans->tracker);
	g_free(live_spans);
}

void live_spans_feed(struct live_spans *live_spans, const struct event *events, size_t count)
{
	struct event wanted[256];

	/* The kernel's switch records are half of the stream, and change no hold or wait. */
	for (const struct event *event = events, *end = events + count; event < end;) {
		size_t kept = 0;
		for (; event < end && kept < G_N_ELEMENTS(wanted); event++) {
			wanted[kept] = *event;
			kept += !event_traits[event->kind].is_switch;
		}
		tracker_feed(live_spans->tracker, wanted, kept);
	}
}

void live_spans_advance(struct live_spans *live_spans, uint64_t now)
{
	tracker_peek(live_spans->tracker, now, give_open, live_spans);
	live_spans->advanced = now;
}
