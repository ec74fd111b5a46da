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

struct tally_state {
	const struct catalog *catalog;
	struct meter *meter;
	stall_sink *sink;
	void *context;
	GArray *recent;    /* by thread */
	GArray *active;    /* of uint32_t: the threads with something recent */
	GHashTable *sites; /* frame to its blamed_line, for those that have a label */
	GArray *gil_open;  /* of bool, by GIL */
};

static struct amounts *recent_amounts(struct tally_state *state, uint32_t thread)
{
	struct recent *recent = id_array_at(state->recent, struct recent, thread);

	if (!recent->listed)
		g_array_append_val(state->active, thread);
	recent->listed = true;
	return &recent->amounts;
}

static void count_wait(struct tally *tally, const struct span *span, uint64_t from, bool over)
{
	struct amounts *amounts = recent_amounts(tally->state, span->thread);
	uint64_t length = span->end - span->start;

	amounts->waiting_ns += span->end - from;
	if (over) {
		size_t bucket = 0;
		while (bucket < WAIT_BOUNDS && length > wait_bounds[bucket])
			bucket++;
		amounts->waits[bucket]++;
		amounts->ended_waits_ns += length;
	} else {
		tally->longest_open_wait_ns = MAX(tally->longest_open_wait_ns, length);
	}
	if (length >= tally->stall_ns) {
		tally->stalls += from - span->start < tally->stall_ns;
		tally->state->sink(tally->state->context, span, over);
	}
}

static struct blamed_line *line_for(struct tally *tally, uint32_t site, uint64_t weight)
{
	struct blamed_line *line = g_hash_table_lookup(tally->state->sites, GUINT_TO_POINTER(site));
	if (line)
		return line;
	if (!site || weight < LINE_WORTH_A_LABEL || tally->line_count == TALLY_MAX_LINES)
		return &tally->lines[0];

	/* Two frames can read the same, and a series must not appear twice. */
	g_autofree char *place = catalog_place(tally->state->catalog, site);
	g_autofree char *label = text_fit(place, TALLY_LABEL_COLUMNS);
	for (line = tally->lines; line->label && strcmp(line->label, label) != 0;)
		line++;
	if (!line->label)
		tally->lines[tally->line_count++].label = g_steal_pointer(&label);
	g_hash_table_insert(tally->state->sites, GUINT_TO_POINTER(site), line);
	return line;
}

static void count_portion(void *context, const struct span *span, uint64_t from, bool over)
{
	struct tally *tally = context;

	if (span->kind == SPAN_HOLD) {
		recent_amounts(tally->state, span->thread)->held_ns += span->end - from;
	} else if (span->kind == SPAN_WAIT && span->end > span->start) {
		count_wait(tally, span, from, over);
	} else if (span->kind == SPAN_BLAME) {
		uint32_t site = catalog_site(tally->state->catalog, span->stack);
		line_for(tally, site, span->weight)->wait_ns += span->weight;
	}
}

struct tally *tally_create(const struct catalog *catalog, uint64_t stall_ns, stall_sink *sink,
                           void *context)
{
	struct tally *tally = g_new0(struct tally, 1);

	tally->stall_ns = stall_ns;
	tally->groups[tally->group_count++].label = g_strdup("other");
	tally->lines[tally->line_count++].label = g_strdup("other");
	tally->state = g_new(struct tally_state, 1);
	*tally->state = (struct tally_state){
		.catalog = catalog,
		.meter = meter_create(count_portion, tally),
		.sink = sink,
		.context = context,
		.recent = id_array_new(struct recent),
		.active = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.sites = g_hash_table_new(NULL, NULL),
		.gil_open = id_array_new(bool),
	};
	return tally;
}

void tally_destroy(struct tally *tally)
{
	for (size_t i = 0; i < tally->group_count; i++)
		g_free(tally->groups[i].label);
	for (size_t i = 0; i < tally->line_count; i++)
		g_free(tally->lines[i].label);
	meter_destroy(tally->state->meter);
	g_array_unref(tally->state->recent);
	g_array_unref(tally->state->active);
	g_hash_table_unref(tally->state->sites);
	g_array_unref(tally->state->gil_open);
	g_free(tally->state);
	g_free(tally);
}

static void note_gil(struct tally *tally, uint32_t gil, bool open)
{
	bool *was_open = id_array_at(tally->state->gil_open, bool, gil);

	tally->gils += open - *was_open;
	*was_open = open;
}

void tally_feed(void *context, const struct event *events, size_t count)
{
	struct tally *tally = context;

	meter_feed(tally->state->meter, events, count);
	for (const struct event *event = events; event < events + count; event++) {
		switch (event->kind) {
		case EVENT_CPU_TIME:
			recent_amounts(tally->state, event->thread)->cpu_ns += event->value;
			tally->has_cpu_time = true;
			break;
		case EVENT_RUNQUEUE_TIME:
			recent_amounts(tally->state, event->thread)->runqueue_ns += event->value;
			tally->has_runqueue = true;
			break;
		case EVENT_THROTTLED:
			tally->throttled_ns += event->value;
			break;
		case EVENT_FOUND:
			tally->lost_events += event->value;
			break;
		case EVENT_INTERVAL:
		case EVENT_GIL_END:
			note_gil(tally, event->gil, event->kind == EVENT_INTERVAL);
			break;
		default:
			break;
		}
	}
}

static struct amounts *group_amounts(struct tally *tally, uint32_t thread)
{
	g_autofree char *pool = text_pool_name(catalog_thread_name(tally->state->catalog, thread));
	g_autofree char *label = text_fit(pool, TALLY_LABEL_COLUMNS);

	for (size_t i = 0; i < tally->group_count; i++)
		if (!strcmp(tally->groups[i].label, label))
			return &tally->groups[i].amounts;
	if (tally->group_count == TALLY_MAX_GROUPS)
		return &tally->groups[0].amounts;
	tally->groups[tally->group_count].label = g_steal_pointer(&label);
	return &tally->groups[tally->group_count++].amounts;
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

void tally_advance(struct tally *tally, uint64_t now)
{
	struct tally_state *state = tally->state;

	tally->longest_open_wait_ns = 0;
	meter_advance(state->meter, now);
	for (size_t i = 0; i < state->active->len; i++) {
		uint32_t thread = g_array_index(state->active, uint32_t, i);
		struct recent *recent = &g_array_index(state->recent, struct recent, thread);
		add_amounts(group_amounts(tally, thread), &recent->amounts);
		*recent = (struct recent){ 0 };
	}
	g_array_set_size(state->active, 0);
}
