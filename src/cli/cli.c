#include "cli/cli.h"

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

int cli_fail(const GError *error)
{
	cli_say("%s", error->message);
	return error->domain == TREADLE_ERROR ? error->code : ERROR_FAILED;
}

static bool takes_value(const struct usage *usage, const char *word)
{
	for (const GOptionEntry *const *list = usage->options; *list; list++)
		for (const GOptionEntry *entry = *list; entry->long_name; entry++)
			if (word[1] == '-' ? !strcmp(word + 2, entry->long_name)
			                   : word[1] == entry->short_name && !word[2])
				return entry->arg != G_OPTION_ARG_NONE &&
				       !(entry->flags & G_OPTION_FLAG_NO_ARG);
	return false;
}

static const char *long_form(const char *word)
{
	static const char *const forms[][2] = { { "+sbt", "--bind" },
		                                { "+stbt", "--try-bind" },
		                                { "+sct", "--sct" } };
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
		if (!strcmp(word, forms[i][0]))
			return forms[i][1];
	return word;
}

GStrv cli_parse(const struct usage *usage, int argc, char **argv)
{
	/* GLib never sees the operands, so a program's own words reach it untouched. */
	g_autoptr(GStrvBuilder) options = g_strv_builder_new();
	g_autoptr(GStrvBuilder) operands = g_strv_builder_new();
	bool ended = false;

	g_strv_builder_add(options, argv[0]);
	for (int i = 1; i < argc; i++) {
		const char *word = long_form(argv[i]);
		if (ended || word[0] != '-' || !word[1]) {
			g_strv_builder_add(operands, argv[i]);
			ended |= usage->takes_command;
		} else if (!strcmp(word, "--")) {
			ended = true;
		} else {
			g_strv_builder_add(options, word);
			if (takes_value(usage, word) && i + 1 < argc)
				g_strv_builder_add(options, argv[++i]);
		}
	}

	g_autoptr(GOptionContext) context = g_option_context_new(usage->operands);
	g_autofree char *examples = g_strconcat("Examples:\n", usage->examples, NULL);
	g_option_context_set_summary(context, usage->summary);
	g_option_context_set_description(context, examples);
	for (const GOptionEntry *const *list = usage->options; *list; list++)
		g_option_context_add_main_entries(context, *list, NULL);

	g_auto(GStrv) words = g_strv_builder_end(options);
	g_autoptr(GError) error = NULL;
	if (!g_option_context_parse_strv(context, &words, &error))
		cli_usage_error("%s", error->message);
	if (words[1])
		cli_usage_error("unexpected '%s'", words[1]);
	return g_strv_builder_end(operands);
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
