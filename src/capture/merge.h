/* Several ordered streams of events as one. */
#pragma once

#include "trace/event.h"

enum {
	STREAM_BATCH = 256
};

struct stream {
	/* Returns 0 when it has no more for now. */
	size_t (*read)(void *context, struct event *events, size_t max);
	void *context;
	size_t at, count;
	struct event events[STREAM_BATCH];
};

/*
 * Drains the streams into the sink, and reorders the array. An event that comes late is moved up
 * to the one before it, and none is earlier than `from`.
 */
void merge_streams(struct stream **streams, size_t count, uint64_t from, event_sink *sink,
                   void *context);
