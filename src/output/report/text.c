#include "output/report/text.h"

#include "output/report/parts.h"
#include "output/text/phrases.h"

enum {
	STALLS_SHOWN = 4,
	SITES_SHOWN = 6,
	GILS_SHOWN = 6,
	FRAMES_SHOWN = 40,
};

/* In tables a gil-log's ticks go without their unit. */
static struct label amount(const struct report *report, uint64_t value)
{
	return report->info->ticks_only ? format_count(value) : format_duration(value);
}

static struct label amount_if(const struct report *report, bool known, uint64_t value)
{
	return known ? amount(report, value) : (struct label){ "-" };
}

static struct label percentile(const struct report *report, const struct histogram *of,
                               double share)
{
	return amount_if(report, of->count, histogram_percentile(of, share));
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static const char *fact(const struct report *report, const char *key)
{
	return json_string_value(json_object_get(catalog_facts(report->catalog), key));
}

static void print_rest(const struct report *report, guint count, guint printed)
{
	if (count > printed)
		fprintf(report->terminal->out, "  and %s more; --all lists them\n",
		        format_count(count - printed).text);
}

static int by_activity(gconstpointer left, gconstpointer right, gpointer context)
{
	const struct report *report = context;
	const struct thread_figures *a = THREAD(*(const uint32_t *)left),
				    *b = THREAD(*(const uint32_t *)right);
	uint64_t first = a->holds.sum + a->waits.sum, second = b->holds.sum + b->waits.sum;

	if (first == second) {
		first = a->cpu_ns + a->runqueue_ns;
		second = b->cpu_ns + b->runqueue_ns;
	}
	return (first < second) - (first > second);
}

static void list_threads(struct report *report)
{
	uint32_t process = 0;

	for (uint32_t id = 1; id < report->analysis->threads->len; id++) {
		if (!THREAD(id)->seen || !analysis_counts_thread(report->analysis, id))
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
	const char *python = catalog_resource(report->catalog, 1)->python;
	g_auto(GStrv) gaps = phrase_gaps(analysis, report->info);
	g_autofree char *no_gil = phrase_no_gil(analysis);

	terminal_wrap(report->terminal, NULL, "", 2, "%s: %s, %s%s%s%s thread%s, %s event%s",
	              fact(report, "command") ?: "trace",
	              phrase_amount(report->catalog, analysis->end - analysis->start).text,
	              *python ? "Python " : "", python, *python ? ", " : "",
	              format_count(report->threads->len).text, plural(report->threads->len),
	              format_count(analysis->events).text, plural(analysis->events));
	for (char **gap = gaps; *gap; gap++)
		terminal_wrap(report->terminal, STYLE_YELLOW, "Warning: ", 2, "%s", *gap);
	if (no_gil && !*gaps)
		terminal_wrap(report->terminal, NULL, "", 0, "%s", no_gil);
}

static void print_no_findings(const struct report *report, const char *lead)
{
	g_autofree char *no_gil = phrase_no_gil(report->analysis);
	const char *text = "No findings: nothing kept a thread waiting enough to act on.";

	if (report->info->ticks_only)
		text = "No findings: they need times, and a gil-log has only ticks.";
	else if (!analysis_is_complete(report->analysis, report->info))
		text = "No findings in what could be recorded, which is not everything.";
	else if (no_gil)
		text = "No findings about the CPUs.";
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

static void print_stack(const struct report *report, const char *title, uint32_t stack)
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
	print_rest(report, depth, shown(report, depth, FRAMES_SHOWN));
}

static bool repeats_earlier(const struct report *report, const struct stall *stall)
{
	const struct catalog *catalog = report->catalog;

	for (const struct stall *earlier = (void *)report->analysis->stalls->data; earlier < stall;
	     earlier++)
		if (catalog_site(catalog, earlier->stack) == catalog_site(catalog, stall->stack) &&
		    catalog_site(catalog, earlier->culprit_stack) ==
		            catalog_site(catalog, stall->culprit_stack) &&
		    (stall->stack || earlier->thread == stall->thread))
			return true;
	return false;
}

static void print_stalls(const struct report *report)
{
	GArray *stalls = report->analysis->stalls;

	if (stalls->len)
		terminal_heading(report->terminal,
		                 report->options->all
		                         ? "Longest waits"
		                         : "Longest waits, one for each pair of lines");
	for (guint i = 0, printed = 0;
	     i < stalls->len && printed < shown(report, stalls->len, STALLS_SHOWN); i++) {
		const struct stall *stall = &g_array_index(stalls, struct stall, i);
		if (!report->options->all && repeats_earlier(report, stall))
			continue;
		g_autofree char *text = phrase_stall(report->catalog, stall);
		g_autofree char *lead = g_strdup_printf(
			"  at %s: ", phrase_moment(report->catalog, stall->start).text);
		terminal_wrap(report->terminal, STYLE_DIM, lead, 4, "%s", text);
		print_stack(report, "The waiter", stall->stack);
		print_stack(report, "The holder", stall->culprit_stack);
		printed++;
	}
}

static void print_blame(const struct report *report)
{
	const struct analysis *analysis = report->analysis;
	guint count = shown(report, analysis->blame->len, SITES_SHOWN);

	if (!analysis->wait_ns || report->info->ticks_only)
		return;
	terminal_heading(report->terminal, "Waiting caused, by the line that held the GIL");
	struct terminal_table *table =
		terminal_table_create(CELLS("share", "waiting", "max hold", "<line", "<source"));
	for (guint i = 0; i < count; i++) {
		const struct blame *blame = &g_array_index(analysis->blame, struct blame, i);
		const struct frame_entry *frame = catalog_frame(report->catalog, blame->site);
		g_autofree char *place = catalog_place(report->catalog, blame->site);
		g_autofree char *line = g_strjoin(" ", place, frame->function, NULL);
		terminal_table_add(
			table, CELLS(format_share(blame->wait_ns, analysis->wait_ns).text,
		                     format_duration(blame->wait_ns).text,
		                     amount_if(report, blame->max_hold_ns, blame->max_hold_ns).text,
		                     line, frame->source));
	}
	terminal_table_add(table, CELLS(format_share(analysis->handover_ns, analysis->wait_ns).text,
	                                format_duration(analysis->handover_ns).text, "-",
	                                "hand-over", "(nobody held it)"));
	terminal_table_print(table, report->terminal);
	print_rest(report, analysis->blame->len, count);
	if (json_object_get(catalog_facts(report->catalog), "samples_refused"))
		terminal_wrap(
			report->terminal, STYLE_DIM, "  ", 2,
			"Reading the program's memory was refused, so these are the lines where "
			"holds ended. Before a sleep or system call, look at the code that leads "
			"to it.");
	for (guint i = 0; i < count; i++) {
		const struct blame *blame = &g_array_index(analysis->blame, struct blame, i);
		g_autofree char *place = catalog_place(report->catalog, blame->site);
		print_stack(report, place, blame->stack);
	}
}

static void print_spread(const struct report *report, const char *title, const struct histogram *of)
{
	if (of->count)
		terminal_wrap(report->terminal, NULL, "    ", 6,
		              "%s %s%s: p50 %s, p90 %s, p99 %s, max %s",
		              format_count(of->count).text, title, plural(of->count),
		              percentile(report, of, 0.5).text, percentile(report, of, 0.9).text,
		              percentile(report, of, 0.99).text, amount(report, of->max).text);
}

static void print_gil(const struct report *report, uint32_t id)
{
	const struct gil_figures *gil = GIL(id);
	const struct resource_entry *entry = catalog_resource(report->catalog, id);
	g_autoptr(GString) text = g_string_new(NULL);

	if (!report->info->ticks_only)
		g_string_printf(
			text, "pid %u%s%s: ", catalog_process(report->catalog, entry->process)->pid,
			entry->flags & GIL_SUBINTERPRETER ? ", a subinterpreter" : "",
			entry->flags & GIL_OFF             ? ", free-threaded with the GIL off"
			: entry->flags & GIL_FREE_THREADED ? ", free-threaded with the GIL on"
							   : "");
	g_string_append_printf(text, "held %s (%s), waited for %s, %s switch%s",
	                       phrase_amount(report->catalog, gil->holds.sum).text,
	                       format_share(gil->holds.sum, gil->end - gil->start).text,
	                       phrase_amount(report->catalog, gil->waits.sum).text,
	                       format_count(gil->switches).text, gil->switches == 1 ? "" : "es");
	if (gil->interval_us)
		g_string_append_printf(text, ", interval %s",
		                       format_duration(gil->min_interval_us * NS_PER_US).text);
	if (gil->max_interval_us != gil->min_interval_us)
		g_string_append_printf(text, " to %s",
		                       format_duration(gil->max_interval_us * NS_PER_US).text);
	if (report->info->has_ticks && !report->info->ticks_only)
		g_string_append_printf(text, ", %s ticks", format_count(gil->ticks).text);
	terminal_wrap(report->terminal, NULL, "  ", 4, "%s", text->str);
	print_spread(report, "hold", &gil->holds);
	print_spread(report, "wait", &gil->waits);
}

static int by_waiting(gconstpointer left, gconstpointer right, gpointer context)
{
	const struct report *report = context;
	uint64_t a = GIL(*(const uint32_t *)left)->waits.sum,
		 b = GIL(*(const uint32_t *)right)->waits.sum;
	return (a < b) - (a > b);
}

static void print_gils(const struct report *report)
{
	g_autoptr(GArray) gils = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (uint32_t id = 1; id < report->analysis->gils->len; id++)
		if (GIL(id)->seen)
			g_array_append_val(gils, id);
	g_array_sort_with_data(gils, by_waiting, (void *)report);
	if (gils->len)
		terminal_heading(report->terminal, gils->len > 1 ? "GILs" : "GIL");
	for (guint i = 0; i < shown(report, gils->len, GILS_SHOWN); i++)
		print_gil(report, g_array_index(gils, uint32_t, i));
	print_rest(report, gils->len, shown(report, gils->len, GILS_SHOWN));
}

/* A table with a row for each of the busiest threads that `add_row` accepts. */
static void print_threads(const struct report *report, const char *heading,
                          const char *const *titles, bool (*applies)(const struct thread_figures *),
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
	print_rest(report, count, shown(report, count, THREADS_SHOWN));
}

static bool runs_python(const struct thread_figures *thread)
{
	return thread->gil;
}

static bool has_cpu_figures(const struct thread_figures *thread)
{
	return thread->has_cpu_time;
}

static void add_time_row(const struct report *report, struct terminal_table *table,
                         const char *name, const struct thread_figures *thread)
{
	uint64_t life = thread->end - thread->start;

	terminal_table_add(table, CELLS(name, amount(report, thread->holds.sum).text,
	                                format_share(thread->holds.sum, life).text,
	                                amount(report, thread->waits.sum).text,
	                                format_share(thread->waits.sum, life).text,
	                                amount(report, thread_released_ns(thread)).text,
	                                format_count(thread->takes).text,
	                                format_count(thread->waits.count).text));
}

static void add_spread_row(const struct report *report, struct terminal_table *table,
                           const char *name, const struct thread_figures *thread)
{
	terminal_table_add(table, CELLS(name, percentile(report, &thread->holds, 0.5).text,
	                                percentile(report, &thread->holds, 0.99).text,
	                                percentile(report, &thread->holds, 1).text,
	                                percentile(report, &thread->waits, 0.5).text,
	                                percentile(report, &thread->waits, 0.99).text,
	                                percentile(report, &thread->waits, 1).text));
}

static void add_cpu_row(const struct report *report, struct terminal_table *table, const char *name,
                        const struct thread_figures *thread)
{
	g_autoptr(GString) cpus = g_string_new(NULL);
	const uint32_t *list = thread->cpus ? (void *)thread->cpus->data : NULL;

	for (guint i = 0; list && i < thread->cpus->len; i++) {
		bool follows = i && list[i - 1] + 1 == list[i];
		if (!follows || i + 1 == thread->cpus->len || list[i] + 1 != list[i + 1])
			g_string_append_printf(cpus, "%s%u", follows ? "-" : i ? "," : "", list[i]);
	}
	terminal_table_add(table,
	                   CELLS(name, amount(report, thread->cpu_ns).text,
	                         amount_if(report, thread->has_runqueue, thread->runqueue_ns).text,
	                         amount_if(report, thread->gil, thread->held_off_cpu_ns).text,
	                         format_count(thread->migrations).text, cpus->str,
	                         catalog_text(report->catalog, thread->affinity)->text));
}

static void print_cpus(const struct report *report)
{
	bool exact = !g_strcmp0(fact(report, "cpu_source"), "perf");

	print_threads(report,
	              exact ? "CPUs, from the kernel's switch records and /proc"
	                    : "CPUs, from /proc alone: time held off the CPU is a lower bound",
	              CELLS("<thread", "on CPU", "runnable", "held off CPU", "moves", "<ran on",
	                    "<allowed"),
	              has_cpu_figures, add_cpu_row);
	if (fact(report, "cpu_source_reason"))
		terminal_wrap(report->terminal, STYLE_DIM, "  ", 2, "%s %s.",
		              exact ? "Partly from /proc alone:" : "No switch records:",
		              fact(report, "cpu_source_reason"));
}

void report_text(const struct terminal *terminal, const struct analysis *analysis,
                 const struct trace_info *info, const struct zoom *zoom,
                 const struct report_options *options)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct report report = { terminal, analysis, analysis->catalog, info, options,
		                 threads,  false };

	list_threads(&report);
	print_header(&report);
	print_findings(&report);
	print_stalls(&report);
	print_blame(&report);
	report_timeline(&report, zoom);
	print_threads(&report, info->ticks_only ? "Threads, in ticks" : "Threads",
	              CELLS("<thread", "held", "%", "waiting", "%", "released", "takes", "waits"),
	              runs_python, add_time_row);
	print_threads(&report, "Single holds and waits",
	              CELLS("<thread", "hold p50", "p99", "max", "wait p50", "p99", "max"),
	              runs_python, add_spread_row);
	print_gils(&report);
	print_cpus(&report);
}

void report_summary(const struct terminal *terminal, const struct analysis *analysis,
                    const struct trace_info *info)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct report report = {
		terminal, analysis, analysis->catalog, info, NULL, threads, false
	};
	g_autoptr(GString) kinds = g_string_new(NULL);

	list_threads(&report);
	print_header(&report);
	if (analysis->stalls->len) {
		g_autofree char *text = phrase_stall(
			analysis->catalog, &g_array_index(analysis->stalls, struct stall, 0));
		terminal_wrap(terminal, STYLE_BOLD, "Longest wait: ", 2, "%s", text);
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
