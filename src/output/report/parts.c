#include "output/report/parts.h"

enum {
	FRAMES_SHOWN = 40
};

struct label report_amount(const struct report *report, uint64_t value)
{
	return report->info->ticks_only ? format_count(value) : format_duration(value);
}

struct label report_amount_if(const struct report *report, bool known, uint64_t value)
{
	return known ? report_amount(report, value) : (struct label){ "-" };
}

const char *report_fact(const struct report *report, const char *key)
{
	return json_string_value(json_object_get(catalog_facts(report->catalog), key));
}

void report_rest(const struct report *report, guint count, guint printed)
{
	if (count > printed)
		fprintf(report->terminal->out, "  and %s more; --all lists them\n",
		        format_count(count - printed).text);
}

void report_stack(const struct report *report, const char *title, uint32_t stack)
{
	guint depth = 0;

	if (!report->options->stacks || !stack)
		return;
	terminal_wrap(report->terminal, NULL, "      ", 6, "%s, innermost first:", title);
	for (; stack; stack = catalog_stack(report->catalog, stack)->caller) {
		const struct frame_entry *frame = catalog_frame(
			report->catalog, catalog_stack(report->catalog, stack)->frame);
		if (++depth <= FRAMES_SHOWN || report->options->all)
			terminal_wrap(report->terminal, NULL, "        ", 10, "%s:%u in %s%s%s",
			              frame->file, frame->line, frame->function,
			              *frame->source ? ": " : "", frame->source);
	}
	report_rest(report, depth, shown(report, depth, FRAMES_SHOWN));
}

void report_threads(const struct report *report, const char *heading, const char *const *titles,
                    bool (*applies)(const struct thread_figures *),
                    void (*add_row)(const struct report *, struct terminal_table *,
                                    const char *name, const struct thread_figures *))
{
	struct terminal_table *table = NULL;
	guint count = 0;

	for (guint i = 0; i < report->threads->len; i++) {
		uint32_t id = g_array_index(report->threads, uint32_t, i);
		if (!applies(THREAD(id)) ||
		    ++count > shown(report, report->threads->len, THREADS_SHOWN))
			continue;
		g_autofree char *name = thread_label(report, id);
		table = table ?: terminal_table_create(titles);
		add_row(report, table, name, THREAD(id));
	}
	if (!table)
		return;
	terminal_heading(report->terminal, heading);
	terminal_table_print(table, report->terminal);
	report_rest(report, count, shown(report, count, THREADS_SHOWN));
}

char *report_line(const struct report *report, uint32_t site)
{
	const struct frame_entry *frame = catalog_frame(report->catalog, site);
	g_autofree char *place = catalog_place(report->catalog, site);

	/* A native frame with no line is placed by its function already. */
	return g_strjoin(" ", place, frame->line ? frame->function : NULL, NULL);
}
