#include "output/top/table.h"

#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"
#include "trace/thread_filter.h"
#include "wire/thread_pattern.h"

const struct column_info table_columns[COLUMN_COUNT] = {
	[COLUMN_HELD] = { "held", "HELD", 4, 'h' },
	[COLUMN_WAIT] = { "wait", "WAIT", 4, 'w' },
	[COLUMN_LOCK] = { "lock", "LOCK", 4, 'k' },
	[COLUMN_LONGEST] = { "longest", "LONGEST", 7, 'l' },
	[COLUMN_CPU] = { "cpu", "CPU", 4, 'c' },
	[COLUMN_RUNQUEUE] = { "runq", "RUNQ", 4, 'r' },
	[COLUMN_NAME] = { "name", "THREAD", 24, 'n' },
};

/* In nanoseconds; below 0 when the thread has no such figure. */
static int64_t value(const struct top_row *row, enum column column)
{
	const struct thread_time *time = &row->time;

	switch (column) {
	case COLUMN_HELD:
		return row->uses_gil ? (int64_t)time->held_ns : -1;
	case COLUMN_WAIT:
		return row->uses_gil ? (int64_t)time->gil_wait_ns : -1;
	case COLUMN_LOCK:
		return time->ns[STATE_LOCK] + time->ns[STATE_WORLD];
	case COLUMN_CPU:
		return time->has_cpu_time ? (int64_t)time->cpu_ns : -1;
	case COLUMN_RUNQUEUE:
		return time->has_runqueue ? (int64_t)time->runqueue_ns : -1;
	default:
		return row->longest_wait_ns ? (int64_t)row->longest_wait_ns : -1;
	}
}

/* A thread that works in bursts is mostly found idle, and must not jump about for that. */
static bool is_at_rest(const struct top_row *row)
{
	uint64_t life = 0;

	for (int state = 0; state < STATE_COUNT; state++)
		life += row->time.ns[state];
	return row->idle && row->time.idle_ns >= life - life / 100;
}

struct ordering {
	enum column sort;
	int64_t percent; /* of the period */
};

/* Shares that read the same are equal, or the rows of a pool would swap at each refresh. */
static int larger_first(const struct top_row *a, const struct top_row *b, enum column column,
                        const struct ordering *ordering)
{
	int64_t step = column == COLUMN_LONGEST ? 1 : ordering->percent;
	int64_t left = (value(a, column) + step - 1) / step,
		right = (value(b, column) + step - 1) / step;

	return (left < right) - (left > right);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct top_row *a = *(void *const *)left, *b = *(void *const *)right;
	const struct ordering *ordering = context;
	const enum column keys[] = { ordering->sort, COLUMN_HELD, COLUMN_CPU };
	int order = ordering->sort == COLUMN_NAME   ? strverscmp(a->name, b->name)
	            : ordering->sort == COLUMN_HELD ? is_at_rest(a) - is_at_rest(b)
	                                            : 0;

	for (size_t i = 0; !order && i < G_N_ELEMENTS(keys); i++)
		order = larger_first(a, b, keys[i], ordering);
	return order ?: (a->tid > b->tid) - (a->tid < b->tid);
}

GPtrArray *table_rows(const struct top_snapshot *snapshot, const struct selection *selection)
{
	g_autofree char *filter = g_strstrip(g_utf8_make_valid(selection->filter, -1));
	g_autofree char *folded = g_utf8_casefold(filter, -1);
	/* It is typed a letter at a time, so any part of a name will do, in any case. */
	g_autofree char *pattern = g_strconcat("*", folded, "*", NULL);
	GPtrArray *rows = g_ptr_array_new();

	for (size_t i = 0; i < snapshot->rows->len; i++) {
		struct top_row *row = &g_array_index(snapshot->rows, struct top_row, i);
		g_autofree char *name = *filter ? g_utf8_casefold(row->name, -1) : NULL;
		if (!name || thread_filter_matches(filter, row->name, row->pid, row->tid) ||
		    thread_pattern_spells(pattern, name))
			g_ptr_array_add(rows, row);
	}
	g_ptr_array_sort_with_data(
		rows, compare_rows,
		&(struct ordering){ selection->sort, (int64_t)(snapshot->period / 100 + 1) });
	return rows;
}

struct label table_figure(const struct top_snapshot *snapshot, const struct top_row *row,
                          enum column column)
{
	int64_t figure = value(row, column);

	if (figure < 0)
		return (struct label){ "-" };
	if (column == COLUMN_LONGEST)
		return format_duration(figure);

	bool counted = column == COLUMN_CPU || column == COLUMN_RUNQUEUE;
	uint64_t whole = counted ? snapshot->counted_period : snapshot->period;
	return format_share(MIN((uint64_t)figure, whole), whole);
}

bool table_has_column(const struct top_snapshot *snapshot, enum column column)
{
	if (column == COLUMN_HELD || column == COLUMN_WAIT)
		return snapshot->gils;
	return column != COLUMN_LOCK || snapshot->has_locks || !snapshot->gils;
}

const struct top_row *table_holder(const struct top_snapshot *snapshot)
{
	const struct top_row *holder = NULL, *best = &(struct top_row){ 0 };

	for (size_t i = 0; i < snapshot->rows->len; i++) {
		const struct top_row *row = &g_array_index(snapshot->rows, struct top_row, i);
		if (row->waiters > best->waiters ||
		    (row->waiters == best->waiters && row->holding_ns > best->holding_ns))
			best = holder = row;
	}
	return holder;
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

char *table_summary(const struct top_snapshot *snapshot)
{
	const struct thread_time *total = &snapshot->total;
	GString *text = g_string_new(NULL);
	unsigned seconds = snapshot->time / NS_PER_S;
	double period = MAX(snapshot->period, 1);

	g_string_printf(text, "%u:%02u:%02u  %u thread%s, ", seconds / 3600, seconds / 60 % 60,
	                seconds % 60, snapshot->rows->len, plural(snapshot->rows->len));
	if (snapshot->gils)
		g_string_append_printf(
			text, "%zu GIL%s held %s, %.2f waiting", snapshot->gils,
			plural(snapshot->gils),
			format_share(total->held_ns, snapshot->period * snapshot->gils).text,
			total->gil_wait_ns / period);
	else
		g_string_append_printf(text, "%.2f running", total->ns[STATE_RUNNING] / period);
	if (snapshot->has_locks)
		g_string_append_printf(text, ", %.2f on locks",
		                       (total->ns[STATE_LOCK] + total->ns[STATE_WORLD]) / period);
	if (snapshot->lost_events)
		g_string_append_printf(text, ", %s events lost",
		                       format_count(snapshot->lost_events).text);
	return g_string_free(text, FALSE);
}

static int longest_turn_first(const void *left, const void *right)
{
	const struct top_row *a = *(void *const *)left, *b = *(void *const *)right;
	return (a->longest_turn_ns < b->longest_turn_ns) -
	       (a->longest_turn_ns > b->longest_turn_ns);
}

GPtrArray *table_loops(const struct top_snapshot *snapshot)
{
	g_autoptr(GPtrArray) rows = g_ptr_array_new();

	for (size_t i = 0; i < snapshot->rows->len; i++)
		if (g_array_index(snapshot->rows, struct top_row, i).loop)
			g_ptr_array_add(rows, &g_array_index(snapshot->rows, struct top_row, i));
	g_ptr_array_sort(rows, longest_turn_first);

	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
	for (guint i = 0; i < rows->len; i++) {
		const struct top_row *row = rows->pdata[i];
		g_ptr_array_add(
			lines, g_strdup_printf("%s in %s (%u): busy %s, longest turn %s", row->loop,
		                               row->name, row->tid,
		                               format_share(MIN(row->in_turns_ns, snapshot->period),
		                                            snapshot->period)
		                                       .text,
		                               format_duration(row->longest_turn_ns).text));
	}
	return lines;
}

char *table_brief_state(const struct top_row *row)
{
	if (row->ended)
		return g_strdup("ended");
	if (!row->resource || row->state == STATE_SPINNING)
		return g_strdup(state_name(row->state));

	/* A queue that is used as a pool is one. */
	bool is_pool = row->kind == RESOURCE_QUEUE && row->state == STATE_LOCK;
	GString *text = g_string_new(row->idle ? "idle: " : "");
	g_string_append(text, row->deadlocked ? "DEADLOCK"
	                      : is_pool       ? "pool"
	                                      : resource_traits(row->kind)->name);
	if (row->idle || row->kind == RESOURCE_SLEEP)
		return g_string_free(text, FALSE);
	if (*row->object && g_ascii_strcasecmp(row->object, resource_traits(row->kind)->name))
		g_string_append_printf(text, " %s",
		                       *row->object == '/' ? strrchr(row->object, '/') + 1
		                                           : row->object);
	if (row->owner || row->orphaned)
		g_string_append_printf(text, " (%s)", row->owner ? row->owner_name : "owner gone");
	return g_string_free(text, FALSE);
}

static void describe_wait(GString *text, const struct top_row *row)
{
	const struct resource_traits *traits = resource_traits(row->kind);
	struct label length = format_duration(row->waiting_ns);

	if (row->kind == RESOURCE_SLEEP) {
		g_string_append_printf(text, " has slept for %s", length.text);
		return;
	}
	g_string_append_printf(text, " has waited %s for %s", length.text, traits->noun);
	if (*row->object)
		g_string_append_printf(text, " (%s)", row->object);
	if (row->owner)
		g_string_append_printf(text,
		                       row->state == STATE_SIGNAL  ? ", from %s"
		                       : row->state == STATE_WORLD ? ", stopped by %s"
		                                                   : ", held by %s",
		                       row->owner_name);
	else if (row->orphaned)
		g_string_append(text, ", whose owner is gone");
}

char *table_state(const struct top_row *row)
{
	GString *text = g_string_new(row->name);

	if (row->idle)
		g_string_append(text, " is idle and");
	if (row->holding_ns)
		g_string_append_printf(text, " has held the GIL for %s%s",
		                       format_duration(row->holding_ns).text,
		                       row->resource && row->state == STATE_LOCK ? " and" : "");
	if (row->resource && (!row->holding_ns || row->state == STATE_LOCK))
		describe_wait(text, row);
	else if (!row->holding_ns)
		g_string_append(text, row->ended                    ? " has ended"
		                      : row->state == STATE_RUNNING ? " is running"
		                      : row->state == STATE_RUNNABLE
		                              ? " is mostly waiting for a CPU"
		                              : " waits for something that was not seen");
	if (row->waiters || row->holding_ns)
		g_string_append_printf(text, "; %u thread%s waiting", row->waiters,
		                       plural(row->waiters));
	return g_string_free(text, FALSE);
}

char *table_frame(const struct catalog *catalog, uint32_t frame)
{
	const struct frame_entry *entry = catalog_frame(catalog, frame);
	g_autofree char *place = catalog_place(catalog, frame);

	if (!frame || (entry->flags & FRAME_NATIVE && !entry->line))
		return g_steal_pointer(&place);
	return g_strconcat(place, " in ", entry->function, *entry->source ? ": " : "",
	                   entry->source, NULL);
}

/* Frees `text`. */
static void print_line(FILE *out, const char *lead, char *text)
{
	g_autofree char *safe = text_printable(text);
	fprintf(out, "%s%s\n", lead, safe);
	g_free(text);
}

static void print_rows(FILE *out, const struct catalog *catalog,
                       const struct top_snapshot *snapshot, const GPtrArray *rows)
{
	struct terminal_table *table = terminal_table_create(CELLS("PID", "TID", "<THREAD"));

	terminal_table_tighten(table);
	for (int column = 0; column < COLUMN_FIGURES; column++)
		if (table_has_column(snapshot, column))
			terminal_table_add_column(table, table_columns[column].title);
	terminal_table_add_column(table, "<STATE");
	terminal_table_add_column(table, "<LINE");
	for (size_t i = 0; i < rows->len; i++) {
		const struct top_row *row = rows->pdata[i];
		g_autofree char *place =
			row->stack ? catalog_place(catalog, catalog_site(catalog, row->stack))
				   : NULL;
		g_autofree char *state = table_brief_state(row);
		terminal_table_add_cell(table, "%u", row->pid);
		terminal_table_add_cell(table, "%u", row->tid);
		terminal_table_add_cell(table, "%s", row->name);
		for (int column = 0; column < COLUMN_FIGURES; column++)
			if (table_has_column(snapshot, column))
				terminal_table_add_cell(table, "%s",
				                        table_figure(snapshot, row, column).text);
		terminal_table_add_cell(table, "%s", state);
		terminal_table_add_cell(table, "%s", place ?: "-");
	}
	terminal_table_print_whole(table, out, "");
}

void table_print(FILE *out, const struct catalog *catalog, const struct top_snapshot *snapshot,
                 const struct selection *selection)
{
	enum {
		BLAME_LINES = 3
	};
	g_autoptr(GPtrArray) rows = table_rows(snapshot, selection);
	g_autoptr(GPtrArray) blame = sums_ranked(snapshot->blame);
	const struct top_row *holder = table_holder(snapshot);

	print_line(out, "", table_summary(snapshot));
	print_rows(out, catalog, snapshot, rows);
	g_autoptr(GPtrArray) loops = table_loops(snapshot);
	for (guint i = 0; i < loops->len; i++)
		print_line(out, "loop: ", g_strdup(loops->pdata[i]));
	if (holder)
		print_line(out, "holder: ", table_state(holder));
	if (holder && holder->stack)
		print_line(out, "  at ",
		           table_frame(catalog, catalog_site(catalog, holder->stack)));
	for (size_t i = 0; i < MIN(blame->len, BLAME_LINES); i++) {
		const struct sum *site = blame->pdata[i];
		fprintf(out, "blame: %s", format_duration(site->total).text);
		print_line(out, " at ", table_frame(catalog, site->key.ids[0]));
	}
	for (size_t i = 0; i < snapshot->findings->len; i++) {
		const struct recent_finding *finding =
			&g_array_index(snapshot->findings, struct recent_finding, i);
		print_line(out, "finding: ", g_strconcat(finding->kind, ": ", finding->text, NULL));
	}
	fputc('\n', out);
}
