/* The report's parts about the GIL. */
#include "analysis/rules/wording.h"
#include "output/report/parts.h"
#include "output/text/phrases.h"

enum {
	STALLS_SHOWN = 4,
	SITES_SHOWN = 6,
	GILS_SHOWN = 6,
};

/* Every threaded program has waits of microseconds, and they are evidence of nothing. */
static bool is_noticeable(const struct report *report, uint64_t wait)
{
	return report->info->ticks_only || wait >= NS_PER_MS;
}

/* Whether the waiting for the GIL is enough to be part of the answer. */
static bool gil_matters(const struct report *report)
{
	const struct analysis *analysis = report->analysis;
	uint64_t longest = analysis->stalls->len
	                           ? g_array_index(analysis->stalls, struct stall, 0).wait_ns
	                           : 0;

	return (report->info->ticks_only && longest) || longest >= 10 * NS_PER_MS ||
	       analysis->wait_ns >= MAX(NS_PER_MS, thread_time_occupied(&report->time) / 50);
}

static struct label percentile(const struct report *report, const struct histogram *of,
                               double share)
{
	return report_amount_if(report, of->count, histogram_percentile(of, share));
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
		                         ? "Longest waits for the GIL"
		                         : "Longest waits for the GIL, one for each pair of lines");
	for (guint i = 0, printed = 0;
	     i < stalls->len && printed < shown(report, stalls->len, STALLS_SHOWN); i++) {
		const struct stall *stall = &g_array_index(stalls, struct stall, i);
		if (!report->options->all &&
		    (repeats_earlier(report, stall) || !is_noticeable(report, stall->wait_ns)))
			continue;
		g_autofree char *text = phrase_stall(report->catalog, stall);
		g_autofree char *lead = g_strdup_printf(
			"  at %s: ", phrase_moment(report->catalog, stall->start).text);
		terminal_wrap(report->terminal, STYLE_DIM, lead, 4, "%s", text);
		report_stack(report, "The waiter", stall->stack);
		report_stack(report, "The holder", stall->culprit_stack);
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
		g_autofree char *line = report_line(report, blame->site);
		terminal_table_add(
			table,
			CELLS(format_share(blame->wait_ns, analysis->wait_ns).text,
		              format_duration(blame->wait_ns).text,
		              report_amount_if(report, blame->max_hold_ns, blame->max_hold_ns).text,
		              line, frame->source));
	}
	terminal_table_add(table, CELLS(format_share(analysis->handover_ns, analysis->wait_ns).text,
	                                format_duration(analysis->handover_ns).text, "-",
	                                "hand-over", "(nobody held it)"));
	terminal_table_print(table, report->terminal);
	report_rest(report, analysis->blame->len, count);
	if (json_object_get(catalog_facts(report->catalog), "samples_refused"))
		terminal_wrap(
			report->terminal, STYLE_DIM, "  ", 2,
			"Reading the program's memory was refused, so these are the lines where "
			"holds ended. Before a sleep or system call, look at the code that leads "
			"to it.");
	for (guint i = 0; i < count; i++) {
		const struct blame *blame = &g_array_index(analysis->blame, struct blame, i);
		g_autofree char *place = catalog_place(report->catalog, blame->site);
		report_stack(report, place, blame->stack);
	}
}

static void print_spread(const struct report *report, const char *title, const struct histogram *of)
{
	if (of->count)
		terminal_wrap(report->terminal, NULL, "    ", 6,
		              "%s %s%s: p50 %s, p90 %s, p99 %s, max %s",
		              format_count(of->count).text, title, plural(of->count),
		              percentile(report, of, 0.5).text, percentile(report, of, 0.9).text,
		              percentile(report, of, 0.99).text,
		              report_amount(report, of->max).text);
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
	if (gil->forecast.known && gil_matters(report)) {
		g_autofree char *forecast = describe_forecast(report->analysis, &gil->forecast);
		terminal_wrap(report->terminal, NULL, "    ", 6,
		              "%s That leaves out contention for objects that the threads share, "
		              "and a free-threaded build's slower single thread.",
		              forecast);
	}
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
	report_rest(report, gils->len, shown(report, gils->len, GILS_SHOWN));
}

static bool runs_python(const struct thread_figures *thread)
{
	return thread->gil;
}

static void add_time_row(const struct report *report, struct terminal_table *table,
                         const char *name, const struct thread_figures *thread)
{
	uint64_t life = thread_life(thread);

	terminal_table_add(table, CELLS(name, report_amount(report, thread->holds.sum).text,
	                                format_share(thread->holds.sum, life).text,
	                                report_amount(report, thread->waits.sum).text,
	                                format_share(thread->waits.sum, life).text,
	                                report_amount(report, thread_released_ns(thread)).text,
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

const struct stall *report_longest_stall(const struct report *report)
{
	const struct stall *longest = (void *)report->analysis->stalls->data;

	return gil_matters(report) && is_noticeable(report, longest->wait_ns) ? longest : NULL;
}

void report_gil_waits(const struct report *report)
{
	if (report->options->all || report_longest_stall(report))
		print_stalls(report);
	if (report->options->all || gil_matters(report))
		print_blame(report);
}

void report_gil_figures(const struct report *report)
{
	report_threads(report,
	               report->info->ticks_only ? "Threads, in ticks" : "Threads and the GIL",
	               CELLS("<thread", "held", "%", "waiting", "%", "released", "takes", "waits"),
	               runs_python, add_time_row);
	if (report->options->all || gil_matters(report))
		report_threads(report, "Single holds and waits",
		               CELLS("<thread", "hold p50", "p99", "max", "wait p50", "p99", "max"),
		               runs_python, add_spread_row);
	print_gils(report);
}
