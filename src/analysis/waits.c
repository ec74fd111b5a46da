#include "analysis/waits.h"

/* Past this many rows, the rest are added up by state alone. */
enum {
	ROWS_MAX = 1 << 16
};

struct waits_state {
	struct sums *rows;    /* of wait_row */
	struct sums *samples; /* of line_row, by thread and site */
	struct sums *lines;   /* of line_row, by site */
	GHashTable *groups;   /* a description to a resource */
	GArray *group_of;     /* by resource */
	struct site_memo sites;
};

void waits_create(struct analysis *analysis)
{
	struct waits_state *state = analysis->waits_state = g_new0(struct waits_state, 1);

	state->rows = sums_create(sizeof(struct wait_row));
	state->samples = sums_create(sizeof(struct line_row));
	state->lines = sums_create(sizeof(struct line_row));
	state->groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	state->group_of = id_array_new(uint32_t);
}

void waits_destroy(struct analysis *analysis)
{
	struct waits_state *state = analysis->waits_state;

	g_clear_pointer(&analysis->waits, g_ptr_array_unref);
	g_clear_pointer(&analysis->running, g_ptr_array_unref);
	sums_destroy(state->rows);
	sums_destroy(state->samples);
	sums_destroy(state->lines);
	g_hash_table_unref(state->groups);
	g_array_unref(state->group_of);
	g_free(state);
}

uint32_t waits_group(struct analysis *analysis, uint32_t resource)
{
	struct waits_state *state = analysis->waits_state;
	uint32_t *group = id_array_at(state->group_of, uint32_t, resource);

	if (*group)
		return *group;

	const struct resource_entry *entry = catalog_resource(analysis->catalog, resource);
	g_autofree char *description =
		g_strdup_printf("%u %s\n%s", entry->kind, entry->type, entry->name);
	*group = GPOINTER_TO_UINT(g_hash_table_lookup(state->groups, description)) ?: resource;
	if (*group == resource && g_hash_table_size(state->groups) < ROWS_MAX)
		g_hash_table_insert(state->groups, g_steal_pointer(&description),
		                    GUINT_TO_POINTER(resource));
	return *group;
}

static void count_wait(struct analysis *analysis, const struct span *wait)
{
	struct waits_state *state = analysis->waits_state;
	uint32_t manner = wait->state << 1 | !!(wait->flags & SPAN_IDLE);
	struct sum_key key =
		SUM_KEY(manner, waits_group(analysis, wait->resource),
	                catalog_site_memo(analysis->catalog, &state->sites, wait->stack),
	                catalog_site_memo(analysis->catalog, &state->sites, wait->culprit_stack));
	struct wait_row *row = sums_size(state->rows) < ROWS_MAX ? sums_at(state->rows, key)
	                                                         : sums_find(state->rows, key);

	if (row)
		wait_row_add(row, wait);
	else
		wait_row_add(sums_at(state->rows, SUM_KEY(manner)),
		             &(struct span){ wait->start, wait->end, .thread = wait->thread,
		                             .kind = SPAN_BLOCKED, .state = wait->state,
		                             .flags = wait->flags & SPAN_IDLE });
}

static void count_sample(struct analysis *analysis, const struct span *sample)
{
	struct waits_state *state = analysis->waits_state;
	uint32_t site = catalog_site_memo(analysis->catalog, &state->sites, sample->stack);
	struct line_row *row = sums_at(state->samples, SUM_KEY(site, sample->thread));

	THREAD_FIGURES(sample->thread)->sampled_ns += sample->weight;
	if (sum_add(&row->sum, sample->weight))
		row->stack = sample->stack;
	row->thread = sample->thread;
}

void waits_span(struct analysis *analysis, const struct span *span)
{
	if (span->kind == SPAN_BLOCKED)
		count_wait(analysis, span);
	else
		count_sample(analysis, span);
}

/* Samples say how a thread's running time divides, and its own total says how much there was. */
static void add_running_lines(struct analysis *analysis)
{
	struct waits_state *state = analysis->waits_state;
	g_autoptr(GPtrArray) samples = sums_ranked(state->samples);

	for (guint i = 0; i < samples->len; i++) {
		const struct line_row *part = samples->pdata[i];
		uint64_t running =
			sampled_running_ns(THREAD_FIGURES(part->thread), part->sum.total);
		if (!running)
			continue;

		struct line_row *line = sums_at(state->lines, SUM_KEY(part->sum.key.ids[0]));
		if (sum_add(&line->sum, running)) {
			line->stack = part->stack;
			line->thread = part->thread;
		}
		line->sum.count += part->sum.count - 1;
	}
}

/* A thread is not idle while others wait for what it holds, which shows only once it lets go. */
static void wake_idle_owners(struct analysis *analysis)
{
	g_autoptr(sums_t) blamed = sums_create(sizeof(struct sum));
	GPtrArray *rows = analysis->waits;

	for (guint i = 0; i < rows->len; i++) {
		const struct wait_row *row = rows->pdata[i];
		const struct span *wait = &row->longest;
		if (wait->state == STATE_LOCK && !(wait->flags & SPAN_IDLE) &&
		    wait->responsible_stack)
			sum_add(sums_at(blamed, SUM_KEY(catalog_site(analysis->catalog,
			                                             wait->responsible_stack),
			                                wait->responsible_state)),
			        row->sum.total);
	}
	for (guint i = 0; i < rows->len; i++) {
		struct wait_row *row = rows->pdata[i];
		const struct sum *caused = sums_find(
			blamed, SUM_KEY(catalog_site(analysis->catalog, row->longest.stack),
		                        row->longest.state));
		if (caused && caused->total >= row->sum.total / 2)
			row->longest.flags &= ~SPAN_IDLE;
	}
}

void waits_finish(struct analysis *analysis)
{
	add_running_lines(analysis);
	analysis->waits = sums_ranked(analysis->waits_state->rows);
	wake_idle_owners(analysis);
	analysis->running = sums_ranked(analysis->waits_state->lines);
}
