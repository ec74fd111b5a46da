#include "cli/traces.h"

#include <string.h>

#include "cli/cli.h"
#include "output/text/phrases.h"
#include "trace/wall_clock.h"

static char *from_text, *to_text;

const GOptionEntry window_options[] = {
	{ "from", 0, 0, G_OPTION_ARG_FILENAME, &from_text, "Leave out what came before this time",
	  "T" },
	{ "to", 0, 0, G_OPTION_ARG_FILENAME, &to_text, "Leave out what came after this time", "T" },
	{ 0 },
};

const char *cli_trace_path(char **operands)
{
	if (!operands[0])
		cli_usage_error("no trace was given\nName the file that 'treadle record' wrote.");
	if (operands[1])
		cli_usage_error("unexpected '%s'\nGive one trace at a time.", operands[1]);
	return g_str_equal(operands[0], "-") ? "/dev/stdin" : operands[0];
}

static uint64_t position(const struct trace *trace, const char *option, const char *text,
                         uint64_t fallback)
{
	const struct trace_info *info = trace_info(trace);
	g_autoptr(GError) error = NULL;
	guint64 tick = fallback;
	uint64_t time;

	if (text && strpbrk(text, ":T")) {
		if (!wall_clock_parse(trace_catalog(trace), text, info->start, info->end, &time,
		                      &error))
			cli_usage_error("%s: %s", option, error->message);
		return time;
	}
	if (!info->ticks_only)
		return cli_duration(option, text, fallback);
	if (text && !g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, &tick, NULL))
		cli_usage_error(
			"%s: '%s' is not a tick\nA gil-log has no times; give a whole number.",
			option, text);
	return tick;
}

struct window cli_window(const struct trace *trace)
{
	const struct trace_info *info = trace_info(trace);
	struct window window = { position(trace, "--from", from_text, 0),
		                 position(trace, "--to", to_text, UINT64_MAX) };

	if ((from_text && window.from >= info->end) || window.to <= info->start)
		cli_usage_error("that range is outside the trace\nIt covers %s to %s.",
		                phrase_moment(trace_catalog(trace), info->start).text,
		                phrase_moment(trace_catalog(trace), info->end).text);
	if (window.from >= window.to)
		cli_usage_error(
			"--from is not before --to\n"
			"Each is a time of day, or counts from the start of the recording.");
	return window;
}

bool cli_check_threads(const struct trace *trace, const char *path, const char *pattern,
                       GError **error)
{
	const struct catalog *catalog = trace_catalog(trace);

	for (uint32_t id = 1; pattern && id < catalog_size(catalog, TABLE_THREAD); id++)
		if (g_pattern_match_simple(pattern, catalog_thread_name(catalog, id)))
			return true;
	return !pattern ||
	       error_set(error,
	                 "no thread in %s is named '%s'\n"
	                 "A pattern matches the whole name, with * and ?; 'treadle report --all' "
	                 "lists the names.",
	                 path, pattern);
}
