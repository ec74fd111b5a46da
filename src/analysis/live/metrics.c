#include "analysis/live/metrics.h"

#include <string.h>

#include "analysis/live/live_spans.h"
#include "base/array.h"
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

/* What a thread did since the last advance. It joins a group late, since its name comes late. */
struct recent {
	bool listed;
	struct amounts amounts;
};

struct metrics_state {
	const struct catalog *catalog;
	struct live_spans *live_spans;
	stall_sink *sink;
	void *context;
	GArray *recent;    /* by thread */
	GArray *active;    /* of uint32_t: the threads with something recent */
	GHashTable *sites; /* frame to its blamed_line, for those that have a label */
	GArray *gil_open;  /* of bool, by GIL */
};

static struct amounts *recent_amounts(struct metrics_state *state, uint32_t thread)
{
	struct recent *recent = id_array_at(state->recent, struct recent, thread);

	if (!recent->listed)
		g_array_append_val(state->active, thread);
	recent->listed = true;
	return &recent->amounts;
}

static void count_wait(struct metrics *metrics, const struct span *span, uint64_t from, bool over)
{
	struct amounts *amounts = recent_amounts(metrics->state, span->thread);
	uint64_t length = span->end - span->start;

	amounts->waiting_ns += span->end - from;
	if (over) {
		size_t bucket = 0;
		while (bucket < WAIT_BOUNDS && length > wait_bounds[bucket])
			bucket++;
		amounts->waits[bucket]++;
		amounts->ended_waits_ns += length;
	} else {
		metrics->longest_open_wait_ns = MAX(metrics->longest_open_wait_ns, length);
	}
	if (length >= metrics->stall_ns) {
		metrics->stalls += from - span->start < metrics->stall_ns;
		metrics->state->sink(metrics->state->context, span, over);
	}
}

static struct blamed_line *line_for(struct metrics *metrics, uint32_t site, uint64_t weight)
{
	struct blamed_line *line =
		g_hash_table_lookup(metrics->state->sites, GUINT_TO_POINTER(site));
	if (line)
		return line;
	if (!site || weight < LINE_WORTH_A_LABEL || metrics->line_count == METRICS_MAX_LINES)
		return &metrics->lines[0];

	/* Two frames can read the same, and a series must not appear twice. */
	g_autofree char *place = catalog_place(metrics->state->catalog, site);
	g_autofree char *label = text_fit(place, METRICS_LABEL_COLUMNS);
	for (line = metrics->lines; line->label && strcmp(line->label, label) != 0;)
		line++;
	if (!line->label)
		metrics->lines[metrics->line_count++].label = g_steal_pointer(&label);
	g_hash_table_insert(metrics->state->sites, GUINT_TO_POINTER(site), line);
	return line;
}

static void count_portion(void *context, const struct span *span, uint64_t from, bool over)
{
	struct metrics *metrics = context;

	if (span->kind == SPAN_HOLD) {
		recent_amounts(metrics->state, span->thread)->held_ns += span->end - from;
	} else if (span->kind == SPAN_WAIT && span->end > span->start) {
		count_wait(metrics, span, from, over);
	} else if (span->kind == SPAN_BLAME) {
		uint32_t site = catalog_site(metrics->state->catalog, span->stack);
		line_for(metrics, site, span->weight)->wait_ns += span->weight;
	}
}

struct metrics *metrics_create(const struct catalog *catalog, uint64_t stall_ns, stall_sink *sink,
                               void *context)
{
	struct metrics *metrics = g_new0(struct metrics, 1);

	metrics->stall_ns = stall_ns;
	metrics->groups[metrics->group_count++].label = g_strdup("other");
	metrics->lines[metrics->line_count++].label = g_strdup("other");
	metrics->state = g_new(struct metrics_state, 1);
	*metrics->state = (struct metrics_state){
		.catalog = catalog,
		.live_spans = live_spans_create(catalog, count_portion, metrics),
		.sink = sink,
		.context = context,
		.recent = id_array_new(struct recent),
		.active = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.sites = g_hash_table_new(NULL, NULL),
		.gil_open = id_array_new(bool),
	};
	return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
	for (size_t i = 0; i < metrics->group_count; i++)
		g_free(metrics->groups[i].label);
	for (size_t i = 0; i < metrics->line_count; i++)
		g_free(metrics->lines[i].label);
	live_spans_destroy(metrics->state->live_spans);
	g_array_unref(metrics->state->recent);
	g_array_unref(metrics->state->active);
	g_hash_table_unref(metrics->state->sites);
	g_array_unref(metrics->state->gil_open);
	g_free(metrics->state);
	g_free(metrics);
}

static void note_gil(struct metrics *metrics, uint32_t gil, bool open)
{
	bool *was_open = id_array_at(metrics->state->gil_open, bool, gil);

	metrics->gils += open - *was_open;
	*was_open = open;
}

void metrics_feed(void *context, const struct event *events, size_t count)
{
	struct metrics *metrics = context;

	live_spans_feed(metrics->state->live_spans, events, count);
	for (const struct event *event = events; event < events + count; event++) {
		switch (event->kind) {
		case EVENT_CPU_TIME:
			recent_amounts(metrics->state, event->thread)->cpu_ns += event->value;
			metrics->has_cpu_time = true;
			break;
		case EVENT_RUNQUEUE_TIME:
			recent_amounts(metrics->state, event->thread)->runqueue_ns += event->value;
			metrics->has_runqueue = true;
			break;
		case EVENT_THROTTLED:
			metrics->throttled_ns += event->thread ? 0 : event->value;
			break;
		case EVENT_FOUND:
			metrics->lost_events += event->value;
			break;
		case EVENT_INTERVAL:
		case EVENT_RESOURCE_END:
			note_gil(metrics, event->resource, event->kind == EVENT_INTERVAL);
			break;
		default:
			break;
		}
	}
}

static struct amounts *group_amounts(struct metrics *metrics, uint32_t thread)
{
	g_autofree char *pool =
		text_pool_name(catalog_thread_name(metrics->state->catalog, thread));
	g_autofree char *label = text_fit(pool, METRICS_LABEL_COLUMNS);

	for (size_t i = 0; i < metrics->group_count; i++)
		if (!strcmp(metrics->groups[i].label, label))
			return &metrics->groups[i].amounts;
	if (metrics->group_count == METRICS_MAX_GROUPS)
		return &metrics->groups[0].amounts;
	metrics->groups[metrics->group_count].label = g_steal_pointer(&label);
	return &metrics->groups[metrics->group_count++].amounts;
}

static void add_amounts(struct amounts *into, const struct amounts *from)
{
	into->held_ns += from->held_ns;
	into->waiting_ns += from->waiting_ns;
	into->cpu_ns += from->cpu_ns;
	into->runqueue_ns += from->runqueue_ns;
	into->ended_waits_ns += from->ended_waits_ns;
	for (size_t i = 0; i <= WAIT_BOUNDS; i++)
		into->waits[i] += from->waits[i];
}

void metrics_advance(struct metrics *metrics, uint64_t now)
{
	struct metrics_state *state = metrics->state;

	metrics->longest_open_wait_ns = 0;
	live_spans_advance(state->live_spans, now);
	for (size_t i = 0; i < state->active->len; i++) {
		uint32_t thread = g_array_index(state->active, uint32_t, i);
		struct recent *recent = &g_array_index(state->recent, struct recent, thread);
		add_amounts(group_amounts(metrics, thread), &recent->amounts);
		*recent = (struct recent){ 0 };
	}
	g_array_set_size(state->active, 0);
}
