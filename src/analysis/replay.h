/* Reading just enough of a trace for a window. */
#pragma once

#include "analysis/tracker.h"
#include "trace/reader.h"

/* Feeds `sink` the events that the window needs: some from before it, and some from after. */
void replay_events(struct trace *trace, struct window window, const struct tracker *tracker,
                   event_sink *sink, void *context, void (*progress)(double fraction));
/* Narrows a batch to the events inside the window, and returns their number. */
size_t window_slice(struct window window, const struct event **events, size_t count);

/* Any of the callbacks may be NULL. */
struct replay {
	struct window window;
	span_sink *spans;
	event_sink *events; /* those inside the window */
	void *context;
	void (*progress)(double fraction);
};

/* Reads only the chunks that the window needs. */
void replay_trace(struct trace *trace, const struct replay *replay);
