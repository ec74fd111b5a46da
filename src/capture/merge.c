#include "capture/merge.h"

#include <glib.h>

static uint64_t next_time(const struct stream *stream)
{
	return stream->events[stream->at].time;
}

static bool refill(struct stream *stream)
{
	stream->at = 0;
	stream->count = stream->read(stream->context, stream->events, STREAM_BATCH);
	return stream->count;
}

static void sift_down(struct stream **heap, size_t size, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < size; at = child) {
		child += child + 1 < size && next_time(heap[child + 1]) < next_time(heap[child]);
		if (next_time(heap[at]) <= next_time(heap[child]))
			break;
		struct stream *parent = heap[at];
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

void merge_streams(struct stream **streams, size_t count, uint64_t from, event_sink *sink,
                   void *context)
{
	struct event batch[2 * STREAM_BATCH];
	size_t size = 0, filled = 0;

	for (size_t i = 0; i < count; i++)
		if (refill(streams[i]))
			streams[size++] = streams[i];
	for (size_t i = size / 2; i--;)
		sift_down(streams, size, i);

	while (size) {
		struct stream *first = streams[0];
		uint64_t until = UINT64_MAX;
		size_t at = first->at;

		for (size_t cpu_conflict = 1; cpu_conflict <= 2 && cpu_conflict < size;
		     cpu_conflict++)
			until = MIN(until, next_time(streams[cpu_conflict]));
		for (; at < first->count && first->events[at].time <= until; at++) {
			batch[filled] = first->events[at];
			from = MAX(from, first->events[at].time);
			batch[filled++].time = from;
		}
		first->at = at;
		if (at == first->count && !refill(first))
			streams[0] = streams[--size];
		sift_down(streams, size, 0);
		if (filled >= STREAM_BATCH || !size) {
			sink(context, batch, filled);
			filled = 0;
		}
	}
}
