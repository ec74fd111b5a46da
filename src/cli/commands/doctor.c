#include <stdio.h>
#include <unistd.h>

#include "capture/doctor_checks.h"
#include "cli/cli.h"
#include "output/text/terminal.h"
#include "process/launch.h"
#include "trace/catalog.h"

static const char *const verdicts[] = { "ok", "limited", "broken" };

static void print_text(const GArray *checks)
{
	static const char *const styles[] = { STYLE_GREEN, STYLE_YELLOW, STYLE_RED };
	const struct terminal terminal = { stdout, cli_wants_colour(STDOUT_FILENO) };

	for (guint i = 0; i < checks->len; i++) {
		const struct check *check = &g_array_index(checks, struct check, i);
		g_autofree char *lead =
			g_strdup_printf("%-14s%-9s", check->name, verdicts[check->verdict]);
		g_auto(GStrv) lines = g_strsplit(check->text, "\n", -1);
		int indent = (int)strlen(lead);

		for (char **line = lines; *line; line++) {
			terminal_wrap(&terminal, styles[check->verdict], lead, indent, "%s", *line);
			memset(lead, ' ', indent);
		}
	}
}

static void print_json(const GArray *checks)
{
	json_t *list = json_array();

	for (guint i = 0; i < checks->len; i++) {
		const struct check *check = &g_array_index(checks, struct check, i);
		g_autofree char *text = g_utf8_make_valid(check->text, -1);

		json_array_append_new(list, json_pack("{ss ss ss}", "name", check->name, "verdict",
		                                      verdicts[check->verdict], "text", text));
	}
	g_autoptr(json_t) all = json_pack("{so}", "checks", list);
	cli_print_json(all);
}

static bool check_command(GArray *checks, char **command, GError **error)
{
	struct launch launch;

	if (!cli_launch_init(&launch, command, error))
		return false;
	doctor_checks_program(checks, launch.path);
	launch_deinit(&launch);
	return true;
}

int command_doctor(int argc, char **argv)
{
	g_autofree char *pid = NULL;
	gboolean json = false;
	const GOptionEntry options[] = {
		{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid, "Also check this running process",
		  "PID" },
		{ "json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL },
		{ 0 },
	};
	const struct usage usage = {
		.operands = "[-- COMMAND [ARG...]]",
		.summary = "Checks what this machine lets treadle see and do, and says how to get "
			   "the\n"
			   "rest. It neither runs the command nor disturbs the process. The status "
			   "is 1\n"
			   "when recording cannot work at all.",
		.examples = "  treadle doctor\n"
			    "  treadle doctor -- python3 app.py\n"
			    "  treadle doctor -p 4242\n",
		.options = { options },
		.takes_command = true,
	};
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	g_autoptr(GArray) checks = doctor_checks_create();
	g_autoptr(GError) error = NULL;
	int process = pid ? cli_pid(pid) : 0;

	if (process && *command)
		cli_usage_error("give a command or -p, not both");
	doctor_checks_machine(checks);
	if ((process && !doctor_checks_process(checks, process, &error)) ||
	    (*command && !check_command(checks, command, &error)))
		return cli_fail(error);
	(json ? print_json : print_text)(checks);

	for (guint i = 0; i < checks->len; i++)
		if (g_array_index(checks, struct check, i).verdict == VERDICT_BROKEN)
			return ERROR_FAILED;
	return 0;
}
