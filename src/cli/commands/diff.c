#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/traces.h"
#include "output/diff/diff.h"

enum {
	STATUS_REGRESSED = 3,
	DEFAULT_TOLERANCE = 25,
};

static struct {
	char *threads, *tolerance;
	gboolean json, check;
} chosen;

static const GOptionEntry options[] = {
	{ "json", 0, 0, G_OPTION_ARG_NONE, &chosen.json, "Print JSON", NULL },
	{ "thread", 0, 0, G_OPTION_ARG_FILENAME, &chosen.threads, "Count only these threads' waits",
	  "PATTERN" },
	{ "fail-on-regression", 0, 0, G_OPTION_ARG_NONE, &chosen.check,
	  "Exit 3 if AFTER waits clearly more", NULL },
	{ "tolerance", 0, 0, G_OPTION_ARG_FILENAME, &chosen.tolerance,
	  "The rise that still passes; default 25%", "PERCENT" },
	{ 0 },
};

static const struct usage usage = {
	.operands = "[BEFORE AFTER]",
	.summary = "Compares two traces, second for second: waiting, blame and findings.",
	.examples = "  treadle diff stock.treadle fair.treadle\n"
		    "  treadle diff --fail-on-regression main.treadle new.treadle",
	.options = { options, span_options },
};

static double read_tolerance(void)
{
	if (!chosen.tolerance)
		return DEFAULT_TOLERANCE / 100.0;

	char *rest;
	double percent = g_ascii_strtod(chosen.tolerance, &rest);
	if (rest == chosen.tolerance || !(percent >= 0 && percent <= 1e6) ||
	    strcmp(g_strstrip(rest), "%") != 0)
		cli_usage_error("--tolerance: '%s' is not a percentage\nWrite it as in 25%%.",
		                chosen.tolerance);
	chosen.check = true;
	return percent / 100;
}

static bool ran_python(const struct analysis *analysis)
{
	for (guint id = 1; id < analysis->gils->len; id++)
		if (g_array_index(analysis->gils, struct gil_figures, id).seen)
			return true;
	return false;
}

static bool is_mostly_explained(const struct analysis *analysis)
{
	uint64_t life = 0, unknown = 0;

	for (guint id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(analysis->threads, struct thread_figures, id);
		life += thread->seen ? thread_life(thread) : 0;
		unknown += thread->seen ? thread->time.ns[STATE_UNKNOWN] : 0;
	}
	return unknown < life / 2;
}

/* A trace that shows little or nothing would pass any check. */
static bool can_judge(const struct diff_output *output, enum side which, GError **error)
{
	const struct diff_side *side = &output->diff->sides[which];
	const char *path = output->paths[which];
	uint64_t lost = 0;

	for (guint id = 1; id < side->analysis->gils->len; id++)
		lost = MAX(lost,
		           g_array_index(side->analysis->gils, struct gil_figures, id).lost_ns);
	if (output->infos[which]->ticks_only)
		return error_set(error,
		                 "%s is a gil-log, and a regression is judged by time\n"
		                 "Record both runs with 'treadle record'.",
		                 path);
	if (!ran_python(side->analysis) && ran_python(output->diff->sides[!which].analysis))
		return error_set(error,
		                 "%s shows no Python and %s does, so there is nothing to judge\n"
		                 "'treadle report' says what it holds.",
		                 path, output->paths[!which]);
	if (!side->totals.threads ||
	    (!analysis_has_gil(side->analysis) && !is_mostly_explained(side->analysis)))
		return error_set(
			error,
			"too few of the waits in %s were seen, so there is nothing to judge\n"
			"'treadle report' says what it holds.",
			path);
	if (!output->infos[which]->finished || lost > side->duration / 10)
		return error_set(error,
		                 "too much of %s is missing to judge it\n"
		                 "'treadle report' says what was lost. Record it again.",
		                 path);
	return true;
}

static bool check_sides(const struct diff_output *output, GError **error)
{
	const struct diff_side *sides = output->diff->sides;

	if (output->infos[BEFORE]->ticks_only != output->infos[AFTER]->ticks_only)
		return error_set(error,
		                 "%s is a gil-log, which has ticks but no times\n"
		                 "Compare two traces or two gil-logs.",
		                 output->paths[output->infos[AFTER]->ticks_only ? AFTER : BEFORE]);
	for (enum side side = BEFORE; side < SIDES; side++) {
		if (chosen.threads && !sides[side].totals.threads &&
		    (chosen.check || !sides[!side].totals.threads))
			return error_set(error,
			                 "no thread in %s is named like '%s'\n"
			                 "'treadle report' lists the names.",
			                 output->paths[side], chosen.threads);
		if (chosen.check && !can_judge(output, side, error))
			return false;
	}
	return true;
}

static struct analysis *analyse(struct trace *trace, const char *path, struct blocked *blocked,
                                GError **error)
{
	struct window window = WINDOW_ALL;
	g_autoptr(GHashTable) spans = NULL;

	if (!cli_choose_spans(trace, path, &window, &spans, error))
		return NULL;
	return analyse_trace(trace, &(struct analysis_options){ .window = window,
	                                                        .chosen_marks = spans,
	                                                        .spans = blocked_add,
	                                                        .context = blocked,
	                                                        .threads = chosen.threads,
	                                                        .progress = cli_progress });
}

int command_diff(int argc, char **argv)
{
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	const char *files[SIDES] = { operands[0] ?: cli_recent_trace(1),
		                     operands[0] ? operands[1] : cli_recent_trace(0) };
	g_autoptr(GError) error = NULL;
	double tolerance = read_tolerance();

	if (!files[BEFORE] || !files[AFTER] || g_strv_length(operands) > SIDES)
		cli_usage_error("give two traces: the one before and the one after");
	g_autoptr(trace_t) first = trace_open(files[BEFORE], &error);
	g_autoptr(trace_t) second = first ? trace_open(files[AFTER], &error) : NULL;
	if (!second)
		return cli_fail(error);

	g_autoptr(blocked_t) blocked_before = blocked_create(trace_catalog(first));
	g_autoptr(blocked_t) blocked_after = blocked_create(trace_catalog(second));
	g_autoptr(analysis_t) before = analyse(first, files[BEFORE], blocked_before, &error);
	g_autoptr(analysis_t) after =
		before ? analyse(second, files[AFTER], blocked_after, &error) : NULL;
	if (!after)
		return cli_fail(error);
	g_autoptr(diff_t) diff = diff_create((struct analysis *[]){ before, after },
	                                     (struct blocked *[]){ blocked_before, blocked_after });
	struct verdict verdict = diff_judge(diff, tolerance);
	struct diff_output output = { .diff = diff,
		                      .paths = { files[BEFORE], files[AFTER] },
		                      .infos = { trace_info(first), trace_info(second) },
		                      .verdict = chosen.check ? &verdict : NULL };
	if (!check_sides(&output, &error))
		return cli_fail(error);

	if (chosen.json) {
		g_autoptr(json_t) json = diff_json(&output);
		cli_print_json(json);
	} else {
		diff_print(&output, &(struct terminal){ stdout, cli_wants_colour(STDOUT_FILENO) });
	}
	return chosen.check && verdict.regressed ? STATUS_REGRESSED : 0;
}
