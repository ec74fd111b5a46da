#include <unistd.h>

#include "cli/cli.h"
#include "cli/traces.h"
#include "output/report/json.h"
#include "output/report/text.h"

static gboolean json, all, stacks;
static char *pattern;

static const GOptionEntry options[] = {
	{ "json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL },
	{ "thread", 0, 0, G_OPTION_ARG_FILENAME, &pattern,
	  "Count only the waits of matching threads", "PATTERN" },
	{ "stacks", 0, 0, G_OPTION_ARG_NONE, &stacks, "Show full stacks", NULL },
	{ "all", 0, 0, G_OPTION_ARG_NONE, &all, "List every thread and line, not just the first",
	  NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "[FILE]",
	.summary = "Says who held the GIL, who waited, which line is at fault and what to change.",
	.examples = "  treadle report app.treadle\n"
		    "  treadle report --thread 'handler*' --stacks app.treadle\n"
		    "  treadle report --json --from 2s --to 2.5s app.treadle",
	.options = { options, span_options, window_options },
};

int command_report(int argc, char **argv)
{
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	g_autoptr(GError) error = NULL;
	const char *path = cli_trace_path(operands);
	g_autoptr(trace_t) trace = trace_open(path, &error);

	if (!trace || !cli_check_threads(trace, path, pattern, &error))
		return cli_fail(error);

	const struct trace_info *info = trace_info(trace);
	struct window window = cli_window(trace);
	g_autoptr(GHashTable) spans = NULL;
	if (!cli_choose_spans(trace, path, &window, &spans, &error))
		return cli_fail(error);
	g_autoptr(strips_t) strips = strips_create(
		(struct window){ MAX(window.from, info->start), MIN(window.to, info->end) });
	g_autoptr(analysis_t) analysis = analyse_trace(
		trace, &(struct analysis_options){ .window = window,
	                                           .threads = pattern,
	                                           .chosen_marks = spans,
	                                           .spans = json ? NULL : strips_add,
	                                           .events = json ? NULL : strips_add_counters,
	                                           .context = strips,
	                                           .progress = cli_progress });
	if (json) {
		g_autoptr(json_t) report = report_json(analysis, info);
		cli_print_json(report);
	} else {
		report_text(&(struct terminal){ stdout, cli_wants_colour(STDOUT_FILENO) }, analysis,
		            info, strips, &(struct report_options){ all, stacks });
	}
	return 0;
}
