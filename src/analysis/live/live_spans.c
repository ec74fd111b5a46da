#include "analysis/live/live_spans.h"

struct meter {
	struct tracker *tracker;
	portion_sink *sink;
	void *context;
	/* Whatever was going on at this time has been given up to it. */
	uint64_t advanced;
};

static void give(const struct meter *meter, const struct span *spans, size_t count, bool over)
{
	for (const struct span *span = spans; span < spans + count; span++) {
		bool portioned = span->kind == SPAN_HOLD || span->kind == SPAN_WAIT;
		uint64_t from =
			portioned ? CLAMP(meter->advanced, span->start, span->end) : span->start;
		meter->sink(meter->context, span, from, over);
	}
}

static void give_ended(void *meter, const struct span *spans, size_t count)
{
	give(meter, spans, count, true);
}

static void give_open(void *meter, const struct span *spans, size_t count)
{
	give(meter, spans, count, false);
}

struct meter *meter_create(portion_sink *sink, void *context)
{
	struct meter *meter = g_new0(struct meter, 1);

	meter->tracker = tracker_create(WINDOW_ALL, give_ended, meter);
	meter->sink = sink;
	meter->context = context;
	return meter;
}

void meter_destroy(struct meter *meter)
{
	tracker_destroy(meter->tracker);
	g_free(meter);
}

void meter_feed(struct meter *meter, const struct event *events, size_t count)
{
	struct event wanted[256];

	/* The kernel's switch records are half of the stream, and change no hold or wait. */
	for (const struct event *event = events, *end = events + count; event < end;) {
		size_t kept = 0;
		for (; event < end && kept < G_N_ELEMENTS(wanted); event++) {
			wanted[kept] = *event;
			kept += event->kind < EVENT_RUN || event->kind == EVENT_THREAD_END;
		}
		tracker_feed(meter->tracker, wanted, kept);
	}
}

void meter_advance(struct meter *meter, uint64_t now)
{
	tracker_peek(meter->tracker, now, give_open, meter);
	meter->advanced = now;
}
