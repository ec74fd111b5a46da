#include "output/report/text.h"

#include "analysis/last_states.h"
#include "analysis/thread_pools.h"
#include "output/dump/dump.h"
#include "output/report/parts.h"
#include "output/text/phrases.h"

static int by_activity(gconstpointer left, gconstpointer right, gpointer context)
{
	const struct report *report = context;
	const struct thread_figures *a = THREAD(*(const uint32_t *)left),
				    *b = THREAD(*(const uint32_t *)right);
	uint64_t first = thread_time_occupied(&a->time), second = thread_time_occupied(&b->time);

	return (first < second) - (first > second);
}

static void list_threads(struct report *report)
{
	uint32_t process = 0;

	for (uint32_t id = 1; id < report->analysis->threads->len; id++) {
		if (!THREAD(id)->seen || !analysis_counts_thread(report->analysis, id))
			continue;
		report->thread_count += 1 + THREAD(id)->successors;
		thread_time_add(&report->time, &THREAD(id)->time);
		if (thread_is_helper(report->analysis, id) &&
		    !(report->options && report->options->all))
			continue;
		g_array_append_val(report->threads, id);
		report->many_processes |=
			process && process != catalog_thread(report->catalog, id)->process;
		process = catalog_thread(report->catalog, id)->process;
	}
	g_array_sort_with_data(report->threads, by_activity, report);
}

static void print_header(const struct report *report)
{
	const struct analysis *analysis = report->analysis;
	g_auto(GStrv) gaps = phrase_gaps(analysis, report->info);
	g_autofree char *python = NULL;

	for (uint32_t id = 1; id < analysis->gils->len && !python; id++) {
		const struct resource_entry *gil = catalog_resource(report->catalog, id);
		if (gil->kind == RESOURCE_GIL && *gil->python)
			python = g_strdup_printf("Python %s%s, ", gil->python,
			                         gil->flags & GIL_FREE_THREADED ? " free-threaded"
			                                                        : "");
	}
	terminal_wrap(report->terminal, NULL, "", 2, "%s: %s, %s%s thread%s, %s event%s",
	              report_fact(report, "command") ?: "trace",
	              phrase_amount(report->catalog, analysis->end - analysis->start).text,
	              python ?: "", format_count(report->thread_count).text,
	              plural(report->thread_count), format_count(analysis->events).text,
	              plural(analysis->events));
	for (char **gap = gaps; *gap; gap++)
		terminal_wrap(report->terminal, STYLE_YELLOW, "Warning: ", 2, "%s", *gap);
}

static void print_no_findings(const struct report *report, const char *lead)
{
	g_autofree char *text = phrase_all_clear(report->analysis, report->info);

	terminal_wrap(report->terminal, NULL, lead, strlen(lead), "%s", text);
}

void report_findings(const struct terminal *terminal, const struct analysis *analysis)
{
	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		g_autofree char *lead = g_strdup_printf("  %s: ", finding->kind);
		terminal_wrap(terminal, STYLE_BOLD STYLE_RED, lead, 4, "%s", finding->text);
		terminal_wrap(terminal, STYLE_GREEN, "    Remedy: ", 4, "%s", finding->advice);
	}
}

static void print_findings(const struct report *report)
{
	terminal_heading(report->terminal, "Findings");
	if (!report->analysis->findings->len)
		print_no_findings(report, "  ");
	report_findings(report->terminal, report->analysis);
}

/* As `treadle dump` would have shown them. */
static void print_last_states(const struct report *report, bool with_stacks)
{
	g_autoptr(GArray) states = last_states_list(report->analysis);

	if (report->info->ticks_only || !states->len)
		return;
	terminal_heading(report->terminal, "At the end");
	(with_stacks ? dump_threads_text : dump_threads_briefly)(report->terminal,
	                                                         report->analysis);
}

void report_text(const struct terminal *terminal, const struct analysis *analysis,
                 const struct trace_info *info, const struct strips *strips,
                 const struct report_options *options)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct report report = { terminal, analysis, analysis->catalog,
		                 info,     options,  .threads = threads };
	bool hung = analysis->findings->len &&
	            g_array_index(analysis->findings, struct finding, 0).is_hang;

	list_threads(&report);
	print_header(&report);
	print_findings(&report);
	/* After a hang the last picture is the evidence, and otherwise an appendix. */
	if (hung)
		print_last_states(&report, true);
	report_spans(&report);
	report_loops(&report);
	report_time(&report);
	report_waits(&report);
	if (analysis_has_gil(analysis))
		report_gil_waits(&report);
	report_running(&report);
	report_timeline(&report, strips);
	if (analysis_has_gil(analysis))
		report_gil_figures(&report);
	report_cpus(&report);
	if (!hung)
		print_last_states(&report, options->all || options->stacks);
}

void report_summary(const struct terminal *terminal, const struct analysis *analysis,
                    const struct trace_info *info)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct report report = { terminal, analysis, analysis->catalog,
		                 info,     NULL,     .threads = threads };
	g_autoptr(GString) kinds = g_string_new(NULL);

	list_threads(&report);
	print_header(&report);
	if (report_longest_stall(&report) && analysis_has_gil(analysis)) {
		g_autofree char *text =
			phrase_stall(analysis->catalog, report_longest_stall(&report));
		terminal_wrap(terminal, STYLE_BOLD, "Longest wait for the GIL: ", 2, "%s", text);
	}
	for (guint i = 0; i < analysis->findings->len; i++) {
		const char *kind = g_array_index(analysis->findings, struct finding, i).kind;
		if (!strstr(kinds->str, kind))
			g_string_append_printf(kinds, "%s%s", i ? ", " : "", kind);
	}
	if (kinds->len)
		terminal_wrap(terminal, STYLE_BOLD STYLE_RED, "Findings: ", 2, "%s", kinds->str);
	else
		print_no_findings(&report, "");
}
