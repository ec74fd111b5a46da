/* Filling a zoom from a trace, on either axis. */
#include "analysis/summary/zoom.h"

void zoom_replay(struct zoom *zoom, struct trace *trace, struct window window)
{
	replay_trace(trace, &(struct replay){ .window = window,
	                                      .spans = zoom_add_spans,
	                                      .events = zoom_add_events,
	                                      .context = zoom });
}

void zoom_replay_ticks(struct zoom *zoom, struct trace *trace, uint32_t gil, struct window ticks,
                       uint64_t time)
{
	struct tracker *tracker =
		tracker_create(trace_catalog(trace),
	                       &(struct tracker_options){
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
