/* What every command shares: options, messages and exit statuses. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Each takes the words after "treadle", so argv[0] is its own name, and returns its status. */
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_view(int argc, char **argv);
int command_export(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_top(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_run(int argc, char **argv);
int command_tune(int argc, char **argv);
int command_topo(int argc, char **argv);
int command_pin(int argc, char **argv);
int command_bindings(int argc, char **argv);
int command_doctor(int argc, char **argv);

struct usage {
	const char *operands; /* "FILE" */
	const char *summary;
	const char *examples;
	/* Each list ends with an empty entry; unused lists are NULL. */
	const GOptionEntry *options[6];
	const GOptionEntry *binding_options; /* help lists these apart */
	/* Options end at the first operand, which starts somebody else's command line. */
	bool takes_command;
};

/*
 * Returns the operands. Exits after --help, and with status 2 after a mistake. erl's +sbt, +stbt
 * and +sct stand for --bind, --try-bind and --sct. An option is a flag (G_OPTION_ARG_NONE), a
 * number (_INT), text (_FILENAME) or text that may be repeated (_FILENAME_ARRAY).
 */
GStrv cli_parse(const struct usage *usage, int argc, char **argv);

/* An option's value in nanoseconds, or `fallback` for NULL. Exits with status 2 on a bad one. */
uint64_t cli_duration(const char *option, const char *text, uint64_t fallback);
/* Exits with status 2 unless the text is a process id. */
int cli_pid(const char *text);

struct launch;
/* As launch_init(), with a remedy that fits when the first word was not meant as a program. */
bool cli_launch_init(struct launch *launch, char **command, GError **error);

/* Writes "treadle: ..." and a newline to standard error, with control characters escaped. */
G_GNUC_PRINTF(1, 2) void cli_say(const char *format, ...);
G_GNUC_PRINTF(1, 2) G_GNUC_NORETURN void cli_usage_error(const char *format, ...);
/* False while standard error is full, so that cli_say() would wait for its reader. */
bool cli_is_heard(void);
/* Prints the error and returns the exit status that it earns. */
int cli_fail(const GError *error);
/* Flushes standard output. Returns `status`, or that of a failure if something was not written. */
int cli_close_output(int status);

/* Writes it to standard output, indented. */
void cli_print_json(const json_t *value);

/* Whether the descriptor is a terminal that wants colour. */
bool cli_wants_colour(int fd);
/* Shows a percentage on a terminal once work has taken a moment; a fraction of 1 erases it. */
void cli_progress(double fraction);
