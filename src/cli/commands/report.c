#include <unistd.h>

#include "analysis/offload.h"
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

static bool has_gil_in_use(const struct catalog *catalog)
{
	for (uint32_t id = 1; id < catalog_size(catalog, TABLE_RESOURCE); id++)
		if (catalog_is_gil(catalog, id) &&
		    !(catalog_resource(catalog, id)->flags & GIL_OFF))
			return true;
	return false;
}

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
	g_autoptr(zoom_t) zoom = report_zoom_create(
		trace_catalog(trace),
		(struct window){ MAX(window.from, info->start), MIN(window.to, info->end) });
	struct offload *drawing = offload_create(zoom_add_spans, zoom);
	struct analysis_options choice = { .window = window,
		                           .threads = pattern,
		                           .chosen_marks = spans,
		                           .progress = cli_progress };

	/* A timeline of CPUs needs the counters too, where switch records paused. */
	if (!json && !has_gil_in_use(trace_catalog(trace))) {
		choice.spans = zoom_add_spans;
		choice.events = zoom_add_events;
		choice.context = zoom;
	} else if (!json) {
		choice.spans = offload_add;
		choice.context = drawing;
	}
	g_autoptr(analysis_t) analysis = analyse_trace(trace, &choice);
	offload_finish(drawing);
	if (json) {
		g_autoptr(json_t) report = report_json(analysis, info);
		cli_print_json(report);
	} else {
		report_text(&(struct terminal){ stdout, cli_wants_colour(STDOUT_FILENO) }, analysis,
		            info, zoom, &(struct report_options){ all, stacks });
	}
	return 0;
}
