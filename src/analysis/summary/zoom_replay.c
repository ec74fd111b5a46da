/* Filling a zoom from a trace, on either axis. */
#include "analysis/summary/zoom.h"

static void replay_ticks(struct zoom *zoom, struct trace *trace, uint32_t gil, uint64_t time)
{
	struct window ticks = zoom->window;
	struct tracker *tracker = tracker_create(
		zoom->catalog, &(struct tracker_options){
				       .window = ticks, .spans = zoom_add_spans, .context = zoom });
	const struct event *events;
	uint64_t tick = 0;
	size_t count;

	trace_seek(trace, time);
	while (tick <= ticks.to && (count = trace_read(trace, &events))) {
		for (size_t i = 0; i < count; i++) {
			struct event event = events[i];
			if (event.resource != gil && event.kind != EVENT_BREAK &&
			    event.kind != EVENT_RESUME)
				continue;
			if (event.kind == EVENT_TICKS)
				tick = MAX(tick, event.value);
			event.time = tick;
			if (event.kind == EVENT_HOLDING || event.kind == EVENT_WAITING)
				event.value = tick;
			tracker_feed(tracker, &event, 1);
			if (tick >= ticks.from && tick <= ticks.to)
				zoom_add_events(zoom, &event, 1);
		}
	}
	tracker_finish(tracker, tick);
	tracker_destroy(tracker);
}

struct feed {
	struct zoom *zoom;
	uint32_t gil;
};

static void feed_spans(void *context, const struct span *spans, size_t count)
{
	const struct feed *feed = context;
	size_t first = 0;

	for (size_t i = 0; feed->gil && i < count; i++) {
		if (spans[i].resource == feed->gil ||
		    !catalog_is_gil(feed->zoom->catalog, spans[i].resource))
			continue;
		zoom_add_spans(feed->zoom, spans + first, i - first);
		first = i + 1;
	}
	zoom_add_spans(feed->zoom, spans + first, count - first);
}

static void feed_events(void *context, const struct event *events, size_t count)
{
	zoom_add_events(((struct feed *)context)->zoom, events, count);
}

void zoom_replay(struct zoom *zoom, struct trace *trace, struct axis axis, uint64_t time,
                 void (*progress)(double fraction))
{
	if (axis_is_native(axis))
		replay_trace(trace, &(struct replay){ .window = zoom->window,
		                                      .spans = feed_spans,
		                                      .events = feed_events,
		                                      .context = &(struct feed){ zoom, axis.gil },
		                                      .progress = progress });
	else
		replay_ticks(zoom, trace, axis.gil, time);
	zoom_finish(zoom);
}
