#include "analysis/work_figures.h"

#include <string.h>

/* Turns that come together took at most this long, but for the last. */
#define SHARED_TURNS (600 * NS_PER_US)

void work_figures_init(struct work_figures *figures)
{
	*figures = (struct work_figures){ sums_create(sizeof(struct loop_figures)),
		                          sums_create(sizeof(struct mark_figures)) };
}

void work_figures_deinit(struct work_figures *figures)
{
	g_autoptr(GPtrArray) loops = sums_ranked(figures->loops),
			     marks = sums_ranked(figures->marks);

	for (guint i = 0; i < loops->len; i++) {
		struct loop_figures *loop = loops->pdata[i];
		histogram_deinit(&loop->turns);
		g_array_unref(loop->stalls);
	}
	for (guint i = 0; i < marks->len; i++) {
		struct mark_figures *mark = marks->pdata[i];
		histogram_deinit(&mark->lengths);
		g_array_unref(mark->slowest);
		g_hash_table_unref(mark->examples);
	}
	sums_destroy(figures->loops);
	sums_destroy(figures->marks);
}

static uint64_t length_of(const struct work *work)
{
	return work->end - work->start;
}

static void keep_longest(GArray *longest, guint most, const struct work *work)
{
	guint place = longest->len;

	while (place &&
	       length_of(&g_array_index(longest, struct work, place - 1)) < length_of(work))
		place--;
	if (place == most)
		return;
	g_array_set_size(longest, MIN(longest->len, most - 1));
	g_array_insert_vals(longest, place, work, 1);
}

uint64_t turn_earlier_length(const struct work *turn)
{
	return MIN(length_of(turn), SHARED_TURNS) / turn->turns;
}

static void add_turn(struct work_figures *figures, const struct work *turn)
{
	struct loop_figures *loop = sums_at(figures->loops, SUM_KEY(turn->thread));

	if (!loop->stalls) {
		loop->stalls = g_array_new(FALSE, FALSE, sizeof(struct work));
		loop->start = turn->start;
	}
	loop->resource = turn->resource;
	loop->start = MIN(loop->start, turn->start);
	loop->end = MAX(loop->end, turn->end);
	sum_add(&loop->busy, length_of(turn));
	uint64_t each = turn_earlier_length(turn);
	histogram_add_many(&loop->turns, each, turn->turns - 1);
	histogram_add(&loop->turns, length_of(turn) - each * (turn->turns - 1));
	if (length_of(turn) >= LONG_TURN)
		keep_longest(loop->stalls, LOOP_STALLS_KEPT, turn);
}

static void add_mark(struct work_figures *figures, const struct work *span)
{
	struct mark_figures *mark = sums_at(figures->marks, SUM_KEY(span->resource));

	if (!mark->slowest) {
		mark->slowest = g_array_new(FALSE, FALSE, sizeof(struct work));
		mark->examples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	}
	sum_add(&mark->sum, length_of(span));
	thread_time_add(&mark->time, &span->time);
	keep_longest(mark->slowest, SLOWEST_KEPT, span);
	mark->cut += span->cut;
	if (span->cut)
		return;

	int bucket = histogram_bucket(length_of(span));
	histogram_add(&mark->lengths, length_of(span));
	if (mark->lengths.buckets[bucket] == 1)
		g_hash_table_insert(mark->examples, GINT_TO_POINTER(bucket),
		                    g_memdup2(span, sizeof(*span)));
}

void work_figures_add(struct work_figures *figures, const struct work *work)
{
	(work->is_turn ? add_turn : add_mark)(figures, work);
}

const struct work *mark_median(const struct mark_figures *mark)
{
	int bucket = histogram_bucket(histogram_percentile(&mark->lengths, 0.5));

	return g_hash_table_lookup(mark->examples, GINT_TO_POINTER(bucket));
}

static uint64_t time_on(const struct work *work, const struct cause *cause)
{
	uint64_t ns = 0;

	for (int i = 0; work && i < work->causes.count; i++) {
		const struct cause *other = &work->causes.largest[i];
		/* Brief running has no line. */
		if (other->state == cause->state && (other->site == cause->site || !other->site) &&
		    !other->resource == !cause->resource)
			ns += other->ns;
	}
	return ns;
}

const struct cause *work_difference(const struct work *slow, const struct work *usual,
                                    uint64_t *usual_ns)
{
	const struct cause *most = NULL;

	*usual_ns = 0;
	for (const struct cause *cause = slow->causes.largest;
	     cause < slow->causes.largest + slow->causes.count; cause++) {
		uint64_t ns = time_on(usual, cause);
		if (!most || cause->ns + *usual_ns > most->ns + ns) {
			most = cause;
			*usual_ns = ns;
		}
	}
	return most;
}

bool work_is_collecting(const struct work *work)
{
	return work->collecting_ns > length_of(work) / 3;
}

/* The frames outside these are the loop's own, and the program's that started it. */
static bool runs_tasks(const struct frame_entry *frame)
{
	static const char *const files[] = { "asyncio/events.py", "asyncio/runners.py", "/uvloop/",
		                             "trio/_core/_run.py" };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (strstr(frame->file, files[i]) && strstr(frame->function, "run"))
			return true;
	return false;
}

uint32_t task_of_stack(const struct catalog *catalog, uint32_t stack)
{
	uint32_t task = 0;

	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		const struct frame_entry *frame =
			catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
		if (runs_tasks(frame))
			break;
		task = frame->flags & FRAME_USER ? stack : task;
	}
	return task;
}
