#include "analysis/live/metrics.h"

#include <string.h>

#include "analysis/work_figures.h"
#include "base/text.h"
#include "base/units.h"

/* Labels are few, so a line earns one only by making others wait this long in one go. */
#define LINE_WORTH_A_LABEL (2 * NS_PER_MS)

/* A wait of one switch interval takes a little over 5 ms, so a bound lies just below that. */
const uint64_t wait_bounds[WAIT_BOUNDS] = {
	10 * NS_PER_US, 100 * NS_PER_US, NS_PER_MS,      2500 * NS_PER_US, 5 * NS_PER_MS,
	10 * NS_PER_MS, 25 * NS_PER_MS,  50 * NS_PER_MS, 100 * NS_PER_MS,  250 * NS_PER_MS,
	NS_PER_S,       5 * NS_PER_S,    30 * NS_PER_S,
};

/* A thread's figures join a group only at the end of a step, since its name comes late. */
struct counted_thread {
	struct live_thread live;
	struct wait_buckets gil_waits, turns;
	uint64_t loop_stalled_until;
	struct thread_group *group;
	guint name_hash;                     /* that `group` was chosen by */
	uint64_t stalled_until[STATE_COUNT]; /* the end of the last stall that was counted */
};

static void add_to_buckets(struct wait_buckets *buckets, uint64_t length, uint64_t count)
{
	size_t bucket = 0;

	while (bucket < WAIT_BOUNDS && length > wait_bounds[bucket])
		bucket++;
	buckets->counts[bucket] += count;
	buckets->total_ns += length * count;
}

static void move_buckets(struct wait_buckets *to, struct wait_buckets *from)
{
	to->total_ns += from->total_ns;
	for (size_t i = 0; i <= WAIT_BOUNDS; i++)
		to->counts[i] += from->counts[i];
	*from = (struct wait_buckets){ 0 };
}

static void count_turn(void *context, struct live_thread *live, const struct work *turn, bool over)
{
	struct metrics *metrics = context;
	struct counted_thread *thread = (struct counted_thread *)live;
	uint64_t length = turn->end - turn->start, each = turn_earlier_length(turn);

	if (over) {
		add_to_buckets(&thread->turns, each, turn->turns - 1);
		add_to_buckets(&thread->turns, length - each * (turn->turns - 1), 1);
	}
	if (length < metrics->options.stall_ns || !turn_is_stall(turn) || turn->unchosen)
		return;

	bool is_new = turn->start >= thread->loop_stalled_until;
	metrics->loop_stalls += is_new;
	metrics->all_stalls += is_new;
	thread->loop_stalled_until = turn->end;
	metrics->options.stall(metrics->options.context,
	                       &(struct span){ .start = turn->start,
	                                       .end = turn->end,
	                                       .thread = turn->thread,
	                                       .resource = turn->resource,
	                                       .kind = SPAN_TURN },
	                       over);
}

static void count_wait(void *context, struct live_thread *live, const struct span *wait, bool over)
{
	struct metrics *metrics = context;
	struct counted_thread *thread = (struct counted_thread *)live;
	uint64_t length = wait->end - wait->start;

	if (!over) {
		metrics->longest_open_ns[wait->state] =
			MAX(metrics->longest_open_ns[wait->state], length);
	} else if (wait->state == STATE_GIL) {
		add_to_buckets(&thread->gil_waits, length, 1);
	}
	if (length < metrics->options.stall_ns)
		return;

	bool is_new = wait->start >= thread->stalled_until[wait->state];
	metrics->stalls[wait->state] += is_new;
	metrics->all_stalls += is_new;
	thread->stalled_until[wait->state] = wait->end;
	metrics->options.stall(metrics->options.context, wait, over);
}

static struct blamed_line *line_for(const struct catalog *catalog, struct blamed_lines *table,
                                    uint32_t site, uint64_t ns)
{
	struct blamed_line *line = g_hash_table_lookup(table->by_site, GUINT_TO_POINTER(site));
	if (line)
		return line;
	if (!site || ns < LINE_WORTH_A_LABEL || table->count == METRICS_MAX_LINES)
		return &table->lines[0];

	/* Two frames can read the same, and a series must not appear twice. */
	g_autofree char *place = catalog_place(catalog, site);
	g_autofree char *label = text_fit(place, METRICS_LABEL_COLUMNS);
	for (line = table->lines; line->label && strcmp(line->label, label) != 0;)
		line++;
	if (!line->label)
		table->lines[table->count++].label = g_steal_pointer(&label);
	g_hash_table_insert(table->by_site, GUINT_TO_POINTER(site), line);
	return line;
}

static void count_blame(void *context, enum thread_state state, uint32_t stack, uint64_t ns)
{
	struct metrics *metrics = context;
	struct blamed_lines *table =
		state == STATE_GIL ? &metrics->gil_lines : &metrics->wait_lines;

	line_for(metrics->catalog, table, catalog_site(metrics->catalog, stack), ns)
		->wait_ns[state] += ns;
}

static struct thread_group *group_for(struct metrics *metrics, const char *name)
{
	g_autofree char *pool = text_pool_name(name);
	g_autofree char *label = text_fit(pool, METRICS_LABEL_COLUMNS);

	for (size_t i = 0; i < metrics->group_count; i++)
		if (!strcmp(metrics->groups[i].label, label))
			return &metrics->groups[i];
	if (metrics->group_count == METRICS_MAX_GROUPS)
		return &metrics->groups[0];
	metrics->groups[metrics->group_count].label = g_steal_pointer(&label);
	return &metrics->groups[metrics->group_count++];
}

static void count_step(void *context, struct live_thread *live)
{
	struct metrics *metrics = context;
	struct counted_thread *thread = (struct counted_thread *)live;
	const char *name = catalog_thread_name(metrics->catalog, live->id);

	if (!thread->group || thread->name_hash != g_str_hash(name)) {
		thread->group = group_for(metrics, name);
		thread->name_hash = g_str_hash(name);
	}
	thread_time_add(&thread->group->time, &live->time);
	move_buckets(&thread->group->gil_waits, &thread->gil_waits);
	if (live->loop) {
		thread->group->has_loop = true;
		thread->group->in_turns_ns += live->in_turns_ns;
		move_buckets(&thread->group->turns, &thread->turns);
	}
	metrics->has_cpu_time |= live->time.has_cpu_time;
	metrics->has_runqueue |= live->time.has_runqueue;
	if (live->wait.thread)
		metrics->options.open_wait(metrics->options.context, &live->wait);
}

static void lines_init(struct blamed_lines *table)
{
	table->lines[table->count++].label = g_strdup("other");
	table->by_site = g_hash_table_new(NULL, NULL);
}

static void lines_deinit(struct blamed_lines *table)
{
	for (size_t i = 0; i < table->count; i++)
		g_free(table->lines[i].label);
	g_hash_table_unref(table->by_site);
}

struct metrics *metrics_create(const struct catalog *catalog, const struct metrics_options *options)
{
	struct metrics *metrics = g_new0(struct metrics, 1);
	struct live_reader reader = { sizeof(struct counted_thread),
		                      count_wait,
		                      count_blame,
		                      count_step,
		                      metrics,
		                      count_turn };

	metrics->options = *options;
	metrics->catalog = catalog;
	metrics->totals =
		live_totals_create(catalog, options->kernel_period, options->chosen_marks, &reader);
	metrics->groups[metrics->group_count++].label = g_strdup("other");
	lines_init(&metrics->gil_lines);
	lines_init(&metrics->wait_lines);
	return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
	for (size_t i = 0; i < metrics->group_count; i++)
		g_free(metrics->groups[i].label);
	lines_deinit(&metrics->gil_lines);
	lines_deinit(&metrics->wait_lines);
	live_totals_destroy(metrics->totals);
	g_free(metrics);
}

void metrics_feed(void *metrics, const struct event *events, size_t count)
{
	live_totals_feed(((struct metrics *)metrics)->totals, events, count);
}

void metrics_advance(struct metrics *metrics, uint64_t now)
{
	memset(metrics->longest_open_ns, 0, sizeof(metrics->longest_open_ns));
	live_totals_advance(metrics->totals, now);
	metrics->counts = live_totals_counts(metrics->totals);
}
