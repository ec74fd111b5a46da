#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/traces.h"
#include "output/export/export.h"
#include "output/text/phrases.h"

enum trait {
	BINARY = 1,
	HAS_AXIS = 2, /* and can show one GIL alone */
	NEEDS_TIMES = 4,
};

static const struct format {
	const char *name;
	const char *endings[3];
	void (*write)(const struct export_job *job);
	unsigned traits;
} formats[] = {
	{ "svg", { ".svg" }, export_svg, HAS_AXIS },
	{ "perfetto", { ".pftrace", ".perfetto" }, export_perfetto, BINARY | NEEDS_TIMES },
	{ "pprof", { ".pb.gz", ".pprof" }, export_pprof, BINARY },
	{ "jsonl", { ".jsonl", ".ndjson" }, export_jsonl, 0 },
	{ "gil-log", { ".log" }, export_gil_log, HAS_AXIS },
};

#define FORMAT_NAMES "svg, perfetto, pprof, jsonl or gil-log"

static struct {
	char *format, *output, *axis, *threads;
	int interpreter;
	gboolean force;
} chosen;

static const GOptionEntry options[] = {
	{ "format", 0, 0, G_OPTION_ARG_FILENAME, &chosen.format, FORMAT_NAMES, "NAME" },
	{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &chosen.output,
	  "Where to write; - is standard output", "OUT" },
	{ "force", 'f', 0, G_OPTION_ARG_NONE, &chosen.force, "Replace OUT if it exists", NULL },
	{ "axis", 0, 0, G_OPTION_ARG_FILENAME, &chosen.axis, "The x axis of svg and gil-log",
	  "time|ticks" },
	{ "interpreter", 0, 0, G_OPTION_ARG_INT, &chosen.interpreter,
	  "Only the Nth GIL (svg and gil-log)", "N" },
	{ "thread", 0, 0, G_OPTION_ARG_FILENAME, &chosen.threads,
	  "Only threads with such a name (svg)", "PATTERN" },
	{ 0 },
};

static const struct usage usage = {
	.operands = "-o OUT [FILE]",
	.summary = "Converts a trace or a gil-log. Without --format, the ending of OUT decides.",
	.examples = "  treadle export -o stall.svg --from 1.2s --to 1.4s app.treadle\n"
		    "  treadle export --format perfetto -o app.pftrace app.treadle\n"
		    "  treadle export --format pprof -o waits.pb.gz app.treadle\n"
		    "  treadle export --format jsonl -o - app.treadle | jq .",
	.options = { options, span_options, window_options },
};

static bool is_chosen(const struct format *format)
{
	if (chosen.format)
		return !g_ascii_strcasecmp(chosen.format, format->name);

	g_autofree char *name = g_ascii_strdown(chosen.output, -1);
	for (const char *const *ending = format->endings; *ending; ending++)
		if (g_str_has_suffix(name, *ending))
			return true;
	return false;
}

static const struct format *choose_format(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (is_chosen(&formats[i]))
			return &formats[i];
	if (chosen.format)
		cli_usage_error("'%s' is not a format\nChoose " FORMAT_NAMES ".", chosen.format);
	cli_usage_error("'%s' does not say which format to write\nAdd --format " FORMAT_NAMES ".",
	                chosen.output);
}

static bool axis_is(const char *name)
{
	return chosen.axis && !g_ascii_strcasecmp(chosen.axis, name);
}

static void check_options(const struct format *format, const char *path)
{
	struct stat in, out;

	if (chosen.axis && !axis_is("time") && !axis_is("ticks"))
		cli_usage_error("'%s' is not an axis\nChoose time or ticks.", chosen.axis);
	if (chosen.interpreter && !(format->traits & HAS_AXIS))
		cli_usage_error("%s holds every GIL\nLeave out --interpreter.", format->name);
	if (chosen.threads && format->write != export_svg)
		cli_usage_error("%s holds every thread\nLeave out --thread.", format->name);
	if ((format->traits & BINARY) && !strcmp(chosen.output, "-") && isatty(STDOUT_FILENO))
		cli_usage_error("%s is binary, and standard output is a terminal\n"
		                "Name a file with -o.",
		                format->name);
	if (!stat(path, &in) && !stat(chosen.output, &out) && in.st_dev == out.st_dev &&
	    in.st_ino == out.st_ino)
		cli_usage_error("%s is the file being read\nName another with -o.", chosen.output);
}

static bool choose_axis(const struct format *format, const char *path, struct export_job *job,
                        GError **error)
{
	const struct trace_info *info = trace_info(job->trace);

	if (info->ticks_only && (axis_is("time") || (format->traits & NEEDS_TIMES)))
		return error_set(error,
		                 "%s is a gil-log, which has ticks but no times%s\n"
		                 "Export it on the tick axis as svg, pprof or jsonl, or record the "
		                 "program with 'treadle record --ticks'.",
		                 path, axis_is("time") ? "" : ", and Perfetto shows only times");
	if (axis_is("ticks") && !info->has_ticks)
		return error_set(error, "%s has no ticks\nRecord with 'treadle record --ticks'.",
		                 path);
	if (axis_is("ticks") && !info->ticks_only && !(format->traits & HAS_AXIS))
		return error_set_code(
			error, ERROR_USAGE,
			"%s has no tick axis\nLeave out --axis, or export svg or gil-log.",
			format->name);
	job->axis = axis_of_trace(job->trace);
	if (!info->ticks_only && (axis_is("ticks") || (format->write == export_gil_log &&
	                                               !chosen.axis && info->has_ticks)))
		job->axis.unit = AXIS_GIL_TICKS;
	return true;
}

/* The GIL with most waiting, and among equals the one held longest. */
static uint32_t busiest_gil(const struct analysis *analysis, unsigned *count)
{
	const struct gil_figures *gils = &g_array_index(analysis->gils, struct gil_figures, 0);
	uint32_t best = 0;

	for (uint32_t id = 1; id < analysis->gils->len; id++) {
		if (!gils[id].seen)
			continue;
		++*count;
		if (!best || gils[id].waits.sum > gils[best].waits.sum ||
		    (gils[id].waits.sum == gils[best].waits.sum &&
		     gils[id].holds.sum > gils[best].holds.sum))
			best = id;
	}
	return best;
}

static G_GNUC_PRINTF(2, 3) void add_note(GStrvBuilder *notes, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *note = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_strv_builder_add(notes, note);
}

/* A log has one GIL, and each GIL counts its own ticks. */
static bool choose_gil(const struct format *format, const char *path, struct export_job *job,
                       GStrvBuilder *notes, GError **error)
{
	g_autoptr(GPtrArray) ids = g_ptr_array_new();
	unsigned seen = 0, busiest = 0;

	for (uint32_t id = 1; id < catalog_size(job->catalog, TABLE_RESOURCE); id++)
		if (catalog_is_gil(job->catalog, id))
			g_ptr_array_add(ids, GUINT_TO_POINTER(id));
	unsigned gils = ids->len;
	if ((unsigned)chosen.interpreter > gils)
		return error_set_code(error, ERROR_USAGE,
		                      "%s has no GIL %d\nIt has %u; they count from 1.", path,
		                      chosen.interpreter, gils);
	job->axis.gil =
		chosen.interpreter ? GPOINTER_TO_UINT(ids->pdata[chosen.interpreter - 1]) : 0;
	if (job->axis.gil || !(format->write == export_gil_log || job->axis.unit != AXIS_TIME))
		return true;
	job->axis.gil = busiest_gil(job->analysis, &seen);
	if (!job->axis.gil)
		return error_set(error,
		                 "%s shows no GIL in the part to export\n"
		                 "'treadle report' says what it holds.",
		                 path);
	if (seen > 1 && g_ptr_array_find(ids, GUINT_TO_POINTER(job->axis.gil), &busiest))
		add_note(notes,
		         "This is GIL %u, the busiest of %u. Choose another with --interpreter.",
		         busiest + 1, seen);
	return true;
}

static bool write_output(const struct format *format, struct export_job *job, GError **error)
{
	job->out = outfile_open(chosen.output, chosen.force, error);
	if (!job->out)
		return false;
	setvbuf(job->out, NULL, _IOFBF, 1 << 16);
	format->write(job);
	return outfile_close(job->out, chosen.output, error);
}

static bool export(const struct format *format, const char *path, GError **error)
{
	g_autoptr(trace_t) trace = (format->write == export_jsonl || format->write == export_gil_log
	                                    ? trace_open_unfolded
	                                    : trace_open)(path, error);
	if (!trace || !cli_check_threads(trace, path, chosen.threads, error))
		return false;
	struct export_job job = { .trace = trace,
		                  .catalog = trace_catalog(trace),
		                  .progress = cli_progress };
	if (!choose_axis(format, path, &job, error))
		return false;

	struct window window = cli_window(trace);
	g_autoptr(GHashTable) spans = NULL;
	if (!cli_choose_spans(trace, path, &window, &spans, error))
		return false;
	g_autoptr(analysis_t) analysis =
		analyse_trace(trace, &(struct analysis_options){ .window = window,
	                                                         .chosen_marks = spans,
	                                                         .threads = chosen.threads,
	                                                         .progress = cli_progress });
	g_auto(GStrv) gaps = phrase_gaps(analysis, trace_info(trace));
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	job.analysis = analysis;
	job.window = (struct window){ analysis->start, analysis->end };
	g_strv_builder_addv(builder, (const char **)gaps);
	if (!choose_gil(format, path, &job, builder, error))
		return false;
	if (format->write == export_gil_log && job.axis.unit == AXIS_TIME)
		add_note(builder, "TICK is in microseconds here. For frame entries, use "
		                  "'treadle record --ticks'.");
	g_auto(GStrv) notes = g_strv_builder_end(builder);
	job.notes = (const char *const *)notes;
	if (!write_output(format, &job, error))
		return false;
	for (char **note = notes; *note; note++)
		cli_say("%s", *note);
	return true;
}

int command_export(int argc, char **argv)
{
	g_auto(GStrv) files = cli_parse(&usage, argc, argv);
	g_autoptr(GError) error = NULL;

	const char *path = cli_trace_path(files);

	if (!chosen.output)
		cli_usage_error("say where to write with -o, or -o - for standard output");
	const struct format *format = choose_format();
	check_options(format, path);
	return export(format, path, &error) ? 0 : cli_fail(error);
}
