#include "output/tune/results.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"

static const char *const STANDINGS[] = {
	[STANDING_DEFAULT] = "default",
	[STANDING_BEST] = "best",
	[STANDING_UNCONFIRMED] = "unconfirmed",
	[STANDING_BEATEN] = "better",
	[STANDING_NO_GAIN] = "no gain",
	[STANDING_UNCLEAR] = "unclear",
	[STANDING_WORSE] = "worse",
	[STANDING_TOO_SLOW] = "too slow",
	[STANDING_FAILED] = "failed",
};

char *entrant_label(const struct entrant *entrant)
{
	return *entrant->options ? g_strjoinv(" ", entrant->options) : g_strdup("(default)");
}

char *race_value_text(double value, const char *key)
{
	if (!key)
		return g_strdup(format_duration(value * NS_PER_S).text);
	if (value >= 1000 && value < 1e15)
		return g_strdup(format_count(llround(value)).text);
	return g_strdup_printf("%.4g", value);
}

static char *change_text(double change, bool is_ratio, const char *times)
{
	if (!is_ratio)
		return g_strdup_printf("%+.4g", change);
	if (change < 0.1 || change >= 1e6)
		return g_strdup_printf("%.2g%s", change, times);
	return g_strdup_printf("%.*f%s", change < 10 ? 2 : change < 100 ? 1 : 0, change, times);
}

static char *interval_text(struct estimate estimate)
{
	if (!isfinite(estimate.high))
		return g_strdup("-");
	g_autofree char *low = change_text(estimate.low, estimate.is_ratio, "");
	g_autofree char *high = change_text(estimate.high, estimate.is_ratio, "");
	return g_strdup_printf("%s to %s", low, high);
}

static void append_word(GString *line, const char *word)
{
	static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_";
	g_autofree char *printable = text_printable(word);

	g_string_append_c(line, ' ');
	if (*word && !word[strspn(word, plain)]) {
		g_string_append(line, word);
	} else if (g_str_equal(printable, word)) {
		g_autofree char *quoted = g_shell_quote(word);
		g_string_append(line, quoted);
	} else {
		/* The one quoting in which control characters need not reach the terminal. */
		g_autofree char *escaped = g_strescape(word, NULL);
		g_autoptr(GString) inside = g_string_new(escaped);
		g_string_replace(inside, "'", "\\'", 0);
		g_string_append_printf(line, "$'%s'", inside->str);
	}
}

static char *command_line(const struct entrant *winner, char **command)
{
	GString *line = g_string_new("treadle run");
	for (char **word = winner->options; *word; word++)
		append_word(line, *word);
	append_word(line, "--");
	for (char **word = command; *word; word++)
		append_word(line, *word);
	return g_string_free(line, false);
}

/* The runs that did succeed say nothing of a setting under which others did not. */
static bool has_figures(const struct entrant *entrant)
{
	return entrant->search.count && entrant->standing != STANDING_FAILED &&
	       entrant->standing != STANDING_TOO_SLOW;
}

static bool has_change(const struct race *race, const struct entrant *entrant)
{
	return has_figures(entrant) && entrant != race->entrants && race->entrants->search.count;
}

static void add_row(struct page_table *table, const struct race *race,
                    const struct entrant *entrant, const char *key)
{
	struct estimate estimate = series_compare(&entrant->search, &race->entrants->search);
	g_autofree char *label = entrant_label(entrant), *median = NULL, *change = NULL;
	g_autofree char *interval = NULL;

	if (has_figures(entrant))
		median = race_value_text(series_median(&entrant->search), key);
	if (has_change(race, entrant)) {
		change = change_text(estimate.middle, estimate.is_ratio, "x");
		interval = interval_text(estimate);
	}
	page_table_add(table, CELLS(label, format_count(entrant->search.count).text, median ?: "",
	                            change ?: "", interval ?: "", STANDINGS[entrant->standing]));
}

static bool has_final(const struct race *race)
{
	return race->finalist && has_figures(race->finalist) && race->final.count &&
	       race->final_default.count;
}

static void print_final(const struct race *race, const char *key, const struct page *page)
{
	struct estimate estimate = series_compare(&race->final, &race->final_default);
	g_autofree char *label = entrant_label(race->finalist);
	g_autofree char *ours = race_value_text(series_median(&race->final), key);
	g_autofree char *theirs = race_value_text(series_median(&race->final_default), key);
	g_autofree char *change = change_text(estimate.middle, estimate.is_ratio, "x");
	g_autofree char *interval = interval_text(estimate);

	page_wrap(page, NULL, "", 0,
	          "On %d fresh pairs of runs, %s gave %s against the default's %s: %s (%s).",
	          MIN(race->final.count, race->final_default.count), label, ours, theirs, change,
	          interval);
}

void race_print(const struct race *race, const char *key, char **command, const struct page *page)
{
	struct page_table *table = page_table_create(
		CELLS("<OPTIONS", "N", "MEDIAN", "CHANGE", "95% INTERVAL", "<RESULT"));

	page_wrap(page, NULL, "", 0, "%s; %s is better.", key ?: "Wall time",
	          race->maximise ? "higher" : "lower");
	for (int i = 0; i < race->size; i++)
		add_row(table, race, &race->entrants[i], key);
	page_table_print(table, page);
	fputc('\n', page->out);
	if (has_final(race))
		print_final(race, key, page);

	if (race_winner(race)) {
		g_autofree char *line = command_line(race_winner(race), command);
		fprintf(page->out, "Run it with:\n  %s\n", line);
	} else if (race->interrupted) {
		fputs("Interrupted before anything was confirmed.\n", page->out);
	} else if (race->finalist && race->finalist->standing == STANDING_UNCONFIRMED) {
		page_wrap(
			page, NULL, "", 0,
			"Nothing beat the default clearly. A quieter machine or a longer job would "
			"show smaller gains.");
	} else {
		fputs("Nothing beat the default.\n", page->out);
	}
}

static json_t *text_json(const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
	return text ? json_string(valid) : json_null();
}

static json_t *number_json(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

static json_t *options_json(const struct entrant *entrant)
{
	json_t *list = json_array();
	for (char **word = entrant->options; *word; word++)
		json_array_append_new(list, json_string(*word));
	return list;
}

static json_t *values_json(const struct series *series)
{
	json_t *list = json_array();
	for (int i = 0; i < series->count; i++)
		json_array_append_new(list, json_real(series->values[i]));
	return list;
}

static json_t *change_json(const struct series *series, const struct series *base)
{
	struct estimate estimate = series_compare(series, base);
	bool is_bounded = isfinite(estimate.high);

	return json_pack("{ss so so so}", "kind", estimate.is_ratio ? "ratio" : "difference",
	                 "estimate", number_json(estimate.middle), "low",
	                 number_json(is_bounded ? estimate.low : NAN), "high",
	                 number_json(estimate.high));
}

static json_t *entrant_json(const struct race *race, const struct entrant *entrant)
{
	bool compares = has_change(race, entrant);

	return json_pack(
		"{so ss so so so? so}", "options", options_json(entrant), "result",
		STANDINGS[entrant->standing], "values", values_json(&entrant->search), "median",
		number_json(has_figures(entrant) ? series_median(&entrant->search) : NAN), "change",
		compares ? change_json(&entrant->search, &race->entrants->search) : NULL, "failure",
		text_json(entrant->failure));
}

json_t *race_json(const struct race *race, const char *key, char **command)
{
	const struct entrant *winner = race_winner(race);
	g_autofree char *line = winner ? command_line(winner, command) : NULL;
	json_t *trials = json_array(), *final = NULL;

	for (int i = 0; i < race->size; i++)
		json_array_append_new(trials, entrant_json(race, &race->entrants[i]));
	if (has_final(race))
		final = json_pack("{so so so so}", "options", options_json(race->finalist),
		                  "values", values_json(&race->final), "default_values",
		                  values_json(&race->final_default), "change",
		                  change_json(&race->final, &race->final_default));
	return json_pack("{s{so so} so so? so ss si sI sb}", "best", "options",
	                 options_json(winner ?: race->entrants), "command", text_json(line),
	                 "trials", trials, "confirmation", final, "key", text_json(key), "goal",
	                 race->maximise ? "maximise" : "minimise", "runs", race->runs,
	                 "duration_ns", (json_int_t)race->spent_ns, "interrupted",
	                 race->interrupted);
}
