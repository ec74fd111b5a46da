/* The report's main part: where the threads' time went, by state and by line. */
#include "analysis/rules/wording.h"
#include "analysis/thread_pools.h"
#include "output/report/parts.h"

/* A line with less than this, and than a hundredth of the threads' work, is no evidence. */
#define WORTH_A_LINE NS_PER_MS

enum {
	WAITS_SHOWN = 5,
	LINES_SHOWN = 6,
};

const char *const report_state_titles[STATE_COUNT] = {
	"run", "spin", "no CPU", "GIL", "lock", "stop", "signal", "I/O", "sleep", "unknown",
};

static struct label share_or_blank(uint64_t part, uint64_t whole)
{
	return part ? format_share(part, whole) : (struct label){ "-" };
}

/* The states that take a hundredth of some row. Returns how many. */
static int choose_states(const GPtrArray *pools, guint rows, enum thread_state *states)
{
	int count = 0;

	for (int state = 0; state < STATE_COUNT; state++) {
		bool matters = state == STATE_RUNNING;
		for (guint i = 0; i < rows; i++) {
			const struct thread_pool *pool = pools->pdata[i];
			matters |=
				pool->time.ns[state] && pool->time.ns[state] >= pool->life_ns / 100;
		}
		if (matters)
			states[count++] = state;
	}
	return count;
}

void report_time(const struct report *report)
{
	g_autoptr(GPtrArray) pools = thread_pools(report->analysis);
	guint rows = shown(report, pools->len, THREADS_SHOWN);
	enum thread_state states[STATE_COUNT];
	int count = choose_states(pools, rows, states);
	const char *cells[STATE_COUNT + 4] = { "<thread", "time" };
	bool sampled = false;

	if (report->info->ticks_only || !rows)
		return;
	for (int i = 0; i < count; i++)
		cells[2 + i] = report_state_titles[states[i]];
	cells[2 + count] = "(idle)";

	struct terminal_table *table = terminal_table_create(cells);
	for (guint row = 0; row < rows; row++) {
		const struct thread_pool *pool = pools->pdata[row];
		struct label life = format_duration(pool->life_ns), shares[STATE_COUNT + 1];
		g_autofree char *name =
			pool->threads > 1
				? g_strdup_printf("%s %s", format_count(pool->threads).text,
		                                  pool->name)
				: g_strdup(pool->name);

		cells[0] = name;
		cells[1] = life.text;
		for (int i = 0; i <= count; i++) {
			shares[i] = share_or_blank(i < count ? pool->time.ns[states[i]]
			                                     : pool->time.idle_ns,
			                           pool->life_ns);
			cells[2 + i] = shares[i].text;
		}
		terminal_table_add(table, cells);
		sampled |= pool->time.sampled;
	}
	terminal_heading(report->terminal, "Where the time went");
	terminal_table_print(table, report->terminal);
	report_rest(report, pools->len, rows);
	if (sampled)
		terminal_wrap(report->terminal, STYLE_DIM, "  ", 2,
		              "Running and waiting for a CPU are the kernel's figures. Spinning "
		              "and the kinds of waiting outside Python are divided by samples.");
}

static bool is_worth_a_line(const struct report *report, uint64_t ns)
{
	return report->options->all ||
	       ns >= MAX(WORTH_A_LINE, thread_time_occupied(&report->time) / 100);
}

static void print_wait(const struct report *report, const struct wait_row *row)
{
	const struct analysis *analysis = report->analysis;
	const struct span *wait = &row->longest;
	bool sampled = catalog_resource(report->catalog, wait->resource)->flags & RESOURCE_SAMPLED;
	g_autofree char *lead = g_strdup_printf("  %s%s: ", sampled ? "about " : "",
	                                        format_duration(row->sum.total).text);
	g_autofree char *object = describe_object(analysis, wait->resource);
	g_autofree char *at = describe_site(analysis, wait->stack);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "for %s at %s", object, at);
	if (!sampled)
		g_string_append_printf(text, ", %s %s", format_times_for(row->sum.count).text,
		                       format_duration(row->sum.largest).text);
	g_string_append(text, wait->flags & SPAN_IDLE ? " (idle)." : ".");
	if (wait->responsible) {
		g_autofree char *chain = describe_chain(analysis, wait);
		g_string_append_printf(text, " Meanwhile %s %s.",
		                       catalog_thread_name(report->catalog, wait->responsible),
		                       chain);
	}
	terminal_wrap(report->terminal, STYLE_BOLD, lead, 4, "%s", text->str);
	report_stack(report, "The waiter", wait->stack);
	report_stack(report, "The culprit", wait->culprit_stack);
}

void report_waits(const struct report *report)
{
	const GPtrArray *waits = report->analysis->waits;
	guint count = 0;

	for (guint i = 0; i < waits->len; i++) {
		const struct wait_row *row = waits->pdata[i];
		if (!is_worth_a_line(report, row->sum.total) ||
		    (row->longest.flags & SPAN_IDLE && !report->options->all))
			continue;
		if (!count++)
			terminal_heading(report->terminal,
			                 "Waiting for locks, other threads and I/O, by line");
		if (count == shown(report, count, WAITS_SHOWN))
			print_wait(report, row);
	}
	report_rest(report, count, shown(report, count, WAITS_SHOWN));
}

void report_running(const struct report *report)
{
	const GPtrArray *lines = report->analysis->running;
	guint count = 0;

	/* One sample proves nothing. */
	while (count < lines->len &&
	       is_worth_a_line(report, ((struct sum *)lines->pdata[count])->total) &&
	       (report->options->all || ((struct sum *)lines->pdata[count])->count > 1))
		count++;
	if (!count)
		return;

	struct terminal_table *table =
		terminal_table_create(CELLS("share", "running", "samples", "<line", "<source"));
	for (guint i = 0; i < shown(report, count, LINES_SHOWN); i++) {
		const struct line_row *row = lines->pdata[i];
		uint32_t site = catalog_site(report->catalog, row->stack);
		g_autofree char *line = report_line(report, site);
		terminal_table_add(
			table,
			CELLS(format_share(row->sum.total, report->time.ns[STATE_RUNNING]).text,
		              format_duration(row->sum.total).text,
		              format_count(row->sum.count).text, line,
		              catalog_frame(report->catalog, site)->source));
	}
	terminal_heading(report->terminal, "Running, by line, from samples");
	terminal_table_print(table, report->terminal);
	report_rest(report, count, shown(report, count, LINES_SHOWN));
	for (guint i = 0; i < shown(report, count, LINES_SHOWN); i++) {
		const struct line_row *row = lines->pdata[i];
		g_autofree char *place =
			catalog_place(report->catalog, catalog_site(report->catalog, row->stack));
		report_stack(report, place, row->stack);
	}
}
