#include "analysis/live/span_chooser.h"

#include <string.h>

/* How the middleware's names end until the route is known. */
#define UNFINISHED "(unfinished)"

enum {
	HELD_EVENTS_MAX = 2000000
};

struct batch {
	size_t count;
	struct event events[];
};

struct span_chooser *span_chooser_create(const struct catalog *catalog, const char *pattern,
                                         uint64_t lag)
{
	struct span_chooser *chooser = g_new(struct span_chooser, 1);

	*chooser = (struct span_chooser){ .chosen = g_hash_table_new(hash_mark_value, NULL),
		                          .catalog = catalog,
		                          .pattern = g_pattern_spec_new(pattern),
		                          .lag = lag };
	state_init(&chooser->state, 0, 0, chooser);
	return chooser;
}

void span_chooser_destroy(struct span_chooser *chooser)
{
	state_deinit(&chooser->state);
	g_queue_clear_full(&chooser->held, g_free);
	g_pattern_spec_free(chooser->pattern);
	g_hash_table_unref(chooser->chosen);
	g_free(chooser);
}

/* A request that outlasts the lag counts, since leaving out the slowest would hide the worst. */
static void choose(struct span_chooser *chooser, const struct event *event)
{
	const char *name = catalog_resource(chooser->catalog, event->resource)->name;
	bool undecided = g_str_has_suffix(name, UNFINISHED);
	bool matches = g_pattern_spec_match_string(chooser->pattern, name);

	chooser->lags |= undecided;
	chooser->matched |= matches;
	if (undecided || matches)
		g_hash_table_add(chooser->chosen, GSIZE_TO_POINTER(event->value));
	else
		g_hash_table_remove(chooser->chosen, GSIZE_TO_POINTER(event->value));
}

void span_chooser_add(struct span_chooser *chooser, const struct event *events, size_t count)
{
	if (!count)
		return;

	struct batch *batch = g_malloc(sizeof(*batch) + count * sizeof(*events));
	batch->count = count;
	memcpy(batch->events, events, count * sizeof(*events));
	g_queue_push_tail(&chooser->held, batch);
	chooser->held_events += count;
	for (const struct event *event = events; event < events + count; event++)
		if (event->resource &&
		    (event->kind == EVENT_MARK_BEGIN || event->kind == EVENT_MARK_OPEN ||
		     event->kind == EVENT_MARK_END))
			choose(chooser, event);
}

static void forget_with_thread(void *context, struct mark_now *mark, const struct event *cause)
{
	if (cause->kind == EVENT_THREAD_END)
		g_hash_table_remove(((struct span_chooser *)context)->chosen,
		                    GSIZE_TO_POINTER(mark->value));
}

void span_chooser_release(struct span_chooser *chooser, uint64_t now, bool last, event_sink *sink,
                          void *context)
{
	static const struct state_observer observer = { .mark_ends = forget_with_thread };
	uint64_t due = chooser->lags && !last ? now - MIN(now, chooser->lag) : now;

	for (struct batch *batch; (batch = g_queue_peek_head(&chooser->held));) {
		uint64_t end = batch->events[batch->count - 1].time;

		if (chooser->lags && !last && end > due &&
		    chooser->held_events <= HELD_EVENTS_MAX) {
			due = MIN(due, batch->events[0].time);
			break;
		}
		sink(context, batch->events, batch->count);
		for (size_t i = 0; i < batch->count; i++) {
			state_apply(&chooser->state, &batch->events[i], &observer);
			if (batch->events[i].kind == EVENT_MARK_END)
				g_hash_table_remove(chooser->chosen,
				                    GSIZE_TO_POINTER(batch->events[i].value));
		}
		chooser->now = MAX(chooser->now, end);
		chooser->held_events -= batch->count;
		g_free(g_queue_pop_head(&chooser->held));
	}
	chooser->now = MAX(chooser->now, due);
}
