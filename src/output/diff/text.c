#include <math.h>
#include <string.h>

#include "output/diff/diff.h"
#include "output/text/phrases.h"

enum {
	ROWS_SHOWN = 10
};

struct sheet {
	const struct diff_output *output;
	const struct diff *diff;
	const struct page *page;
	bool ticks_only;
};

static struct label amount(const struct sheet *sheet, double value)
{
	return phrase_amount(sheet->diff->sides[BEFORE].analysis->catalog, llround(value));
}

/* For each second, or for each thousand ticks. */
static double rate(const struct sheet *sheet, enum side side, uint64_t total)
{
	return diff_rate(sheet->diff, side, total) / (sheet->ticks_only ? 1e6 : 1);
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

static void add_amounts(const struct sheet *sheet, struct page_table *table, const char *name,
                        const double values[SIDES])
{
	page_table_add(table, CELLS(name, values[BEFORE] ? amount(sheet, values[BEFORE]).text : "-",
	                            values[AFTER] ? amount(sheet, values[AFTER]).text : "-",
	                            change(values[BEFORE], values[AFTER]).text));
}

static void add_rates(const struct sheet *sheet, struct page_table *table, const char *name,
                      uint64_t before, uint64_t after)
{
	add_amounts(sheet, table, name,
	            (double[]){ rate(sheet, BEFORE, before), rate(sheet, AFTER, after) });
}

static void add_percentile(const struct sheet *sheet, struct page_table *table, const char *name,
                           const struct histogram *before, const struct histogram *after,
                           double share)
{
	add_amounts(sheet, table, name,
	            (double[]){ histogram_percentile(before, share),
	                        histogram_percentile(after, share) });
}

static struct page_table *start_table(const struct sheet *sheet, const char *title,
                                      const char *subject)
{
	g_autofree char *per = g_strconcat(
		title, sheet->ticks_only ? ", in each 1,000 ticks" : ", in each second", NULL);

	page_heading(sheet->page, per);
	return page_table_create(CELLS(subject, "before", "after", "change"));
}

static void print_totals(const struct sheet *sheet)
{
	const struct diff_side *sides = sheet->diff->sides;
	const struct totals *before = &sides[BEFORE].totals, *after = &sides[AFTER].totals;
	struct page_table *table = start_table(sheet, "The GIL", "<");

	add_rates(sheet, table, "waiting", before->waits.sum, after->waits.sum);
	add_rates(sheet, table, "  while nobody held it", sides[BEFORE].analysis->handover_ns,
	          sides[AFTER].analysis->handover_ns);
	add_rates(sheet, table, "holding", before->holds.sum, after->holds.sum);
	page_table_print(table, sheet->page);

	page_heading(sheet->page, "Single waits and holds");
	table = page_table_create(CELLS("<", "before", "after", "change"));
	add_percentile(sheet, table, "wait, median", &before->waits, &after->waits, 0.5);
	add_percentile(sheet, table, "wait, p90", &before->waits, &after->waits, 0.9);
	add_percentile(sheet, table, "wait, p99", &before->waits, &after->waits, 0.99);
	add_amounts(sheet, table, "wait, recurring",
	            (double[]){ sides[BEFORE].recurring_wait, sides[AFTER].recurring_wait });
	add_percentile(sheet, table, "wait, longest", &before->waits, &after->waits, 1);
	add_percentile(sheet, table, "hold, p99", &before->holds, &after->holds, 0.99);
	add_percentile(sheet, table, "hold, longest", &before->holds, &after->holds, 1);
	page_table_print(table, sheet->page);
}

static void finish_table(const struct sheet *sheet, struct page_table *table, guint rows)
{
	page_table_print(table, sheet->page);
	if (rows > ROWS_SHOWN)
		page_wrap(sheet->page, NULL, "  ", 2, "and %s that changed less; --json has all",
		          format_count(rows - ROWS_SHOWN).text);
}

static void print_pools(const struct sheet *sheet)
{
	const GArray *pools = sheet->diff->pools;

	if (!pools->len)
		return;
	struct page_table *table = start_table(sheet, "Waiting suffered", "<thread");
	for (guint i = 0; i < MIN(pools->len, ROWS_SHOWN); i++) {
		const struct pool_pair *pool = &g_array_index(pools, struct pool_pair, i);
		uint32_t before = pool->totals[BEFORE].threads, after = pool->totals[AFTER].threads;
		g_autofree char *name =
			MAX(before, after) == 1
				? g_strdup(pool->name)
				: g_strdup_printf(before == after ? "%s (%u)" : "%s (%u, then %u)",
		                                  pool->name, before, after);
		add_rates(sheet, table, name, pool->totals[BEFORE].waits.sum,
		          pool->totals[AFTER].waits.sum);
	}
	finish_table(sheet, table, pools->len);
}

/* "app.py:12 (was 9) export" */
static char *name_site(const struct sheet *sheet, const struct site_pair *pair)
{
	enum side side = pair->blame[AFTER] ? AFTER : BEFORE;
	const struct catalog *catalog = sheet->diff->sides[side].analysis->catalog;
	const struct frame_entry *frame = catalog_frame(catalog, pair->blame[side]->site);
	g_autofree char *place = catalog_place(catalog, pair->blame[side]->site);
	GString *name = g_string_new(place);

	if (pair->blame[BEFORE]) {
		const struct catalog *old = sheet->diff->sides[BEFORE].analysis->catalog;
		uint32_t line = catalog_frame(old, pair->blame[BEFORE]->site)->line;
		if (line != frame->line)
			g_string_append_printf(name, " (was %u)", line);
	}
	g_string_append_printf(name, " %s", frame->function);
	return g_string_free(name, FALSE);
}

static void print_sites(const struct sheet *sheet)
{
	const GArray *sites = sheet->diff->sites;

	if (!sites->len || sheet->ticks_only)
		return;
	struct page_table *table = start_table(sheet, "Waiting caused", "<line");
	for (guint i = 0; i < MIN(sites->len, ROWS_SHOWN); i++) {
		const struct site_pair *pair = &g_array_index(sites, struct site_pair, i);
		g_autofree char *name = name_site(sheet, pair);
		add_rates(sheet, table, name, site_pair_wait(pair, BEFORE),
		          site_pair_wait(pair, AFTER));
	}
	finish_table(sheet, table, sites->len);
}

static void print_findings(const struct sheet *sheet)
{
	const GArray *findings = sheet->diff->findings;

	if (findings->len)
		page_heading(sheet->page, "Findings");
	for (guint i = 0; i < findings->len; i++) {
		const struct finding_pair *pair = &g_array_index(findings, struct finding_pair, i);
		const struct finding *before = pair->finding[BEFORE], *after = pair->finding[AFTER];
		if (after)
			page_wrap(sheet->page, before ? STYLE_YELLOW : STYLE_RED,
			          before ? "  still  " : "  new    ", 9, "%s: %s", pair->kind,
			          after->text);
		else if (before)
			page_wrap(sheet->page, STYLE_GREEN, "  gone   ", 9, "%s: %s", pair->kind,
			          before->text);
	}
}

static void print_side(const struct sheet *sheet, enum side which)
{
	const struct diff_side *side = &sheet->diff->sides[which];
	g_auto(GStrv) gaps = phrase_gaps(side->analysis, sheet->output->infos[which]);
	g_autofree char *no_gil = phrase_no_gil(side->analysis);

	page_wrap(sheet->page, STYLE_BOLD, which == BEFORE ? "before  " : "after   ", 8,
	          "%s: %s, %u thread%s", sheet->output->paths[which],
	          amount(sheet, side->duration).text, side->totals.threads,
	          side->totals.threads == 1 ? "" : "s");
	if (no_gil)
		page_wrap(sheet->page, NULL, "        ", 8, "%s", no_gil);
	for (char **gap = gaps; *gap; gap++)
		page_wrap(sheet->page, NULL, "        ", 8, "%s", *gap);
}

static void print_verdict(const struct sheet *sheet, const struct verdict *verdict)
{
	static const char *const names[MEASURES] = { "Waiting in each second",
		                                     "The recurring wait" };

	page_heading(sheet->page, verdict->regressed ? "Regression" : "No regression");
	for (enum measure measure = 0; measure < MEASURES; measure++) {
		const struct check *check = &verdict->checks[measure];
		bool failed = check->values[AFTER] > check->limit;
		page_wrap(sheet->page, failed ? STYLE_RED : STYLE_GREEN,
		          failed ? "  fail   " : "  pass   ", 9,
		          "%s went from %s to %s; the limit is %s.", names[measure],
		          amount(sheet, check->values[BEFORE]).text,
		          amount(sheet, check->values[AFTER]).text,
		          amount(sheet, check->limit).text);
	}
}

void diff_print(const struct diff_output *output, const struct page *page)
{
	struct sheet sheet = { output, output->diff, page, output->infos[BEFORE]->ticks_only };

	print_side(&sheet, BEFORE);
	print_side(&sheet, AFTER);
	print_totals(&sheet);
	print_pools(&sheet);
	print_sites(&sheet);
	print_findings(&sheet);
	if (output->verdict)
		print_verdict(&sheet, output->verdict);
}
