#include "output/race_report.h"

#include <libsmartcols.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"

static const char *const STANDINGS[] = {
	[STANDING_DEFAULT] = "default",         [STANDING_BEST] = "best",
	[STANDING_UNCONFIRMED] = "unconfirmed", [STANDING_BEATEN] = "better",
	[STANDING_NO_GAIN] = "no clear gain",   [STANDING_WORSE] = "worse",
	[STANDING_TOO_SLOW] = "too slow",       [STANDING_FAILED] = "failed",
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

static char *change_text(double change, bool is_ratio)
{
	if (!is_ratio)
		return g_strdup_printf("%+.4g", change);
	if (change < 0.1 || change >= 1e6)
		return g_strdup_printf("%.2gx", change);
	return g_strdup_printf("%.*fx", change < 10 ? 2 : change < 100 ? 1 : 0, change);
}

static char *interval_text(struct estimate estimate)
{
	if (!isfinite(estimate.high))
		return g_strdup("-");
	g_autofree char *low = change_text(estimate.low, estimate.is_ratio);
	g_autofree char *high = change_text(estimate.high, estimate.is_ratio);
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

static void add_row(struct libscols_table *table, const struct race *race,
                    const struct entrant *entrant, const char *key)
{
	struct libscols_line *line = scols_table_new_line(table, NULL);
	struct estimate estimate = series_compare(&entrant->search, &race->entrants->search);

	scols_line_refer_data(line, 0, entrant_label(entrant));
	scols_line_refer_data(line, 1, g_strdup_printf("%d", entrant->search.count));
	if (has_figures(entrant))
		scols_line_refer_data(line, 2,
		                      race_value_text(series_median(&entrant->search), key));
	if (has_figures(entrant) && entrant != race->entrants && !isnan(estimate.middle)) {
		scols_line_refer_data(line, 3, change_text(estimate.middle, estimate.is_ratio));
		scols_line_refer_data(line, 4, interval_text(estimate));
	}
	scols_line_set_data(line, 5, STANDINGS[entrant->standing]);
}

static void print_table(const struct race *race, const char *key, FILE *out)
{
	struct libscols_table *table = scols_new_table();

	scols_table_set_stream(table, out);
	scols_table_set_column_separator(table, "  ");
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	scols_table_new_column(table, "OPTIONS", 0, 0);
	scols_table_new_column(table, "RUNS", 0, SCOLS_FL_RIGHT);
	scols_table_new_column(table, "MEDIAN", 0, SCOLS_FL_RIGHT);
	scols_table_new_column(table, "CHANGE", 0, SCOLS_FL_RIGHT);
	scols_table_new_column(table, "95% INTERVAL", 0, 0);
	scols_table_new_column(table, "RESULT", 0, 0);
	for (int i = 0; i < race->size; i++)
		add_row(table, race, &race->entrants[i], key);
	scols_print_table(table);
	scols_unref_table(table);
}

static bool has_final(const struct race *race)
{
	return race->finalist && has_figures(race->finalist) && race->final.count &&
	       race->final_default.count;
}

static void print_final(const struct race *race, const char *key, FILE *out)
{
	struct estimate estimate = series_compare(&race->final, &race->final_default);
	g_autofree char *label = entrant_label(race->finalist);
	g_autofree char *ours = race_value_text(series_median(&race->final), key);
	g_autofree char *theirs = race_value_text(series_median(&race->final_default), key);
	g_autofree char *change = change_text(estimate.middle, estimate.is_ratio);
	g_autofree char *interval = interval_text(estimate);

	fprintf(out, "On %d fresh pairs of runs, %s gave\n%s against the default's %s: %s (%s).\n",
	        MIN(race->final.count, race->final_default.count), label, ours, theirs, change,
	        interval);
}

void race_print(const struct race *race, const char *key, char **command, FILE *out)
{
	g_autofree char *measure = text_printable(key ?: "Wall time");
	fprintf(out, "%s; %s is better.\n\n", measure, race->maximise ? "higher" : "lower");
	print_table(race, key, out);
	fputc('\n', out);
	if (has_final(race))
		print_final(race, key, out);

	if (race_winner(race)) {
		g_autofree char *line = command_line(race_winner(race), command);
		fprintf(out, "Run it with:\n  %s\n", line);
	} else if (race->interrupted) {
		fputs("Interrupted before anything was confirmed.\n", out);
	} else if (race->finalist && race->finalist->standing == STANDING_UNCONFIRMED) {
		fputs("Nothing was confirmed to beat the default; a quieter machine or a longer "
		      "job\n"
		      "would show smaller gains.\n",
		      out);
	} else {
		fputs("Nothing beat the default.\n", out);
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
	bool compares = has_figures(entrant) && entrant != race->entrants;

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
