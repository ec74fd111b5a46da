#include "analysis/live/top_model.h"

#include "analysis/live/live_spans.h"
#include "analysis/sums.h"
#include "base/array.h"

enum {
	/* One more than is shown, for the part that is still filling. */
	CELL_SLOTS = TOP_MODEL_CELLS + 1,
	SECOND_SLOTS = TOP_MODEL_LATELY_S + 1,
	STACKS_PER_SNAPSHOT = 200,
};

#define LONG_SPAN (20 * NS_PER_MS)

struct cell {
	uint32_t held_ns, wait_ns;
};

/* Two rings, each cleared just ahead of where it is written. */
struct recent_cells {
	uint64_t cell, second; /* the latest of each that is in use */
	struct cell cells[CELL_SLOTS];
	uint64_t longest_wait_ns[SECOND_SLOTS];
};

struct thread_now {
	bool live;   /* as the kernel tells it */
	bool active; /* since the previous snapshot */
	bool moved;  /* has taken the GIL since its stack was read */
	bool has_cpu, has_runqueue;
	bool resting; /* its last reading was zero, and there is no other until it runs */
	uint32_t gil, stack, native;
	uint64_t native_time;
	uint64_t held_ns, wait_ns, holding_ns, waiting_ns;
	uint64_t cpu_ns, runqueue_ns, read_at;
	double recent; /* the part of the latest reading that lies after the previous snapshot */
	double cpu, runqueue;
	struct recent_cells *history; /* NULL until it uses a GIL */
};

struct top_model {
	const struct catalog *catalog;
	struct live_spans *live_spans;
	struct live_findings *live_findings;
	GArray *threads;                  /* of thread_state, by id */
	struct sums *blame[SECOND_SLOTS]; /* by site, a table a second */
	uint64_t blame_second;
	uint64_t kernel_period, previous, lost_events;
};

static void cells_reach(struct recent_cells *history, uint64_t time)
{
	uint64_t cell = time / TOP_MODEL_CELL_NS, second = time / NS_PER_S;

	if (cell <= history->cell)
		return;
	for (uint64_t i = history->cell; i < MIN(cell, history->cell + CELL_SLOTS); i++)
		history->cells[(i + 1) % CELL_SLOTS] = (struct cell){ 0 };
	for (uint64_t i = history->second; i < MIN(second, history->second + SECOND_SLOTS); i++)
		history->longest_wait_ns[(i + 1) % SECOND_SLOTS] = 0;
	history->cell = cell;
	history->second = second;
}

static void cells_add(struct recent_cells *history, const struct span *span, uint64_t from)
{
	cells_reach(history, span->end);
	for (uint64_t to; from < span->end; from = to) {
		uint64_t index = from / TOP_MODEL_CELL_NS;
		struct cell *cell = &history->cells[index % CELL_SLOTS];
		to = MIN(span->end, (index + 1) * TOP_MODEL_CELL_NS);
		if (index + CELL_SLOTS > history->cell)
			*(span->kind == SPAN_HOLD ? &cell->held_ns : &cell->wait_ns) += to - from;
	}
	if (span->kind == SPAN_WAIT) {
		uint64_t *longest = &history->longest_wait_ns[history->second % SECOND_SLOTS];
		*longest = MAX(*longest, span->end - span->start);
	}
}

static void blame_reach(struct top_model *top_model, uint64_t time)
{
	while (top_model->blame_second < time / NS_PER_S)
		sums_clear(top_model->blame[++top_model->blame_second % SECOND_SLOTS]);
}

static void count_portion(void *context, const struct span *span, uint64_t from, bool over)
{
	struct top_model *top_model = context;

	if (span->kind == SPAN_BLAME) {
		blame_reach(top_model, span->end);
		sum_add(sums_at(top_model->blame[top_model->blame_second % SECOND_SLOTS],
		                SUM_KEY(catalog_site(top_model->catalog, span->stack))),
		        span->weight);
	}
	if (span->kind != SPAN_HOLD && span->kind != SPAN_WAIT)
		return;

	struct thread_now *thread =
		id_array_at(top_model->threads, struct thread_now, span->thread);
	bool hold = span->kind == SPAN_HOLD;
	if (!thread->history)
		thread->history = g_new0(struct recent_cells, 1);
	thread->active = true;
	thread->moved |= hold;
	thread->gil = span->resource;
	*(hold ? &thread->held_ns : &thread->wait_ns) += span->end - from;
	if (!over)
		*(hold ? &thread->holding_ns : &thread->waiting_ns) = span->end - span->start;
	cells_add(thread->history, span, from);
}

static void thread_clear(void *data)
{
	struct thread_now *thread = data;
	g_free(thread->history);
	*thread = (struct thread_now){ 0 };
}

struct top_model *top_model_create(const struct catalog *catalog, const struct flight *flight,
                                   uint64_t kernel_period)
{
	struct top_model *top_model = g_new0(struct top_model, 1);

	top_model->catalog = catalog;
	top_model->kernel_period = kernel_period;
	top_model->live_spans = live_spans_create(catalog, count_portion, top_model);
	top_model->live_findings = live_findings_create(catalog, flight);
	top_model->threads = id_array_new(struct thread_now);
	g_array_set_clear_func(top_model->threads, thread_clear);
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		top_model->blame[i] = sums_create(sizeof(struct sum));
	return top_model;
}

void top_model_destroy(struct top_model *top_model)
{
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		sums_destroy(top_model->blame[i]);
	g_array_unref(top_model->threads);
	live_findings_destroy(top_model->live_findings);
	live_spans_destroy(top_model->live_spans);
	g_free(top_model);
}

static double recent_part(const struct top_model *top_model, const struct thread_now *thread,
                          uint64_t time)
{
	uint64_t from = thread->read_at;

	if (thread->resting)
		from = MAX(from, time - MIN(time, top_model->kernel_period));
	if (from >= top_model->previous)
		return 1;
	return time > top_model->previous ? (double)(time - top_model->previous) / (time - from)
	                                  : 0;
}

static void follow_thread(struct top_model *top_model, const struct event *event)
{
	struct thread_now *thread =
		id_array_at(top_model->threads, struct thread_now, event->thread);

	switch (event->kind) {
	case EVENT_THREAD_START:
		thread->live = true;
		thread->read_at = event->time;
		break;
	case EVENT_THREAD_END:
		thread->live = false;
		break;
	case EVENT_CPU_TIME:
		thread->has_cpu = true;
		thread->recent = recent_part(top_model, thread, event->time);
		thread->resting = !event->value;
		thread->cpu_ns += event->value * thread->recent;
		thread->read_at = event->time;
		break;
	case EVENT_RUNQUEUE_TIME:
		thread->has_runqueue = true;
		thread->runqueue_ns += event->value * thread->recent;
		break;
	case EVENT_NATIVE:
		thread->native = event->value;
		thread->native_time = event->time;
		break;
	default:
		break;
	}
}

void top_model_feed(void *context, const struct event *events, size_t count)
{
	struct top_model *top_model = context;

	live_spans_feed(top_model->live_spans, events, count);
	live_findings_feed(top_model->live_findings, events, count);
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_FOUND)
			top_model->lost_events += event->value;
		else if (!event->resource && event->thread && !event_traits[event->kind].is_switch)
			follow_thread(top_model, event);
	}
}

uint64_t top_model_horizon(const struct top_model *top_model)
{
	return live_findings_start(top_model->live_findings);
}

static uint8_t level(uint64_t ns)
{
	return MIN((ns * TOP_MODEL_LEVELS + TOP_MODEL_CELL_NS - 1) / TOP_MODEL_CELL_NS,
	           TOP_MODEL_LEVELS);
}

static void copy_history(struct recent_cells *history, uint64_t now, struct top_row *row)
{
	cells_reach(history, now);
	for (size_t back = 1; back <= MIN(TOP_MODEL_CELLS, history->cell); back++) {
		const struct cell *cell = &history->cells[(history->cell - back) % CELL_SLOTS];
		row->held[TOP_MODEL_CELLS - back] = level(cell->held_ns);
		row->waited[TOP_MODEL_CELLS - back] = level(cell->wait_ns);
	}
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		row->longest_wait_ns = MAX(row->longest_wait_ns, history->longest_wait_ns[i]);
}

/*
 * Shares of the period, as for holds and waits, even if the thread lived for only part of it. The
 * kernel is read on a rhythm of its own, so a period without a reading repeats the last.
 */
static void update_kernel_shares(struct thread_now *thread, uint64_t from, uint64_t now)
{
	uint64_t to = thread->live && !thread->resting ? thread->read_at : now;

	if (to > from) {
		thread->cpu = MIN((double)thread->cpu_ns / (to - from), 1);
		thread->runqueue = MIN((double)thread->runqueue_ns / (to - from), 1);
		thread->cpu_ns = thread->runqueue_ns = 0;
	}
}

static struct top_row make_row(struct top_model *top_model, uint32_t id, uint64_t now)
{
	struct thread_now *thread = id_array_at(top_model->threads, struct thread_now, id);
	const struct thread_entry *entry = catalog_thread(top_model->catalog, id);

	update_kernel_shares(thread, top_model->previous, now);
	struct top_row row = {
		.thread = id,
		.pid = catalog_process(top_model->catalog, entry->process)->pid,
		.tid = entry->tid,
		.name = g_strdup(catalog_thread_name(top_model->catalog, id)),
		.python = thread->history,
		.held_ns = thread->held_ns,
		.wait_ns = thread->wait_ns,
		.cpu = thread->has_cpu ? thread->cpu : -1,
		.runqueue = thread->has_runqueue ? thread->runqueue : -1,
		.holding_ns = thread->holding_ns,
		.waiting_ns = thread->waiting_ns,
		.gil = thread->gil,
		.native = thread->native_time + thread->holding_ns > now ? thread->native : 0,
	};
	if (thread->history)
		copy_history(thread->history, now, &row);
	thread->held_ns = thread->wait_ns = thread->holding_ns = thread->waiting_ns = 0;
	return row;
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int busiest_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	return compare(b->holding_ns, a->holding_ns)
	               ?: compare(b->held_ns + b->wait_ns, a->held_ns + a->wait_ns);
}

/* A thread that has not had the GIL is where it was, so most of a large pool costs nothing. */
static void read_stacks(struct top_model *top_model, struct session *session, GArray *rows)
{
	int budget = STACKS_PER_SNAPSHOT;

	g_array_sort(rows, busiest_first);
	for (size_t i = 0; i < rows->len; i++) {
		struct top_row *row = &g_array_index(rows, struct top_row, i);
		struct thread_now *thread =
			id_array_at(top_model->threads, struct thread_now, row->thread);
		if (thread->live && (thread->moved || !thread->stack)) {
			thread->stack = budget > 0 ? session_stack(session, row->thread) : 0;
			budget -= thread->stack || row->python;
			/* A holder runs on, whether or not the next period sees it take the GIL. */
			thread->moved = row->holding_ns;
		}
		row->stack = thread->stack;
		row->python |= row->stack != 0;
	}
}

static GArray *recent_blame(struct top_model *top_model, uint64_t now)
{
	g_autoptr(sums_t) sites = sums_create(sizeof(struct sum));
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct top_blame));

	blame_reach(top_model, now);
	for (size_t i = 0; i < SECOND_SLOTS; i++)
		sums_merge(sites, top_model->blame[i]);

	g_autoptr(GPtrArray) ranked = sums_ranked(sites);
	for (guint i = 0; i < ranked->len; i++) {
		const struct sum *site = ranked->pdata[i];
		g_array_append_vals(list, &(struct top_blame){ site->key.ids[0], site->total }, 1);
	}
	return list;
}

static void row_clear(void *row)
{
	g_free(((struct top_row *)row)->name);
}

struct top_snapshot *top_snapshot_create(struct top_model *top_model, struct session *session,
                                         uint64_t now)
{
	struct top_snapshot *snapshot = g_new0(struct top_snapshot, 1);
	g_autoptr(GHashTable) gils = g_hash_table_new(NULL, NULL);
	bool midst = false;

	live_spans_advance(top_model->live_spans, now);
	snapshot->rows = g_array_new(FALSE, FALSE, sizeof(struct top_row));
	g_array_set_clear_func(snapshot->rows, row_clear);
	for (uint32_t id = 1; id < top_model->threads->len; id++) {
		struct thread_now *thread = id_array_at(top_model->threads, struct thread_now, id);
		if (thread->live || thread->active) {
			struct top_row row = make_row(top_model, id, now);
			g_array_append_val(snapshot->rows, row);
			snapshot->held_ns += row.held_ns;
			snapshot->wait_ns += row.wait_ns;
			midst |= row.waiting_ns > LONG_SPAN;
			if (row.gil)
				g_hash_table_add(gils, GUINT_TO_POINTER(row.gil));
		}
		/* A thread that has ended is shown one last time. */
		thread->active = false;
		if (!thread->live)
			thread_clear(thread);
	}
	if (session)
		read_stacks(top_model, session, snapshot->rows);
	live_findings_advance(top_model->live_findings, now, midst);

	snapshot->time = now;
	snapshot->period = now - top_model->previous;
	snapshot->gils = g_hash_table_size(gils);
	snapshot->lost_events = top_model->lost_events;
	snapshot->blame = recent_blame(top_model, now);
	snapshot->findings = live_findings_findings(top_model->live_findings,
	                                            now - MIN(now, TOP_MODEL_LATELY_S * NS_PER_S));
	top_model->previous = now;
	return snapshot;
}

void top_snapshot_destroy(struct top_snapshot *snapshot)
{
	if (!snapshot)
		return;
	g_array_unref(snapshot->rows);
	g_array_unref(snapshot->blame);
	g_array_unref(snapshot->findings);
	g_free(snapshot);
}
