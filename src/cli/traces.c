#include "cli/traces.h"

#include <string.h>
#include <sys/stat.h>

#include "analysis/chosen_marks.h"
#include "cli/cli.h"
#include "output/text/phrases.h"
#include "trace/thread_filter.h"
#include "trace/wall_clock.h"

static char *from_text, *to_text, *span_pattern;

const GOptionEntry window_options[] = {
	{ "from", 0, 0, G_OPTION_ARG_FILENAME, &from_text, "Leave out what came before this time",
	  "T" },
	{ "to", 0, 0, G_OPTION_ARG_FILENAME, &to_text, "Leave out what came after this time", "T" },
	{ 0 },
};

const GOptionEntry span_options[] = {
	{ "span", 0, 0, G_OPTION_ARG_FILENAME, &span_pattern,
	  "Count only the waits inside these spans", "NAME" },
	{ 0 },
};

const char *cli_span_pattern(void)
{
	return span_pattern;
}

static int newer_first(const void *a, const void *b)
{
	struct stat left = { 0 }, right = { 0 };

	stat(*(char *const *)a, &left);
	stat(*(char *const *)b, &right);
	if (left.st_mtime != right.st_mtime)
		return left.st_mtime < right.st_mtime ? 1 : -1;
	return right.st_mtim.tv_nsec - left.st_mtim.tv_nsec
	               ?: strverscmp(*(char *const *)b, *(char *const *)a);
}

const char *cli_recent_trace(size_t age)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));)
		if (g_str_has_suffix(name, ".treadle") && g_file_test(name, G_FILE_TEST_IS_REGULAR))
			g_ptr_array_add(names, g_strdup(name));
	g_ptr_array_sort(names, newer_first);
	return age < names->len ? g_intern_string(names->pdata[age]) : NULL;
}

const char *cli_trace_path(char **operands)
{
	if (!operands[0]) {
		const char *newest = cli_recent_trace(0);
		if (!newest)
			cli_usage_error("no trace was given, and this folder has no *.treadle\n"
			                "Name the file that 'treadle record' wrote.");
		cli_say("reading %s, the newest trace here", newest);
		return newest;
	}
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

bool cli_choose_spans(struct trace *trace, const char *path, struct window *window,
                      GHashTable **chosen, GError **error)
{
	*chosen = span_pattern ? choose_marks(trace, span_pattern, window) : NULL;
	return !*chosen || g_hash_table_size(*chosen) ||
	       error_set(error,
	                 "no span in %s%s is named '%s'\n"
	                 "A pattern matches the whole name, with * and ?; 'treadle report --all' "
	                 "lists the names.",
	                 from_text || to_text ? "that part of " : "", path, span_pattern);
}

bool cli_check_threads(const struct trace *trace, const char *path, const char *pattern,
                       GError **error)
{
	const struct catalog *catalog = trace_catalog(trace);

	for (uint32_t id = 1; pattern && id < catalog_size(catalog, TABLE_THREAD); id++)
		if (thread_filter_passes(pattern, catalog, id))
			return true;
	return !pattern ||
	       error_set(error,
	                 "no thread in %s is named '%s'\n"
	                 "Give a glob for the whole name, or an id; 'treadle report --all' "
	                 "lists the names.",
	                 path, pattern);
}
