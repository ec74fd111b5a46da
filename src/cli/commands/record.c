#include <malloc.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/placement.h"
#include "cli/target.h"
#include "output/report/text.h"
#include "trace/folding.h"
#include "trace/writer.h"

/* At most this much is missing from the trace of a recorder that is killed. */
#define FLUSH_PERIOD (500 * NS_PER_MS)
/* No source of events names a thread this long after its end. */
#define FORGET_AFTER (10 * NS_PER_S)

static char *output, *duration_text;
static gboolean force, ticks;

static const GOptionEntry options[] = {
	{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write the trace here", "FILE" },
	{ "force", 'f', 0, G_OPTION_ARG_NONE, &force, "Replace that file if it exists", NULL },
	{ "duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration_text,
	  "Stop recording then; the program goes on", "T" },
	{ "ticks", 0, 0, G_OPTION_ARG_NONE, &ticks, "Also count frame entries (slower)", NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "(-- COMMAND [ARG...] | -p PID)",
	.summary = "Records every hand-over of the GIL, and what the kernel did with each thread.",
	.examples = "  treadle record -- python3 app.py\n"
		    "  treadle record -o slow.treadle --duration 30s -p 4242\n"
		    "  treadle record --switch-interval 30ms -- python3 app.py",
	.options = { options, target_options, control_options },
	.binding_options = bind_options,
	.takes_command = true,
};

struct recording {
	const char *path;
	bool kept; /* the trace is at that path */
	struct catalog *catalog;
	struct writer *writer;
	struct encoder *encoder;
	/* Kept up as events come, so that the summary is ready at once. NULL once given up. */
	struct analysis *analysis;
};

static void take_events(void *context, const struct event *events, size_t count)
{
	struct recording *recording = context;

	encoder_add(recording->encoder, events, count);
	/* It grows with each thread, and only a reader of the finished trace can fold them. */
	if (recording->analysis &&
	    catalog_size(recording->catalog, TABLE_THREAD) > FOLD_ABOVE_THREADS) {
		g_clear_pointer(&recording->analysis, analysis_destroy);
		/* Tables by thread id then grow in place, and leave no holes behind. */
		mallopt(M_MMAP_THRESHOLD, 128 * 1024);
	}
	if (recording->analysis)
		analysis_feed(recording->analysis, events, count);
}

static void restate(void *recording, event_sink *sink, void *context)
{
	encoder_restate(((struct recording *)recording)->encoder, sink, context);
}

/* The first of trace.treadle, trace-2.treadle and so on that is free. */
static char *unused_name(void)
{
	char *name = g_strdup("trace.treadle");

	for (int n = 2; !force && !access(name, F_OK); n++) {
		g_free(name);
		name = g_strdup_printf("trace-%d.treadle", n);
	}
	return name;
}

/* Only once a chunk has been written does the trace take an old file's place. */
static bool flush(struct recording *recording, uint64_t now, GError **error)
{
	encoder_flush(recording->encoder, now);
	if (!recording->kept && !writer_failed(recording->writer) && !*error)
		recording->kept = outfile_keep(recording->path, error);
	return recording->kept;
}

static uint64_t record(struct target *target, struct recording *recording, uint64_t duration,
                       GError **error)
{
	uint64_t now = 0, flushed = 0;

	while (target_step(target, -1, &now) && now < duration &&
	       !writer_failed(recording->writer)) {
		/* An early first chunk lets even a recording that is killed at once open. */
		if ((!flushed || now - flushed >= FLUSH_PERIOD) &&
		    !flush(recording, flushed = now, error))
			break;
		/* What has ended is in the file by now, and only the summary would name it again.
		 */
		if (flushed == now && !recording->analysis) {
			session_forget(target_session(target), now - MIN(now, FORGET_AFTER));
			/* Small allocations would otherwise wander through all that the summary
			 * freed. */
			malloc_trim(0);
		}
	}
	uint64_t end = target_stop(target);
	flush(recording, end, error);
	return end;
}

static void summarise(struct recording *recording, const char *path, uint64_t end)
{
	struct terminal terminal = { stderr, cli_wants_colour(STDERR_FILENO) };
	bool plain = !path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+")];
	g_autofree char *word = plain ? g_strdup(path) : g_shell_quote(path);

	if (recording->analysis) {
		analysis_finish(recording->analysis, end);
		fputc('\n', stderr);
		report_summary(&terminal, recording->analysis,
		               &(struct trace_info){ .end = end, .finished = true });
	}
	cli_say("the trace is saved. Next:\ntreadle report %s%s", *path == '-' ? "./" : "", word);
}

/* Returns 0, or the exit status of a failure of treadle's own. */
static int record_to(struct target *target, FILE *file, const char *path, uint64_t duration)
{
	const struct session_options session = { .period = 10 * NS_PER_MS,
		                                 .kernel_period = 20 * NS_PER_MS,
		                                 .switches = true,
		                                 .native = true,
		                                 .may_subscribe = true,
		                                 .restate = restate,
		                                 .ticks = ticks };
	struct recording recording = { .path = path, .catalog = catalog_create() };
	g_autoptr(GError) error = NULL;

	catalog_never_reuse(recording.catalog);
	recording.writer = writer_create(file, path, recording.catalog);
	recording.encoder = encoder_create(writer_add, recording.writer);
	recording.analysis = analysis_create(recording.catalog,
	                                     &(struct analysis_options){ .window = WINDOW_ALL });

	bool started =
		!writer_failed(recording.writer) &&
		target_start(target, recording.catalog, &session, take_events, &recording, &error);
	uint64_t end = started ? record(target, &recording, duration, &error) : 0;
	outfile_discard();
	if (writer_finish(recording.writer, error ? NULL : &error) && recording.kept)
		summarise(&recording, path, end);
	int status = error ? cli_fail(error) : 0;
	if (error && recording.kept)
		cli_say("the recording stops here, and %s keeps what fitted; the program goes on",
		        path);
	else if (started && !recording.kept)
		cli_say("nothing is recorded; the program goes on");

	g_clear_pointer(&recording.analysis, analysis_destroy);
	encoder_destroy(recording.encoder);
	catalog_destroy(recording.catalog);
	return status;
}

int command_record(int argc, char **argv)
{
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	uint64_t duration = cli_duration("--duration", duration_text, UINT64_MAX);
	g_autoptr(GError) error = NULL;

	if (!g_strcmp0(output, "-"))
		cli_usage_error("a trace cannot go to standard output, which is the "
		                "program's\nName a file.");
	struct target *target = target_create(command, &error);
	if (!target)
		return cli_fail(error);
	if (ticks && target_is_attached(target))
		cli_usage_error(
			"--ticks cannot be added to a running process\nStart it under treadle.");

	g_autofree char *path = output ? g_strdup(output) : unused_name();
	FILE *file = outfile_open(path, force, &error);
	int failure = file ? record_to(target, file, path, duration) : cli_fail(error);
	return target_finish(target) ?: failure;
}
