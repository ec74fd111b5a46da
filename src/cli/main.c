#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "record", command_record, "record a program's GIL hand-overs and CPU use" },
	{ "report", command_report, "say who waited, for how long, and which line is at fault" },
	{ "view", command_view, "open a trace's timeline in a browser" },
	{ "export", command_export, "convert a trace to SVG, Perfetto, pprof or text" },
	{ "diff", command_diff, "compare two traces" },
	{ "top", command_top, "show a running program's threads, live" },
	{ "dump", command_dump, "show what each thread of a hung program waits for" },
	{ "watch", command_watch, "save a trace at each stall and serve Prometheus metrics" },
	{ "run", command_run, "run a program with a GIL policy or CPU binding" },
	{ "tune", command_tune, "measure which settings make a program fastest" },
	{ "topo", command_topo, "show a machine's CPUs and the bind orders" },
	{ "pin", command_pin, "bind a running process's threads to CPUs" },
	{ "bindings", command_bindings, "show where a process's threads may run" },
	{ "doctor", command_doctor, "check what this machine lets treadle see" },
};

static void print_help(FILE *out)
{
	fputs("Usage: treadle COMMAND [OPTION...]\n\n"
	      "Shows why a program's threads are waiting, and fixes it.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
	fputs("\nStart with:\n  treadle record -- python3 app.py\n\n"
	      "'treadle COMMAND --help' describes one command.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	if (!argc) {
		print_help(stderr);
		return ERROR_USAGE;
	}
	if (!strcmp(argv[0], "help") && argc > 1) {
		argv[0] = argv[1];
		argv[1] = "--help";
	}
	if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(argv[0], "--version") || !strcmp(argv[0], "-V")) {
		puts("treadle " TREADLE_VERSION);
		return 0;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (!strcmp(argv[0], commands[i].name)) {
			g_autofree char *name = g_strconcat("treadle ", argv[0], NULL);
			g_set_prgname(name);
			return commands[i].run(argc, argv);
		}
	}
	g_set_prgname("treadle");
	cli_usage_error("'%s' is not a command", argv[0]);
}

/* Otherwise a file of ours would become a closed stream. The program still finds it closed. */
static void reserve_standard_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	reserve_standard_streams();
	/* Characters only: numbers in JSON, SVG and metrics must keep their decimal point. */
	setlocale(LC_CTYPE, "");

	return cli_close_output(dispatch(argc - 1, argv + 1));
}
