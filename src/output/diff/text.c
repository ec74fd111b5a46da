#include <math.h>
#include <string.h>

#include "output/diff/diff.h"
#include "output/text/phrases.h"

enum {
	ROWS_SHOWN = 10
};

struct printer {
	const struct diff_output *output;
	const struct diff *diff;
	const struct terminal *terminal;
	bool ticks_only, has_gil;
};

static struct label amount(const struct printer *printer, double value)
{
	return phrase_amount(printer->diff->sides[BEFORE].analysis->catalog, llround(value));
}

/* For each second, or for each thousand ticks. */
static double rate(const struct printer *printer, enum side side, uint64_t total)
{
	return diff_rate(printer->diff, side, total) / (printer->ticks_only ? 1e6 : 1);
}

static struct label change(double before, double after)
{
	struct label label = { "" };
	double ratio = after / (before ?: 1);

	if (!before || !after)
		g_strlcpy(label.text, after ? "new" : before ? "gone" : "", sizeof(label.text));
	else if (ratio >= 2 || ratio <= 0.1)
		g_snprintf(label.text, sizeof(label.text), "%.*fx %s",
		           ratio >= 2 && ratio<10, MAX(ratio, 1 / ratio), ratio> 1 ? "more"
		                                                                   : "less");
	else
		g_snprintf(label.text, sizeof(label.text),
		           fabs(ratio - 1) < 0.005 ? "0%%" : "%+.0f%%", (ratio - 1) * 100);
	return label;
}

static void add_amounts(const struct printer *printer, struct terminal_table *table,
                        const char *name, const double values[SIDES])
{
	terminal_table_add(table,
	                   CELLS(name, values[BEFORE] ? amount(printer, values[BEFORE]).text : "-",
	                         values[AFTER] ? amount(printer, values[AFTER]).text : "-",
	                         change(values[BEFORE], values[AFTER]).text));
}

static void add_rates(const struct printer *printer, struct terminal_table *table, const char *name,
                      uint64_t before, uint64_t after)
{
	add_amounts(printer, table, name,
	            (double[]){ rate(printer, BEFORE, before), rate(printer, AFTER, after) });
}

static void add_percentile(const struct printer *printer, struct terminal_table *table,
                           const char *name, const struct histogram *before,
                           const struct histogram *after, double share)
{
	add_amounts(printer, table, name,
	            (double[]){ histogram_percentile(before, share),
	                        histogram_percentile(after, share) });
}

static void add_waits(const struct printer *printer, struct terminal_table *table,
                      const struct histogram *before, const struct histogram *after,
                      const double recurring[SIDES])
{
	add_percentile(printer, table, "wait, median", before, after, 0.5);
	add_percentile(printer, table, "wait, p90", before, after, 0.9);
	add_percentile(printer, table, "wait, p99", before, after, 0.99);
	add_amounts(printer, table, "wait, recurring", recurring);
	add_percentile(printer, table, "wait, longest", before, after, 1);
}

static struct terminal_table *start_table(const struct printer *printer, const char *title,
                                          const char *subject)
{
	g_autofree char *per = g_strconcat(
		title, printer->ticks_only ? ", in each 1,000 ticks" : ", in each second", NULL);

	terminal_heading(printer->terminal, per);
	return terminal_table_create(CELLS(subject, "before", "after", "change"));
}

static void print_gil(const struct printer *printer)
{
	const struct diff_side *sides = printer->diff->sides;
	const struct totals *before = &sides[BEFORE].totals, *after = &sides[AFTER].totals;
	struct terminal_table *table = start_table(printer, "The GIL", "<");

	add_rates(printer, table, "waiting", before->waits.sum, after->waits.sum);
	add_rates(printer, table, "  while nobody held it", sides[BEFORE].analysis->handover_ns,
	          sides[AFTER].analysis->handover_ns);
	add_rates(printer, table, "holding", before->holds.sum, after->holds.sum);
	terminal_table_print(table, printer->terminal);

	terminal_heading(printer->terminal, "Single waits for the GIL, and holds");
	table = terminal_table_create(CELLS("<", "before", "after", "change"));
	add_waits(printer, table, &before->waits, &after->waits,
	          (double[]){ sides[BEFORE].recurring_wait, sides[AFTER].recurring_wait });
	add_percentile(printer, table, "hold, p99", &before->holds, &after->holds, 0.99);
	add_percentile(printer, table, "hold, longest", &before->holds, &after->holds, 1);
	terminal_table_print(table, printer->terminal);
}

static void print_blocked(const struct printer *printer)
{
	static const char *const names[STATE_COUNT] = {
		[STATE_LOCK] = "for locks and pools",      [STATE_WORLD] = "in a stopped world",
		[STATE_SIGNAL] = "for other threads",      [STATE_IO] = "for I/O",
		[STATE_SLEEP] = "asleep in a loop's turn",
	};
	const struct diff_side *before = &printer->diff->sides[BEFORE],
			       *after = &printer->diff->sides[AFTER];
	struct terminal_table *table = start_table(
		printer,
		printer->has_gil ? "Other waiting that is not idle" : "Waiting that is not idle",
		"<");

	for (size_t i = 0; i < G_N_ELEMENTS(blocked_states); i++) {
		enum thread_state state = blocked_states[i];
		if (state == STATE_LOCK || before->totals.blocked.ns[state] ||
		    after->totals.blocked.ns[state])
			add_rates(printer, table, names[state], before->totals.blocked.ns[state],
			          after->totals.blocked.ns[state]);
	}
	terminal_table_print(table, printer->terminal);
	if (!before->blocked->waits.count && !after->blocked->waits.count)
		return;

	terminal_heading(printer->terminal, "Single waits for a lock, a pool or a stopped world");
	table = terminal_table_create(CELLS("<", "before", "after", "change"));
	add_waits(printer, table, &before->blocked->waits, &after->blocked->waits,
	          (double[]){ before->recurring_lock_wait, after->recurring_lock_wait });
	terminal_table_print(table, printer->terminal);
}

static void finish_table(const struct printer *printer, struct terminal_table *table, guint rows)
{
	terminal_table_print(table, printer->terminal);
	if (rows > ROWS_SHOWN)
		terminal_wrap(printer->terminal, NULL, "  ", 2,
		              "and %s that changed less; --json has all",
		              format_count(rows - ROWS_SHOWN).text);
}

static void print_pools(const struct printer *printer)
{
	const GArray *pools = printer->diff->pools;

	if (!pools->len)
		return;
	struct terminal_table *table = start_table(printer, "Waiting suffered", "<thread");
	for (guint i = 0; i < MIN(pools->len, ROWS_SHOWN); i++) {
		const struct pool_pair *pool = &g_array_index(pools, struct pool_pair, i);
		uint32_t before = pool->totals[BEFORE].threads, after = pool->totals[AFTER].threads;
		g_autofree char *name =
			MAX(before, after) == 1
				? g_strdup(pool->name)
				: g_strdup_printf(before == after ? "%s (%u)" : "%s (%u, then %u)",
		                                  pool->name, before, after);
		add_rates(printer, table, name, totals_waiting(&pool->totals[BEFORE]),
		          totals_waiting(&pool->totals[AFTER]));
	}
	finish_table(printer, table, pools->len);
}

/* "app.py:12 (was 9) export" */
static char *name_site(const struct printer *printer, const struct site_pair *pair)
{
	enum side side = pair->blame[AFTER] ? AFTER : BEFORE;
	const struct catalog *catalog = printer->diff->sides[side].analysis->catalog;
	const struct frame_entry *frame = catalog_frame(catalog, pair->blame[side]->site);
	g_autofree char *place = catalog_place(catalog, pair->blame[side]->site);
	GString *name = g_string_new(place);

	if (pair->blame[BEFORE]) {
		const struct catalog *old = printer->diff->sides[BEFORE].analysis->catalog;
		uint32_t line = catalog_frame(old, pair->blame[BEFORE]->site)->line;
		if (line != frame->line)
			g_string_append_printf(name, " (was %u)", line);
	}
	g_string_append_printf(name, " %s", frame->function);
	return g_string_free(name, FALSE);
}

static void print_sites(const struct printer *printer, const char *title, const GArray *sites)
{
	if (!sites->len || printer->ticks_only)
		return;
	struct terminal_table *table = start_table(printer, title, "<line");
	for (guint i = 0; i < MIN(sites->len, ROWS_SHOWN); i++) {
		const struct site_pair *pair = &g_array_index(sites, struct site_pair, i);
		g_autofree char *name = name_site(printer, pair);
		add_rates(printer, table, name, site_pair_wait(pair, BEFORE),
		          site_pair_wait(pair, AFTER));
	}
	finish_table(printer, table, sites->len);
}

static void print_findings(const struct printer *printer)
{
	const GArray *findings = printer->diff->findings;

	if (findings->len)
		terminal_heading(printer->terminal, "Findings");
	for (guint i = 0; i < findings->len; i++) {
		const struct finding_pair *pair = &g_array_index(findings, struct finding_pair, i);
		const struct finding *before = pair->finding[BEFORE], *after = pair->finding[AFTER];
		if (after)
			terminal_wrap(printer->terminal, before ? STYLE_YELLOW : STYLE_RED,
			              before ? "  still  " : "  new    ", 9, "%s: %s", pair->kind,
			              after->text);
		else if (before)
			terminal_wrap(printer->terminal, STYLE_GREEN, "  gone   ", 9, "%s: %s",
			              pair->kind, before->text);
	}
}

static void print_side(const struct printer *printer, enum side which)
{
	const struct diff_side *side = &printer->diff->sides[which];
	g_auto(GStrv) gaps = phrase_gaps(side->analysis, printer->output->infos[which]);

	terminal_wrap(printer->terminal, STYLE_BOLD, which == BEFORE ? "before  " : "after   ", 8,
	              "%s: %s, %u thread%s", printer->output->paths[which],
	              amount(printer, side->duration).text, side->totals.threads,
	              side->totals.threads == 1 ? "" : "s");
	for (char **gap = gaps; *gap; gap++)
		terminal_wrap(printer->terminal, NULL, "        ", 8, "%s", *gap);
}

static void print_verdict(const struct printer *printer, const struct verdict *verdict)
{
	static const char *const names[MEASURES] = {
		"Waiting for the GIL in each second", "The recurring wait for the GIL",
		"Waiting for locks and other threads in each second",
		"The recurring wait for a lock"
	};

	terminal_heading(printer->terminal, verdict->regressed ? "Regression" : "No regression");
	for (enum measure measure = 0; measure < MEASURES; measure++) {
		const struct check *check = &verdict->checks[measure];
		if (!printer->has_gil && measure < MEASURE_HELD_UP)
			continue;
		bool failed = check->values[AFTER] > check->limit;
		terminal_wrap(printer->terminal, failed ? STYLE_RED : STYLE_GREEN,
		              failed ? "  fail   " : "  pass   ", 9,
		              "%s went from %s to %s; the limit is %s.", names[measure],
		              amount(printer, check->values[BEFORE]).text,
		              amount(printer, check->values[AFTER]).text,
		              amount(printer, check->limit).text);
	}
}

void diff_print(const struct diff_output *output, const struct terminal *terminal)
{
	const struct diff *diff = output->diff;
	struct printer printer = { output, diff, terminal, output->infos[BEFORE]->ticks_only,
		                   analysis_has_gil(diff->sides[BEFORE].analysis) ||
		                           analysis_has_gil(diff->sides[AFTER].analysis) };

	print_side(&printer, BEFORE);
	print_side(&printer, AFTER);
	if (printer.has_gil)
		print_gil(&printer);
	if (!printer.ticks_only)
		print_blocked(&printer);
	print_pools(&printer);
	print_sites(&printer, "Waiting for the GIL caused", diff->sites);
	print_sites(&printer, printer.has_gil ? "Other waiting caused" : "Waiting caused",
	            diff->culprits);
	print_findings(&printer);
	if (output->verdict)
		print_verdict(&printer, output->verdict);
}
