#include "analysis/live/top_model.h"

#include <string.h>

#include "analysis/live/live_totals.h"

enum {
	/* One more than is shown, for the second that is still filling. */
	SECOND_SLOTS = TOP_LATELY_S + 1,
	STACKS_PER_SNAPSHOT = 200,
};

#define LONG_GIL_WAIT (20 * NS_PER_MS)

/* Outlasts its thread until the next snapshot, which shows it one last time. */
struct shown_thread {
	struct sum sum;
	struct top_row row;      /* without its strings */
	struct thread_time cell; /* the part of its time that the timeline does not have yet */
	uint64_t longest_wait_ns[SECOND_SLOTS], longest_turn_ns[SECOND_SLOTS];
	uint32_t loop;
	uint32_t sample; /* the stack that it was last seen to run in */
	uint64_t native_time;
};

struct top_model {
	const struct catalog *catalog;
	struct live_totals *totals;
	struct live_findings *findings;
	struct sums *threads;             /* of shown_thread */
	struct sums *blame[SECOND_SLOTS]; /* by site, a table a second */
	uint64_t kernel_period;
	uint64_t cell_start, previous, read_at, previous_read_at;
	size_t previous_gils;
	bool has_locks;
};

static struct shown_thread *shown(struct top_model *model, uint32_t thread)
{
	return sums_at(model->threads, SUM_KEY(thread));
}

static size_t slot_of(uint64_t time)
{
	return time / NS_PER_S % SECOND_SLOTS;
}

static void count_wait(void *context, struct live_thread *thread, const struct span *wait,
                       bool over)
{
	struct top_model *model = context;

	if (wait->state == STATE_RUNNABLE)
		return;

	uint64_t *longest = &shown(model, thread->id)->longest_wait_ns[slot_of(model->cell_start)];
	*longest = MAX(*longest, wait->end - wait->start);
	model->has_locks |= wait->state != STATE_GIL;
}

static void count_blame(void *context, enum thread_state state, uint32_t stack, uint64_t ns)
{
	struct top_model *model = context;

	sum_add(sums_at(model->blame[slot_of(model->cell_start)],
	                SUM_KEY(catalog_site(model->catalog, stack))),
	        ns);
}

/* Without a wait, only the kernel can tell what a thread does, and only for a stretch of time. */
static enum thread_state state_without_wait(const struct live_thread *thread)
{
	const uint64_t *ns = thread->time.ns;

	if (thread->hold.thread || ns[STATE_UNKNOWN] <= thread->life / 2)
		return ns[STATE_RUNNABLE] > thread->life / 4 * 3 ? STATE_RUNNABLE : STATE_RUNNING;
	return STATE_UNKNOWN;
}

static void count_step(void *context, struct live_thread *thread)
{
	struct top_model *model = context;
	struct top_row *row = &shown(model, thread->id)->row;
	const struct span *wait = thread->wait.thread ? &thread->wait : &(struct span){ 0 };

	thread_time_add(&shown(model, thread->id)->cell, &thread->time);
	thread_time_add(&row->time, &thread->time);
	uint64_t *longest_turn =
		&shown(model, thread->id)->longest_turn_ns[slot_of(model->cell_start)];
	*longest_turn = MAX(*longest_turn, thread->longest_turn_ns);
	shown(model, thread->id)->loop = thread->loop;
	row->in_turns_ns += thread->in_turns_ns;
	row->thread = thread->id;
	row->uses_gil |= thread->time.held_ns || thread->time.gil_wait_ns;
	row->ended = thread->ended;
	if (wait->thread || thread->life)
		row->state = wait->thread ? wait->state : state_without_wait(thread);
	row->idle = wait->flags & SPAN_IDLE;
	row->deadlocked = wait->flags & SPAN_DEADLOCKED;
	row->orphaned = wait->flags & SPAN_ORPHANED;
	row->waiting_ns = wait->end - wait->start;
	row->holding_ns = thread->hold.thread ? thread->hold.end - thread->hold.start : 0;
	row->resource = wait->resource;
	row->stack = wait->stack;
	row->owner = live_totals_owner(model->totals, wait->resource) ?: wait->responsible;
	if (row->owner == thread->id && !row->deadlocked)
		row->owner = 0;
}

struct top_model *top_model_create(const struct catalog *catalog, const struct flight *flight,
                                   const struct span_chooser *chooser, uint64_t kernel_period)
{
	struct top_model *model = g_new0(struct top_model, 1);
	struct live_reader reader = {
		sizeof(struct live_thread), count_wait, count_blame, count_step, model, NULL
	};

	model->catalog = catalog;
	model->kernel_period = kernel_period;
	model->totals = live_totals_create(catalog, kernel_period, chooser ? chooser->chosen : NULL,
	                                   &reader);
	model->findings = live_findings_create(catalog, flight, chooser);
	model->threads = sums_create(sizeof(struct shown_thread));
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		model->blame[i] = sums_create(sizeof(struct sum));
	return model;
}

void top_model_destroy(struct top_model *model)
{
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		sums_destroy(model->blame[i]);
	sums_destroy(model->threads);
	live_findings_destroy(model->findings);
	live_totals_destroy(model->totals);
	g_free(model);
}

void top_model_feed(void *context, const struct event *events, size_t count)
{
	struct top_model *model = context;

	live_totals_feed(model->totals, events, count);
	live_findings_feed(model->findings, events, count);
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_CPU_TIME) {
			model->read_at = event->time;
		} else if (event->kind == EVENT_SAMPLE) {
			shown(model, event->thread)->sample = event->value;
		} else if (event->kind == EVENT_NATIVE) {
			shown(model, event->thread)->row.native = event->value;
			shown(model, event->thread)->native_time = event->time;
		}
	}
}

static void push_level(uint8_t *levels, size_t cells, uint64_t ns, uint64_t whole)
{
	memmove(levels, levels + cells, TOP_CELLS - cells);
	memset(levels + TOP_CELLS - cells, MIN((ns * TOP_LEVELS + whole - 1) / whole, TOP_LEVELS),
	       cells);
}

static void push_cells(struct shown_thread *thread, size_t cells, uint64_t whole)
{
	const uint64_t *ns = thread->cell.ns;
	struct top_row *row = &thread->row;

	push_level(row->timeline.worked, cells,
	           row->uses_gil ? thread->cell.held_ns : ns[STATE_RUNNING], whole);
	push_level(row->timeline.waited, cells,
	           ns[STATE_GIL] + ns[STATE_WORLD] + (row->idle ? 0 : ns[STATE_LOCK]), whole);
	thread->cell = (struct thread_time){ 0 };
}

void top_model_advance(struct top_model *model, uint64_t now)
{
	uint64_t cells = now / TOP_CELL_NS - model->cell_start / TOP_CELL_NS;
	if (!cells)
		return;

	live_totals_advance(model->totals, now);
	g_autoptr(GPtrArray) threads = sums_ranked(model->threads);
	for (guint i = 0; i < threads->len; i++)
		push_cells(threads->pdata[i], MIN(cells, TOP_CELLS), now - model->cell_start);
	for (uint64_t second = model->cell_start / NS_PER_S + 1; second <= now / NS_PER_S;
	     second++) {
		sums_clear(model->blame[second % SECOND_SLOTS]);
		for (guint i = 0; i < threads->len; i++) {
			struct shown_thread *thread = threads->pdata[i];
			thread->longest_wait_ns[second % SECOND_SLOTS] = 0;
			thread->longest_turn_ns[second % SECOND_SLOTS] = 0;
		}
	}
	model->cell_start = now;
}

uint64_t top_model_horizon(const struct top_model *model)
{
	return live_findings_start(model->findings);
}

static struct top_row make_row(const struct catalog *catalog, const struct shown_thread *thread,
                               uint64_t now)
{
	struct top_row row = thread->row;
	const struct thread_entry *entry = catalog_thread(catalog, row.thread);
	const struct resource_entry *resource = catalog_resource(catalog, row.resource);

	row.pid = catalog_process(catalog, entry->process)->pid;
	row.tid = entry->tid;
	row.name = g_strdup(catalog_thread_name(catalog, row.thread));
	row.kind = resource->kind;
	row.object = g_strdup(*resource->name || row.kind == RESOURCE_GIL ? resource->name
	                                                                  : resource->type);
	row.owner_name = g_strdup(row.owner ? catalog_thread_name(catalog, row.owner) : "");
	row.native = thread->native_time + row.holding_ns > now ? row.native : 0;
	for (size_t i = 0; i < SECOND_SLOTS; i++) {
		row.longest_wait_ns = MAX(row.longest_wait_ns, thread->longest_wait_ns[i]);
		row.longest_turn_ns = MAX(row.longest_turn_ns, thread->longest_turn_ns[i]);
	}
	row.loop = row.longest_turn_ns ? g_strdup(catalog_resource(catalog, thread->loop)->type)
	                               : NULL;
	return row;
}

static void row_clear(void *data)
{
	struct top_row *row = data;

	g_free(row->name);
	g_free(row->object);
	g_free(row->loop);
	g_free(row->owner_name);
}

static int by_thread(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	return (a->thread > b->thread) - (a->thread < b->thread);
}

const struct top_row *top_snapshot_row(const struct top_snapshot *snapshot, uint32_t thread)
{
	return snapshot->rows->len
	               ? bsearch(&(struct top_row){ .thread = thread }, snapshot->rows->data,
	                         snapshot->rows->len, sizeof(struct top_row), by_thread)
	               : NULL;
}

/* A thread is not idle while others wait for something that it holds. */
static void count_waiters(const struct top_snapshot *snapshot)
{
	for (guint i = 0; i < snapshot->rows->len; i++) {
		const struct top_row *row = &g_array_index(snapshot->rows, struct top_row, i);
		struct top_row *owner = (struct top_row *)top_snapshot_row(snapshot, row->owner);
		if (owner && !row->idle && row->state != STATE_SIGNAL) {
			owner->waiters++;
			owner->idle = false;
		}
	}
}

/* Most waits come with their stack, so a large pool at rest costs nothing. Holders go first. */
static void read_stacks(struct top_model *model, GArray *rows, stack_source *read_stack,
                        void *context)
{
	int budget = STACKS_PER_SNAPSHOT;

	for (guint i = 0; i < rows->len; i++) {
		struct top_row *row = &g_array_index(rows, struct top_row, i);
		if (row->stack || row->ended)
			continue;
		if (read_stack && (budget > 0 || row->holding_ns))
			row->stack = read_stack(context, row->thread);
		budget -= row->stack || row->uses_gil;
		if (!row->stack && !row->resource && row->state != STATE_UNKNOWN)
			row->stack = shown(model, row->thread)->sample;
	}
}

struct top_snapshot *top_snapshot_create(struct top_model *model, uint64_t now,
                                         stack_source *read_stack, void *context)
{
	struct top_snapshot *snapshot = g_new0(struct top_snapshot, 1);
	struct live_counts counts = live_totals_counts(model->totals);
	bool midst = false;

	top_model_advance(model, now);
	if (model->cell_start < now)
		live_totals_advance(model->totals, now);
	snapshot->rows = g_array_new(FALSE, FALSE, sizeof(struct top_row));
	g_array_set_clear_func(snapshot->rows, row_clear);

	/* With no totals, they are ranked by id. */
	g_autoptr(GPtrArray) threads = sums_ranked(model->threads);
	for (guint i = 0; i < threads->len; i++) {
		struct shown_thread *thread = threads->pdata[i];
		if (thread->row.thread) {
			struct top_row row = make_row(model->catalog, thread, now);
			g_array_append_val(snapshot->rows, row);
			thread_time_add(&snapshot->total, &row.time);
			midst |= row.state == STATE_GIL && !row.deadlocked &&
			         row.waiting_ns > LONG_GIL_WAIT;
		}
		thread->row.time = (struct thread_time){ 0 };
		thread->row.in_turns_ns = 0;
		if (thread->row.ended || !thread->row.thread)
			sums_remove(model->threads, thread->sum.key);
	}
	count_waiters(snapshot);
	read_stacks(model, snapshot->rows, read_stack, context);
	live_findings_advance(model->findings, now, midst);

	snapshot->time = now;
	snapshot->period = now - model->previous;
	/* Threads at rest are not read, so a long time without a reading says nothing. */
	snapshot->counted_period =
		CLAMP(model->read_at - model->previous_read_at,
	              snapshot->period - MIN(snapshot->period, model->kernel_period),
	              snapshot->period + model->kernel_period);
	/* A GIL that has just ended was there for some of the period. */
	snapshot->gils = MAX(counts.gils_on, model->previous_gils);
	snapshot->has_locks = model->has_locks;
	snapshot->lost_events = counts.lost_events;
	snapshot->blame = sums_create(sizeof(struct sum));
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		sums_merge(snapshot->blame, model->blame[i]);
	snapshot->findings =
		live_findings_since(model->findings, now - MIN(now, TOP_LATELY_S * NS_PER_S));
	model->previous = now;
	model->previous_gils = counts.gils_on;
	model->previous_read_at = model->read_at;
	return snapshot;
}

void top_snapshot_destroy(struct top_snapshot *snapshot)
{
	if (!snapshot)
		return;
	g_array_unref(snapshot->rows);
	sums_destroy(snapshot->blame);
	g_array_unref(snapshot->findings);
	g_free(snapshot);
}
