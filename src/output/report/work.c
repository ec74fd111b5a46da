/* The report's sections on event loops and on marked spans. */
#include "analysis/rules/wording.h"
#include "output/report/parts.h"
#include "output/text/phrases.h"

enum {
	LOOPS_SHOWN = 6,
	TURNS_SHOWN = 3,
	NAMES_SHOWN = 10,
	OUTLIERS_SHOWN = 3,
};

static uint64_t length_of(const struct work *work)
{
	return work->end - work->start;
}

static struct label percentile(const struct report *report, const struct histogram *of,
                               double share)
{
	return report_amount_if(report, of->count, histogram_percentile(of, share));
}

static void print_work(const struct report *report, const struct work *work,
                       const struct cause *cause, const char *text)
{
	g_autofree char *lead =
		g_strdup_printf("  at %s: ", phrase_moment(report->catalog, work->start).text);

	terminal_wrap(report->terminal, STYLE_DIM, lead, 4, "%s", text);
	report_stack(report, "Its stack", cause ? cause->stack : 0);
	report_stack(report, "The culprit",
	             cause && cause->culprit_stack != cause->stack ? cause->culprit_stack : 0);
}

static void print_turn(const struct report *report, const struct work *turn)
{
	const struct cause *cause = causes_largest(&turn->causes);
	g_autofree char *thread = thread_label(report, turn->thread);
	g_autofree char *what = cause ? describe_work_cause(report->analysis, turn, cause) : NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "a turn in %s took %s%s", thread, turn->cut ? "at least " : "",
	                format_duration(length_of(turn)).text);
	if (cause)
		g_string_append_printf(text, ", %s of it %s", format_duration(cause->ns).text,
		                       what);
	if (turn->late_ns)
		g_string_append_printf(text, ". Other work was at least %s late.",
		                       format_duration(turn->late_ns).text);
	else
		g_string_append(text, ". Nothing was seen to be late.");
	print_work(report, turn, cause, text->str);
}

static int longest_first(gconstpointer left, gconstpointer right)
{
	uint64_t a = length_of(*(struct work *const *)left),
		 b = length_of(*(struct work *const *)right);
	return (a < b) - (a > b);
}

static uint32_t site_of(const struct work *turn)
{
	return turn->causes.count ? causes_largest(&turn->causes)->site : 0;
}

/* Unless all are wanted, only those that made something late, and one for each line. */
static void print_turns(const struct report *report, GPtrArray *turns)
{
	g_autoptr(GHashTable) sites = g_hash_table_new(NULL, NULL);

	g_ptr_array_sort(turns, longest_first);
	for (guint i = 0; i < turns->len; i++)
		if (report->options->all ||
		    (turn_is_stall(turns->pdata[i]) && g_hash_table_size(sites) < TURNS_SHOWN &&
		     g_hash_table_add(sites, GUINT_TO_POINTER(site_of(turns->pdata[i])))))
			print_turn(report, turns->pdata[i]);
}

void report_loops(const struct report *report)
{
	g_autoptr(GPtrArray) loops = sums_ranked(report->analysis->work.loops),
			     turns = g_ptr_array_new();
	guint rows = shown(report, loops->len, LOOPS_SHOWN);

	if (!rows)
		return;
	struct terminal_table *table = terminal_table_create(
		CELLS("<thread", "<loop", "busy", "%", "turns", "p50", "p99", "longest"));
	for (guint i = 0; i < loops->len; i++) {
		const struct loop_figures *loop = loops->pdata[i];
		g_autofree char *thread = thread_label(report, loop->busy.key.ids[0]);

		for (guint each = 0; each < loop->stalls->len; each++)
			g_ptr_array_add(turns, &g_array_index(loop->stalls, struct work, each));
		if (i < rows)
			terminal_table_add(
				table,
				CELLS(thread,
			              catalog_resource(report->catalog, loop->resource)->type,
			              format_duration(loop->busy.total).text,
			              format_share(loop->busy.total, loop->end - loop->start).text,
			              format_count(loop->turns.count).text,
			              percentile(report, &loop->turns, 0.5).text,
			              percentile(report, &loop->turns, 0.99).text,
			              percentile(report, &loop->turns, 1).text));
	}
	terminal_heading(report->terminal, "Event loops");
	terminal_table_print(table, report->terminal);
	report_rest(report, loops->len, rows);
	print_turns(report, turns);
}

/* "lock 62%, run 30%" */
static char *largest_states(const struct thread_time *time, uint64_t whole)
{
	struct thread_time left = *time;
	GString *text = g_string_new(NULL);

	for (int listed = 0; listed < 2; listed++) {
		int most = 0;
		for (int state = 0; state < STATE_COUNT; state++)
			most = left.ns[state] > left.ns[most] ? state : most;
		if (left.ns[most] <= whole / 20)
			break;
		g_string_append_printf(text, "%s%s %s", listed ? ", " : "",
		                       report_state_titles[most],
		                       format_share(left.ns[most], whole).text);
		left.ns[most] = 0;
	}
	return g_string_free(text, FALSE);
}

static void print_slow_span(const struct report *report, const struct mark_figures *mark,
                            const struct work *span)
{
	const struct work *median = mark->lengths.count > 1 ? mark_median(mark) : NULL;
	uint64_t usual_ns;
	const struct cause *cause = work_difference(span, median, &usual_ns);
	g_autofree char *what = cause ? describe_work_cause(report->analysis, span, cause) : NULL;
	g_autofree char *thread = thread_label(report, span->thread);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "'%s' took %s%s in %s",
	                catalog_resource(report->catalog, span->resource)->name,
	                span->cut ? "at least " : "", format_duration(length_of(span)).text,
	                thread);
	if (median)
		g_string_append_printf(text, ", against a median of %s",
		                       percentile(report, &mark->lengths, 0.5).text);
	if (cause)
		g_string_append_printf(text, ". It spent %s %s", format_duration(cause->ns).text,
		                       what);
	if (cause && median)
		g_string_append_printf(text, ". The median spent %s on that",
		                       usual_ns ? format_duration(usual_ns).text : "no time");
	g_string_append_c(text, '.');
	print_work(report, span, cause, text->str);
}

static uint64_t beyond_median(const struct mark_figures *mark)
{
	return mark->sum.largest -
	       (mark->lengths.count > 1 ? histogram_percentile(&mark->lengths, 0.5) : 0);
}

static int worst_outlier_first(gconstpointer left, gconstpointer right)
{
	uint64_t a = beyond_median(*(struct mark_figures *const *)left),
		 b = beyond_median(*(struct mark_figures *const *)right);
	return (a < b) - (a > b);
}

/* Beside the slowest, which is shown first. */
static bool is_news(const struct mark_figures *mark, const struct work *span)
{
	uint64_t usual_ns;
	const struct cause *cause = work_difference(span, mark_median(mark), &usual_ns);
	const struct cause *first = work_difference((const struct work *)mark->slowest->data,
	                                            mark_median(mark), &usual_ns);

	return length_of(span) >= mark->sum.largest / 4 && cause && first &&
	       (cause->culprit_site != first->culprit_site || cause->state != first->state);
}

void report_spans(const struct report *report)
{
	g_autoptr(GPtrArray) marks = sums_ranked(report->analysis->work.marks);
	guint rows = shown(report, marks->len, NAMES_SHOWN);

	if (!rows)
		return;
	struct terminal_table *table = terminal_table_create(
		CELLS("<name", "count", "p50", "p99", "max", "<where the time went"));
	for (guint i = 0; i < rows; i++) {
		const struct mark_figures *mark = marks->pdata[i];
		g_autofree char *states = largest_states(&mark->time, mark->sum.total);

		terminal_table_add(
			table, CELLS(catalog_resource(report->catalog, mark->sum.key.ids[0])->name,
		                     format_count(mark->sum.count).text,
		                     percentile(report, &mark->lengths, 0.5).text,
		                     percentile(report, &mark->lengths, 0.99).text,
		                     percentile(report, &mark->lengths, 1).text, states));
	}
	terminal_heading(report->terminal, "Spans");
	terminal_table_print(table, report->terminal);
	report_rest(report, marks->len, rows);

	terminal_heading(report->terminal, "What the slowest spans did");
	g_ptr_array_sort(marks, worst_outlier_first);
	for (guint i = 0; i < shown(report, marks->len, OUTLIERS_SHOWN); i++) {
		const struct mark_figures *mark = marks->pdata[i];
		for (guint each = 0;
		     each < shown(report, mark->slowest->len, marks->len == 1 ? OUTLIERS_SHOWN : 1);
		     each++) {
			const struct work *span = &g_array_index(mark->slowest, struct work, each);
			if (!each || report->options->all || is_news(mark, span))
				print_slow_span(report, mark, span);
		}
	}
}
