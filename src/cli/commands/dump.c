#include <unistd.h>

#include "analysis/analysis.h"
#include "capture/picture.h"
#include "capture/stacks/async_tasks.h"
#include "cli/cli.h"
#include "output/dump/dump.h"
#include "output/report/json.h"
#include "output/report/text.h"

static struct {
	char *pid;
	gboolean json;
} given;

static const GOptionEntry options[] = {
	{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &given.pid,
	  "The process to show, with its children", "PID" },
	{ "json", 0, 0, G_OPTION_ARG_NONE, &given.json, "Print JSON", NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "-p PID",
	.summary =
		"Shows what every thread of a running program is doing or waiting for, and names\n"
		"any deadlock. It loads nothing into the program and does not stop it.",
	.examples = "  treadle dump -p 4242\n"
		    "  treadle dump --json -p $(pgrep -o gunicorn)",
	.options = { options },
};

static void print_json(const struct analysis *analysis, const GArray *tasks, json_t *notes)
{
	g_autoptr(json_t) dump =
		json_pack("{so so so so}", "threads", dump_threads_json(analysis), "tasks",
	                  dump_tasks_json(analysis->catalog, tasks), "findings",
	                  findings_json(analysis), "notes", json_incref(notes) ?: json_array());
	cli_print_json(dump);
}

static void print_text(const struct analysis *analysis, const GArray *tasks, const json_t *notes)
{
	struct terminal terminal = { stdout, cli_wants_colour(STDOUT_FILENO) };

	if (analysis->findings->len) {
		terminal_heading(&terminal, "Findings");
		report_findings(&terminal, analysis);
	}
	dump_threads_text(&terminal, analysis);
	dump_tasks_text(&terminal, analysis->catalog, tasks);
	for (size_t i = 0; i < json_array_size(notes); i++)
		cli_say("%s", json_string_value(json_array_get(notes, i)));
}

/* At one instant, a pool or queue that is merely busy can look like one that is stuck. */
static bool is_doubtful(const struct analysis *analysis, const struct finding *finding)
{
	enum resource_kind kind = catalog_resource(analysis->catalog, finding->resource)->kind;

	return kind == RESOURCE_POOL || kind == RESOURCE_QUEUE || kind == RESOURCE_FULL_QUEUE;
}

static void confirm_findings(struct analysis *analysis, const GArray *events)
{
	struct finding *findings = (struct finding *)analysis->findings->data;
	g_autoptr(GArray) still = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (guint i = 0; i < analysis->findings->len; i++)
		if (is_doubtful(analysis, &findings[i]))
			g_array_append_val(still, findings[i].resource);
	picture_keep_still(analysis->catalog, events, still);
	for (guint i = analysis->findings->len; i--;) {
		bool holds = !is_doubtful(analysis, &findings[i]);
		for (guint each = 0; each < still->len; each++)
			holds |= g_array_index(still, uint32_t, each) == findings[i].resource;
		if (holds)
			continue;
		g_free(findings[i].text);
		g_free(findings[i].advice);
		g_array_remove_index(analysis->findings, i);
	}
}

int command_dump(int argc, char **argv)
{
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	if (operands[0] || !given.pid)
		cli_usage_error("name one process, with -p PID");

	g_autoptr(GError) error = NULL;
	struct catalog *catalog = catalog_create();
	g_autoptr(GArray) tasks = async_tasks_new();
	g_autoptr(GArray) events = picture_take(catalog, cli_pid(given.pid), tasks, &error);
	if (events) {
		g_autoptr(analysis_t) analysis = analysis_create(
			catalog, &(struct analysis_options){ .window = WINDOW_ALL });
		json_t *notes = json_object_get(catalog_facts(catalog), "notes");
		analysis_feed(analysis, (const struct event *)events->data, events->len);
		/* The least time there is, so that no rule has a duration to speak of. */
		analysis_finish(analysis, 1);
		confirm_findings(analysis, events);
		if (given.json)
			print_json(analysis, tasks, notes);
		else
			print_text(analysis, tasks, notes);
	}
	catalog_destroy(catalog);
	return events ? 0 : cli_fail(error);
}
