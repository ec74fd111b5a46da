#include "cli/cli.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "process/launch.h"

static G_GNUC_PRINTF(1, 0) void say(const char *format, va_list arguments)
{
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	g_auto(GStrv) lines = g_strsplit(message, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_autofree char *safe = text_printable(*line);
		fprintf(stderr, "%s%s\n", line == lines ? "treadle: " : "  ", safe);
	}
}

void cli_say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
}

void cli_usage_error(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	fprintf(stderr, "  Try '%s --help'.\n", g_get_prgname());
	_exit(ERROR_USAGE);
}

bool cli_is_heard(void)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 100);
}

int cli_fail(const GError *error)
{
	cli_say("%s", error->message);
	return error->domain == TREADLE_ERROR ? error->code : ERROR_FAILED;
}

int cli_close_output(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	cli_say("cannot write to standard output: %s", g_strerror(errno));
	return status ?: ERROR_FAILED;
}

uint64_t cli_duration(const char *option, const char *text, uint64_t fallback)
{
	g_autoptr(GError) error = NULL;
	uint64_t ns = fallback;

	if (text && !parse_duration(text, &ns, &error))
		cli_usage_error("%s: %s", option, error->message);
	return ns;
}

int cli_pid(const char *text)
{
	g_autofree char *clean = g_strstrip(g_strdup(text));
	gint64 pid;

	if (!g_ascii_string_to_signed(clean, 10, 1, INT32_MAX, &pid, NULL))
		cli_usage_error(
			"'%s' is not a process id\nGive one number, as ps or pgrep shows it.",
			text);
	return pid;
}

static const char *misplaced_word_remedy(const char *word)
{
	if (g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, NULL, NULL))
		return "To record or look at a running process, put -p before its id.";
	if (*word == '+')
		return "Write +sbt, +stbt or +sct and its value as two words, before --.";
	if (word[strcspn(word, "=/ ")] == '=')
		return "Set a variable in front of treadle, or with: -- env NAME=VALUE COMMAND.";
	if (strchr(word, ' '))
		return "Give the command without quotes around it, or as: -- sh -c 'COMMAND'.";
	return NULL;
}

bool cli_launch_init(struct launch *launch, char **command, GError **error)
{
	if (launch_init(launch, command, error))
		return true;

	const char *remedy = misplaced_word_remedy(command[0]);
	if (!remedy || !g_error_matches(*error, TREADLE_ERROR, ERROR_NOT_FOUND))
		return false;
	g_clear_error(error);
	return error_set_code(error, ERROR_NOT_FOUND, "cannot run %s: no such command\n%s",
	                      command[0], remedy);
}

void cli_print_json(const json_t *value)
{
	/* As ASCII, so that no character of a name can act on a terminal. */
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

bool cli_wants_colour(int fd)
{
	const char *no_colour = getenv("NO_COLOR");
	return isatty(fd) && !(no_colour && *no_colour) && g_strcmp0(getenv("TERM"), "dumb");
}

void cli_progress(double fraction)
{
	static uint64_t due;
	static bool shown;
	uint64_t now = monotonic_ns();

	if (fraction >= 1) {
		if (shown)
			fprintf(stderr, "\r%24s\r", "");
		shown = false;
		due = 0;
	} else if (!due) {
		due = now + 400 * NS_PER_MS;
	} else if (now >= due && isatty(STDERR_FILENO)) {
		fprintf(stderr, "\rtreadle: reading, %2d%%", (int)(fraction * 100));
		shown = true;
		due = now + 100 * NS_PER_MS;
	}
}
