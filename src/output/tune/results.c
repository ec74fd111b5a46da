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

char *search_value_text(double value, const char *key)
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

char *candidate_label(const struct candidate *candidate)
{
	GString *label = g_string_new(NULL);

	for (char **word = candidate->options; *word; word++)
		if (!g_str_equal(*word, "--env"))
			g_string_append_printf(label, " %s", *word);
	for (char **parameter = candidate->parameters; *parameter; parameter++)
		g_string_append_printf(label, " %s", *parameter);
	if (!label->len)
		g_string_assign(label, "(default)");
	return g_strchug(g_string_free(label, FALSE));
}

static char *command_line(const struct candidate *winner)
{
	GString *line = g_string_new("treadle run");
	for (char **word = winner->options; *word; word++)
		append_word(line, *word);
	append_word(line, "--");
	for (char **word = winner->command; *word; word++)
		append_word(line, *word);
	return g_string_free(line, false);
}

/* The runs that did succeed say nothing of a setting under which others did not. */
static bool has_figures(const struct candidate *candidate)
{
	return candidate->search.count && candidate->standing != STANDING_FAILED &&
	       candidate->standing != STANDING_TOO_SLOW;
}

static bool has_change(const struct search *search, const struct candidate *candidate)
{
	return has_figures(candidate) && candidate != search->candidates &&
	       search->candidates->search.count;
}

static void add_row(struct terminal_table *table, const struct search *search,
                    const struct candidate *candidate, const char *key)
{
	struct estimate estimate = series_compare(&candidate->search, &search->candidates->search);
	g_autofree char *label = candidate_label(candidate), *median = NULL, *change = NULL;
	g_autofree char *interval = NULL;

	if (has_figures(candidate))
		median = search_value_text(series_median(&candidate->search), key);
	if (has_change(search, candidate)) {
		change = change_text(estimate.middle, estimate.is_ratio, "x");
		interval = interval_text(estimate);
	}
	terminal_table_add(table,
	                   CELLS(label, format_count(candidate->search.count).text, median ?: "",
	                         change ?: "", interval ?: "", STANDINGS[candidate->standing]));
}

static bool has_final(const struct search *search)
{
	return search->finalist && has_figures(search->finalist) && search->final.count &&
	       search->final_default.count;
}

static void print_final(const struct search *search, const char *key,
                        const struct terminal *terminal)
{
	struct estimate estimate = series_compare(&search->final, &search->final_default);
	g_autofree char *label = candidate_label(search->finalist);
	g_autofree char *ours = search_value_text(series_median(&search->final), key);
	g_autofree char *theirs = search_value_text(series_median(&search->final_default), key);
	g_autofree char *change = change_text(estimate.middle, estimate.is_ratio, "x");
	g_autofree char *interval = interval_text(estimate);

	terminal_wrap(terminal, NULL, "", 0,
	              "On %d fresh pairs of runs, %s gave %s against the default's %s: %s (%s).",
	              MIN(search->final.count, search->final_default.count), label, ours, theirs,
	              change, interval);
}

void search_print(const struct search *search, const struct measure *measure,
                  const struct terminal *terminal)
{
	const char *key = measure->key;
	struct terminal_table *table = terminal_table_create(
		CELLS("<OPTIONS", "N", "MEDIAN", "CHANGE", "95% INTERVAL", "<RESULT"));

	terminal_wrap(terminal, NULL, "", 0, "%s; %s is better.",
	              key
	                      ?: measure->cpu_time ? "CPU time"
	                                           : "Wall time",
	              search->maximise ? "higher" : "lower");
	for (int i = 0; i < search->size; i++)
		add_row(table, search, &search->candidates[i], key);
	terminal_table_print(table, terminal);
	fputc('\n', terminal->out);
	if (has_final(search))
		print_final(search, key, terminal);

	if (search_winner(search)) {
		g_autofree char *line = command_line(search_winner(search));
		fprintf(terminal->out, "Run it with:\n  %s\n", line);
	} else if (search->interrupted) {
		fputs("Interrupted before anything was confirmed.\n", terminal->out);
	} else if (search->finalist && search->finalist->standing == STANDING_UNCONFIRMED) {
		terminal_wrap(
			terminal, NULL, "", 0,
			"Nothing beat the default clearly. A quieter machine or a longer job would "
			"show smaller gains.");
	} else {
		fputs("Nothing beat the default.\n", terminal->out);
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

static json_t *options_json(const struct candidate *candidate)
{
	json_t *list = json_array();
	for (char **word = candidate->options; *word; word++)
		json_array_append_new(list, text_json(*word));
	return list;
}

static json_t *parameters_json(const struct candidate *candidate)
{
	json_t *parameters = json_object();

	for (char **parameter = candidate->parameters; *parameter; parameter++) {
		g_auto(GStrv) halves = g_strsplit(*parameter, "=", 2);
		json_object_set_new(parameters, halves[0], text_json(halves[1]));
	}
	return parameters;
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

static json_t *candidate_json(const struct search *search, const struct candidate *candidate)
{
	bool compares = has_change(search, candidate);

	return json_pack(
		"{so so ss so so so? so}", "options", options_json(candidate), "parameters",
		parameters_json(candidate), "result", STANDINGS[candidate->standing], "values",
		values_json(&candidate->search), "median",
		number_json(has_figures(candidate) ? series_median(&candidate->search) : NAN),
		"change",
		compares ? change_json(&candidate->search, &search->candidates->search) : NULL,
		"failure", text_json(candidate->failure));
}

json_t *search_json(const struct search *search, const struct measure *measure)
{
	const struct candidate *winner = search_winner(search);
	g_autofree char *line = winner ? command_line(winner) : NULL;
	json_t *trials = json_array(), *final = NULL;

	for (int i = 0; i < search->size; i++)
		json_array_append_new(trials, candidate_json(search, &search->candidates[i]));
	if (has_final(search))
		final = json_pack("{so so so so so}", "options", options_json(search->finalist),
		                  "parameters", parameters_json(search->finalist), "values",
		                  values_json(&search->final), "default_values",
		                  values_json(&search->final_default), "change",
		                  change_json(&search->final, &search->final_default));
	return json_pack(
		"{s{so so so} so so? so ss ss si sI sb}", "best", "options",
		options_json(winner ?: search->candidates), "parameters",
		parameters_json(winner ?: search->candidates), "command", text_json(line), "trials",
		trials, "confirmation", final, "key", text_json(measure->key), "measure",
		measure->key        ? "key"
		: measure->cpu_time ? "cpu_time"
				    : "wall_time",
		"goal", search->maximise ? "maximise" : "minimise", "runs", search->runs,
		"duration_ns", (json_int_t)search->spent_ns, "interrupted", search->interrupted);
}
