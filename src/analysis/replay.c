/* Reading just enough of a trace for a window. */
#include "analysis/replay.h"

/* A wait that the window cuts gets its stacks only when it ends; read this far on for them. */
enum {
	READ_ON_MAX = 1 << 18
};

size_t window_slice(struct window window, const struct event **events, size_t count)
{
	for (; count && (*events)->time < window.from; count--)
		++*events;
	while (count && (*events)[count - 1].time > window.to)
		count--;
	return count;
}

void replay_events(struct trace *trace, struct window window, const struct tracker *tracker,
                   event_sink *sink, void *context, void (*progress)(double fraction))
{
	uint64_t from = MAX(window.from, trace_info(trace)->start);
	uint64_t to = MIN(window.to, trace_info(trace)->end);
	const struct event *events;
	size_t batches = 0, past = 0;

	trace_seek(trace, window.from);
	for (size_t count; (count = trace_read(trace, &events));) {
		uint64_t time = events[count - 1].time;

		sink(context, events, count);
		if (progress && ++batches % 256 == 0 && time > from && time < to)
			progress((double)(time - from) / (to - from));
		if (time > window.to &&
		    ((past += count) > READ_ON_MAX || !tracker_expects_more(tracker)))
			break;
	}
	if (progress)
		progress(1);
}

struct feed {
	const struct replay *replay;
	struct tracker *tracker;
};

static void feed_both(void *context, const struct event *events, size_t count)
{
	const struct feed *feed = context;

	if (feed->replay->spans)
		tracker_feed(feed->tracker, events, count);
	count = window_slice(feed->replay->window, &events, count);
	if (feed->replay->events && count)
		feed->replay->events(feed->replay->context, events, count);
}

void replay_trace(struct trace *trace, const struct replay *replay)
{
	struct feed feed = { replay, tracker_create(trace_catalog(trace),
		                                    &(struct tracker_options){
							    .window = replay->window,
							    .spans = replay->spans,
							    .context = replay->context }) };

	replay_events(trace, replay->window, feed.tracker, feed_both, &feed, replay->progress);
	tracker_finish(feed.tracker, trace_info(trace)->end);
	tracker_destroy(feed.tracker);
}
