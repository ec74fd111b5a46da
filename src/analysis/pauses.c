#include "analysis/pauses.h"

#include <string.h>

#include "base/units.h"

/* The parts of one pause follow each other at once, unless a thread loses its CPU in between. */
#define SAME_PAUSE (20 * NS_PER_MS)

/* A stopped thread's wait ends when it runs again, which may be after the next pause has begun. */
struct world {
	struct sum sum; /* by process */
	struct pause latest, before;
	bool all_stopped, ended; /* of the latest */
	bool collecting;
};

struct pauses {
	struct sums *worlds, *rows;
	GArray *longest;
};

void pauses_create(struct analysis *analysis)
{
	analysis->pauses = g_new(struct pauses, 1);
	*analysis->pauses = (struct pauses){ sums_create(sizeof(struct world)),
		                             sums_create(sizeof(struct pause_row)),
		                             g_array_new(FALSE, FALSE, sizeof(struct pause)) };
}

void pauses_destroy(struct analysis *analysis)
{
	sums_destroy(analysis->pauses->worlds);
	sums_destroy(analysis->pauses->rows);
	g_array_unref(analysis->pauses->longest);
	g_free(analysis->pauses);
}

const char *pause_reason_name(enum pause_reason reason)
{
	static const char *const names[] = { "other", "collector", "fork", "type-change",
		                             "import" };
	return names[reason];
}

static const struct frame_entry *innermost(const struct catalog *catalog, uint32_t stack)
{
	return catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
}

bool pause_was_called(const struct catalog *catalog, const struct pause *pause)
{
	return strstr(innermost(catalog, pause->stack)->source, "collect(");
}

/* The collector sets a flag. The other reasons show only in the line. */
static enum pause_reason reason_in_line(const struct catalog *catalog, const struct pause *pause)
{
	const struct frame_entry *frame = innermost(catalog, pause->stack);

	if (pause_was_called(catalog, pause))
		return PAUSE_COLLECTOR;
	if (strstr(frame->source, "fork(") || strstr(frame->source, "forkpty("))
		return PAUSE_FORK;
	bool of_function = strstr(frame->source, "__code__") || strstr(frame->source, "defaults__");
	if (!of_function && (strstr(frame->source, "__ = ") || strstr(frame->source, "setattr(")))
		return PAUSE_TYPE_CHANGE;
	return g_str_equal(frame->function, "_call_with_frames_removed") ? PAUSE_IMPORT
	                                                                 : PAUSE_OTHER;
}

static int by_length(gconstpointer left, gconstpointer right)
{
	const struct pause *a = left, *b = right;
	return (a->end - a->start < b->end - b->start) - (a->end - a->start > b->end - b->start);
}

static void keep_longest(GArray *longest)
{
	g_array_sort(longest, by_length);
	g_array_set_size(longest, MIN(longest->len, PAUSES_KEPT));
}

static void count(struct analysis *analysis, const struct world *world, struct pause pause)
{
	const struct catalog *catalog = analysis->catalog;
	uint64_t length = pause.end - pause.start;

	if (!pause.thread)
		return;
	pause.reason = pause.reason ?: reason_in_line(catalog, &pause);
	bool anywhere = pause.reason == PAUSE_COLLECTOR && !pause_was_called(catalog, &pause);
	struct pause_row *row = sums_at(analysis->pauses->rows,
	                                SUM_KEY(world->sum.key.ids[0], pause.reason,
	                                        anywhere ? 0 : catalog_site(catalog, pause.stack)));
	if (sum_add(&row->sum, length) || row->sum.count == 1)
		row->longest = pause;
	row->wait_ns += pause.wait_ns;
	row->stopping_ns += pause.stopping_ns;
	row->longest_with_cpu = MAX(row->longest_with_cpu, pause.lacked_cpu ? 0 : length);
	g_array_append_val(analysis->pauses->longest, pause);
	if (analysis->pauses->longest->len == 8 * PAUSES_KEPT)
		keep_longest(analysis->pauses->longest);
}

static struct world *world_of(struct analysis *analysis, uint32_t resource)
{
	return sums_at(analysis->pauses->worlds,
	               SUM_KEY(catalog_resource(analysis->catalog, resource)->process));
}

/* The pause that a span of the requester's belongs to. */
static struct pause *pause_of(struct analysis *analysis, struct world *world,
                              const struct span *span)
{
	struct pause *pause = &world->latest;

	if (world->ended || pause->thread != span->thread ||
	    span->start > pause->end + SAME_PAUSE ||
	    (world->all_stopped && span->kind == SPAN_BLOCKED)) {
		count(analysis, world, world->before);
		world->before = *pause;
		*pause = (struct pause){ .start = span->start, .thread = span->thread };
		world->all_stopped = world->ended = false;
	}
	pause->start = MIN(pause->start, span->start);
	pause->end = span->end;
	pause->stack = span->stack ?: pause->stack;
	return pause;
}

/* The requester waits a millisecond at a time, and the last thread to stop wakes it. */
static void add_stopping(struct analysis *analysis, const struct span *span)
{
	struct world *world = world_of(analysis, span->resource);
	struct pause *pause = pause_of(analysis, world, span);

	pause->stopping_ns = span->end - pause->start;
	pause->last_thread = span->responsible;
	pause->last_stack = span->responsible_stack;
	pause->lacked_cpu = span->responsible_state == STATE_RUNNABLE;
	world->all_stopped = !(span->flags & SPAN_ABANDONED);
}

static void add_hold(struct analysis *analysis, const struct span *span)
{
	struct world *world = world_of(analysis, span->resource);
	struct pause *pause = pause_of(analysis, world, span);

	if (pause->stopping_ns < (pause->end - pause->start) / 2)
		pause->lacked_cpu = span->responsible_state == STATE_RUNNABLE;
	pause->reason = world->collecting ? PAUSE_COLLECTOR : PAUSE_OTHER;
	world->collecting = false;
	world->ended = true;
}

static void add_wait(struct analysis *analysis, const struct span *span)
{
	struct world *world = world_of(analysis, span->resource);
	struct pause *pause =
		world->ended && span->end >= world->latest.end ? &world->latest : &world->before;

	if (span->start > pause->end)
		return;
	if (span->thread == pause->last_thread && !pause->last_stack)
		pause->last_stack = span->stack;
	pause->stopped++;
	pause->victim = span->thread;
	pause->wait_ns += span->end - span->start;
}

void pauses_span(struct analysis *analysis, const struct span *span)
{
	const struct resource_entry *resource = catalog_resource(analysis->catalog, span->resource);

	if (resource->kind == RESOURCE_WORLD)
		(span->kind == SPAN_TURN ? add_hold : add_wait)(analysis, span);
	else if (resource->kind == RESOURCE_BARRIER &&
	         g_str_equal(resource->type, RESOURCE_TYPE_STOPPING))
		add_stopping(analysis, span);
}

void pauses_collecting(struct analysis *analysis, const struct event *event)
{
	world_of(analysis, event->resource)->collecting = event->value;
}

void pauses_finish(struct analysis *analysis)
{
	g_autoptr(GPtrArray) worlds = sums_ranked(analysis->pauses->worlds);

	for (guint i = 0; i < worlds->len; i++) {
		const struct world *world = worlds->pdata[i];
		count(analysis, world, world->before);
		count(analysis, world, world->latest);
	}
	keep_longest(analysis->pauses->longest);
}

const GArray *pauses_longest(const struct analysis *analysis)
{
	return analysis->pauses->longest;
}

GPtrArray *pauses_rows(const struct analysis *analysis)
{
	return sums_ranked(analysis->pauses->rows);
}
