#include "output/top/table.h"

#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"
#include "trace/thread_filter.h"
#include "wire/thread_pattern.h"

const struct column_info table_columns[COLUMN_COUNT] = {
	[COLUMN_HELD] = { "held", "HELD", 4, 'h' },
	[COLUMN_WAIT] = { "wait", "WAIT", 4, 'w' },
	[COLUMN_LONGEST] = { "longest", "LONGEST", 7, 'l' },
	[COLUMN_CPU] = { "cpu", "CPU", 4, 'c' },
	[COLUMN_RUNQUEUE] = { "runq", "RUNQ", 4, 'r' },
	[COLUMN_NAME] = { "name", "THREAD", 24, 'n' },
};

/* Below 0 when the thread has no such figure. */
static double value(const struct top_row *row, enum column column)
{
	if (column == COLUMN_CPU)
		return row->cpu;
	if (column == COLUMN_RUNQUEUE)
		return row->runqueue;
	if (!row->python)
		return -1;
	return column == COLUMN_HELD   ? row->held_ns
	       : column == COLUMN_WAIT ? row->wait_ns
	                               : row->longest_wait_ns;
}

static int larger_first(const struct top_row *a, const struct top_row *b, enum column column)
{
	return (value(a, column) < value(b, column)) - (value(a, column) > value(b, column));
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct top_row *a = *(void *const *)left, *b = *(void *const *)right;
	enum column sort = GPOINTER_TO_INT(context);
	int order = sort == COLUMN_NAME ? strverscmp(a->name, b->name)
	                                : larger_first(a, b, sort)
	                                          ?: larger_first(a, b, COLUMN_HELD)
	                                          ?: larger_first(a, b, COLUMN_CPU);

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
	g_ptr_array_sort_with_data(rows, compare_rows, GINT_TO_POINTER(selection->sort));
	return rows;
}

struct label table_figure(const struct top_snapshot *snapshot, const struct top_row *row,
                          enum column column)
{
	double figure = value(row, column);

	if (figure < 0 || (column == COLUMN_LONGEST && !figure))
		return (struct label){ "-" };
	if (column == COLUMN_LONGEST)
		return format_duration(figure);
	if (column == COLUMN_CPU || column == COLUMN_RUNQUEUE)
		return format_share(figure * NS_PER_S, NS_PER_S);
	return format_share(figure, snapshot->period);
}

const struct top_row *table_holder(const struct top_snapshot *snapshot)
{
	const struct top_row *holder = NULL;

	for (size_t i = 0; i < snapshot->rows->len; i++) {
		const struct top_row *row = &g_array_index(snapshot->rows, struct top_row, i);
		if (row->holding_ns > (holder ? holder->holding_ns : 0))
			holder = row;
	}
	return holder;
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

char *table_summary(const struct top_snapshot *snapshot)
{
	GString *text = g_string_new(NULL);
	unsigned seconds = snapshot->time / NS_PER_S;

	g_string_printf(text, "%u:%02u:%02u  %u thread%s, ", seconds / 3600, seconds / 60 % 60,
	                seconds % 60, snapshot->rows->len, plural(snapshot->rows->len));
	if (snapshot->gils)
		g_string_append_printf(
			text, "%zu GIL%s held %s, %.2f waiting", snapshot->gils,
			plural(snapshot->gils),
			format_share(snapshot->held_ns, snapshot->period * snapshot->gils).text,
			(double)snapshot->wait_ns / MAX(snapshot->period, 1));
	else
		g_string_append(text, "no GIL seen");
	if (snapshot->lost_events)
		g_string_append_printf(text, ", %s events lost",
		                       format_count(snapshot->lost_events).text);
	return g_string_free(text, FALSE);
}

char *table_state(const struct top_snapshot *snapshot, const struct top_row *row)
{
	size_t waiters = 0;

	if (row->waiting_ns)
		return g_strdup_printf("%s has waited %s for the GIL", row->name,
		                       format_duration(row->waiting_ns).text);
	if (!row->holding_ns)
		return g_strdup_printf("%s neither holds the GIL nor waits for it", row->name);
	for (size_t i = 0; i < snapshot->rows->len; i++) {
		const struct top_row *other = &g_array_index(snapshot->rows, struct top_row, i);
		waiters += other->gil == row->gil && other->waiting_ns;
	}
	return g_strdup_printf("%s has held the GIL for %s; %zu thread%s waiting", row->name,
	                       format_duration(row->holding_ns).text, waiters, plural(waiters));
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
		terminal_table_add_column(table, table_columns[column].title);
	terminal_table_add_column(table, "<LINE");
	for (size_t i = 0; i < rows->len; i++) {
		const struct top_row *row = rows->pdata[i];
		g_autofree char *place =
			row->stack ? catalog_place(catalog, catalog_site(catalog, row->stack))
				   : NULL;
		terminal_table_add_cell(table, "%u", row->pid);
		terminal_table_add_cell(table, "%u", row->tid);
		terminal_table_add_cell(table, "%s", row->name);
		for (int column = 0; column < COLUMN_FIGURES; column++)
			terminal_table_add_cell(table, "%s",
			                        table_figure(snapshot, row, column).text);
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
	const struct top_row *holder = table_holder(snapshot);

	print_line(out, "", table_summary(snapshot));
	print_rows(out, catalog, snapshot, rows);
	if (holder)
		print_line(out, "holder: ", table_state(snapshot, holder));
	if (holder && holder->stack)
		print_line(out, "  at ",
		           table_frame(catalog, catalog_site(catalog, holder->stack)));
	for (size_t i = 0; i < MIN(snapshot->blame->len, BLAME_LINES); i++) {
		struct top_blame blame = g_array_index(snapshot->blame, struct top_blame, i);
		fprintf(out, "blame: %s", format_duration(blame.wait_ns).text);
		print_line(out, " at ", table_frame(catalog, blame.site));
	}
	for (size_t i = 0; i < snapshot->findings->len; i++) {
		const struct recent_finding *finding =
			&g_array_index(snapshot->findings, struct recent_finding, i);
		print_line(out, "finding: ", g_strconcat(finding->kind, ": ", finding->text, NULL));
	}
	fputc('\n', out);
}
