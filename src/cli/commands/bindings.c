#include "base/units.h"
#include "cli/cli.h"
#include "output/machine/views.h"

static struct {
	char *pid, *format, *duration, *sct;
	gboolean json;
} given;

static const GOptionEntry options[] = {
	{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &given.pid, "The process to show", "PID" },
	{ "json", 0, 0, G_OPTION_ARG_NONE, &given.json, "Print JSON", NULL },
	{ "format", 0, 0, G_OPTION_ARG_FILENAME, &given.format, "table, json or erlang", "FORMAT" },
	{ "duration", 'd', 0, G_OPTION_ARG_FILENAME, &given.duration,
	  "Measure the loads for this long (500ms)", "T" },
	{ "sct", 0, 0, G_OPTION_ARG_FILENAME, &given.sct, "Name places by this topology",
	  "STRING" },
	{ 0 },
};

static const struct usage usage = {
	.operands = "-p PID",
	.summary = "Shows on which CPUs each thread of a process may run, how busy threads and\n"
		   "CPUs are, on which nodes its memory is, and which other processes are bound\n"
		   "to the same CPUs.",
	.examples = "  treadle bindings -p 4242\n"
		    "  treadle bindings --format erlang -p $(pgrep -n beam)",
	.options = { options },
};

static bool wants(const char *format)
{
	return !g_ascii_strcasecmp(given.format ?: given.json ? "json" : "table", format);
}

int command_bindings(int argc, char **argv)
{
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	if (operands[0] || !given.pid)
		cli_usage_error("name one process, with -p PID");
	if (!wants("table") && !wants("json") && !wants("erlang"))
		cli_usage_error("'%s' is not a format\nUse table, json or erlang.", given.format);
	if (given.json && !wants("json"))
		cli_usage_error("give --json or --format, not both");
	int pid = cli_pid(given.pid);
	uint64_t duration = cli_duration("--duration", given.duration, 500 * NS_PER_MS);
	if (duration < 100 * NS_PER_MS)
		cli_usage_error("--duration is at least 100ms: the kernel counts load in ticks");

	g_autoptr(GError) error = NULL;
	g_autoptr(Machine) machine = machine_create(given.sct, NULL, DETAIL_CACHES, &error);
	g_autoptr(BindingStatus) status =
		machine ? binding_status_create(pid, wants("erlang") ? 0 : duration, &error) : NULL;
	if (!status)
		return cli_fail(error);

	if (wants("erlang")) {
		binding_status_print_erlang(stdout, status);
	} else if (wants("json")) {
		json_auto_t *json = binding_status_json(status, machine);
		cli_print_json(json);
	} else {
		binding_status_print(stdout, status, machine);
	}

	g_autofree char *warning = cpu_conflicts_warning(status->conflicts);
	if (warning && !fflush(stdout))
		cli_say("%s", warning);
	return 0;
}
