#include <event2/buffer.h>
#include <string.h>

#include "analysis/analysis.h"
#include "analysis/live/trigger.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/live.h"
#include "cli/placement.h"
#include "cli/traces.h"
#include "output/http.h"
#include "output/metrics/prometheus.h"
#include "output/text/stall_story.h"
#include "trace/archive.h"

#define ADVANCE_PERIOD (250 * NS_PER_MS)
#define KERNEL_PERIOD NS_PER_S
/* A hang that keeps coming back, as locks with a time-out allow, is told again after this long a
 * pause. */
#define HANG_MEMORY (600 * NS_PER_S)
/* A service has started its Python by then. */
#define GIL_DUE (10 * NS_PER_S)

static char *listen_text, *stall_text, *keep_text, *folder, *size_text, *cooldown_text;

static const GOptionEntry options[] = {
	{ "stall", 0, 0, G_OPTION_ARG_FILENAME, &stall_text,
	  "A wait this long is a stall (default 100ms)", "T" },
	{ "keep", 0, 0, G_OPTION_ARG_FILENAME, &keep_text, "The history in a trace (default 10s)",
	  "T" },
	{ "dir", 0, 0, G_OPTION_ARG_FILENAME, &folder, "Save there (default treadle-stalls)",
	  "DIR" },
	{ "max-size", 0, 0, G_OPTION_ARG_FILENAME, &size_text,
	  "Cap on the saved traces (default 256M)", "SIZE" },
	{ "cooldown", 0, 0, G_OPTION_ARG_FILENAME, &cooldown_text,
	  "After 3 traces, save one in T (default 1m)", "T" },
	{ "listen", 0, 0, G_OPTION_ARG_FILENAME, &listen_text,
	  "For metrics, or off (default 127.0.0.1:9473)", "ADDR:PORT" },
	{ 0 },
};

static const struct usage usage = {
	.operands = "(-p PID | -- COMMAND [ARG...])",
	.summary =
		"Watches a service for as long as it runs. At each stall or deadlock it saves a\n"
		"trace and logs the line at fault; all along it serves Prometheus metrics.",
	.examples = "  treadle watch -- gunicorn --threads 8 app:app\n"
		    "  treadle watch --stall 50ms --dir /var/lib/treadle -p 1234",
	.options = { options, span_options, target_options, control_options },
	.binding_options = bind_options,
	.takes_command = true,
};

struct watch {
	struct live live;
	struct metrics *metrics;
	struct trigger trigger;
	struct hang_alarm hangs;
	struct archive archive;
	struct save_counts saves;
	struct http_server *server; /* NULL for --listen off */
	uint64_t advanced;
	uint64_t told; /* the stalls that the log has accounted for */
	size_t notes_told;
	bool looked_for_gil;
};

static uint64_t parse_size(const char *text)
{
	static const char prefixes[] = "kmgt";
	g_autofree char *clean = g_strstrip(g_ascii_strdown(text, -1));
	char *unit;
	double size = g_ascii_strtod(clean, &unit);
	const char *prefix = *g_strchug(unit) ? strchr(prefixes, *unit) : NULL;

	if (prefix) {
		size *= UINT64_C(1) << 10 * (prefix - prefixes + 1);
		unit += unit[1] == 'i' ? 2 : 1;
	}
	if ((*unit && strcmp(unit, "b") != 0) || !(size >= 1024 && size < 1e18))
		cli_usage_error("--max-size: '%s' is not a size of 1K or more\n"
		                "Write a number and a unit, such as 500K, 256M or 2G.",
		                text);
	return size;
}

static uint32_t pid_of(const struct catalog *catalog, uint32_t thread)
{
	return catalog_process(catalog, catalog_thread(catalog, thread)->process)->pid;
}

/* Saves the clip, unless there has been an error, and returns the words that say how that went. */
static char *save(struct watch *watch, const struct clip *clip, GError **error)
{
	g_autofree char *path = *error ? NULL : archive_save(&watch->archive, clip, error);

	watch->saves.saved += path != NULL;
	watch->saves.failed += !path;
	return path ? g_strconcat("saved ", path, NULL)
	            : g_strconcat("no trace saved: ", (*error)->message, NULL);
}

static void report_stall(struct watch *watch)
{
	const struct span *wait = &watch->trigger.worst;
	g_autoptr(GError) error = NULL;
	g_autoptr(clip_t) clip = clip_create(watch->live.flight, watch->live.recorded, &error);
	g_autoptr(trace_t) trace = clip ? clip_open(clip, &error) : NULL;
	g_autofree char *story = trace ? stall_story(trace, wait) : g_strdup("of unknown cause");
	g_autofree char *saved = save(watch, clip, &error);
	g_autoptr(GString) line = g_string_new(NULL);
	uint64_t stalls = watch->metrics->all_stalls - watch->told;

	/* A log that is stuck must not stop the watching. The next line counts this stall. */
	if (!cli_is_heard())
		return;
	g_string_printf(line, "%s in process %u: %s",
	                watch->trigger.worst_is_over ? "stall" : "ongoing stall",
	                pid_of(watch->live.catalog, wait->thread), story);
	if (stalls > 1)
		g_string_append_printf(line, "; %s stalls since %s", format_count(stalls).text,
		                       watch->told ? "the last line" : "the start");
	g_string_append_printf(line, "; %s", saved);
	cli_say("%s", g_strdelimit(line->str, "\n", ' '));
	watch->told = watch->metrics->all_stalls;
}

static void report_hangs(struct watch *watch)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(clip_t) clip = clip_create(watch->live.flight, watch->live.recorded, &error);
	g_autoptr(trace_t) trace = clip ? clip_open(clip, &error) : NULL;
	if (!trace) {
		g_free(save(watch, clip, &error));
		return;
	}

	g_autoptr(analysis_t) analysis =
		analyse_trace(trace, &(struct analysis_options){ .window = WINDOW_ALL });
	g_autofree char *saved = NULL;
	for (guint i = 0; i < analysis->findings->len; i++) {
		struct finding *finding = &g_array_index(analysis->findings, struct finding, i);
		if (!hang_alarm_judge(&watch->hangs, analysis->catalog, finding, watch->live.now))
			continue;
		saved = saved ?: save(watch, clip, &error);
		if (hang_alarm_covers(&watch->hangs, &watch->trigger.worst) ||
		    g_str_equal(finding->kind, "deadlock"))
			watch->trigger.pending = false;

		g_autofree char *line =
			g_strdup_printf("%s in process %u: %.*s; %s", finding->kind,
		                        pid_of(analysis->catalog, finding->thread),
		                        (int)strlen(finding->text) - 1, finding->text, saved);
		if (cli_is_heard())
			cli_say("%s", g_strdelimit(line, "\n", ' '));
	}
}

static void note_stall(void *context, const struct span *wait, bool over)
{
	struct watch *watch = context;

	if (!hang_alarm_covers(&watch->hangs, wait))
		trigger_note(&watch->trigger, wait, over);
}

static void note_open_wait(void *watch, const struct span *wait)
{
	hang_alarm_note(&((struct watch *)watch)->hangs, wait);
}

/* Whether the program seems to be a Python that is not being recorded. */
static bool misses_gil(const struct watch *watch)
{
	const struct catalog *catalog = watch->live.catalog;
	bool python = watch->notes_told;

	for (uint32_t id = 1; id < catalog_size(catalog, TABLE_RESOURCE); id++)
		if (catalog_is_gil(catalog, id))
			return false;
	for (uint32_t id = 1; id < catalog_size(catalog, TABLE_PROCESS); id++)
		python |= g_str_has_prefix(catalog_process(catalog, id)->name, "python");
	return python;
}

/* Otherwise "no stalls" could mean that nothing was watched. */
static void report_unseen(struct watch *watch, bool last)
{
	json_t *notes = json_object_get(catalog_facts(watch->live.catalog), "notes");

	for (; watch->notes_told < json_array_size(notes) && cli_is_heard(); watch->notes_told++)
		cli_say("%s", json_string_value(json_array_get(notes, watch->notes_told)));
	if (watch->looked_for_gil || (!last && watch->live.now < GIL_DUE) || !cli_is_heard())
		return;
	watch->looked_for_gil = true;
	if (misses_gil(watch))
		cli_say("no thread has been seen to hold a GIL, so no wait for one was counted\n"
		        "If the program has one, 'treadle doctor' with the same target says why.");
}

static void advance(struct watch *watch, bool last)
{
	metrics_advance(watch->metrics, watch->live.now);
	if (hang_alarm_is_due(&watch->hangs, watch->live.now))
		report_hangs(watch);
	if (trigger_fires(&watch->trigger, watch->live.now, last))
		report_stall(watch);
	report_unseen(watch, last);
	watch->advanced = watch->live.now;
	if (!last)
		live_forget(&watch->live, watch->live.now);
}

static void answer(struct evhttp_request *request, void *context)
{
	struct watch *watch = context;

	advance(watch, false);
	g_autofree char *text = prometheus_text(watch->metrics, &watch->hangs, &watch->saves);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
	                  PROMETHEUS_CONTENT_TYPE);
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

/* A few rounds take a request from accept to reply; no more, or clients could stop the recording.
 */
static void serve(struct http_server *server)
{
	for (int round = 0; server && round < 4; round++)
		event_base_loop(server->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static bool run(struct watch *watch, GError **error)
{
	const char *address = listen_text ? g_strstrip(listen_text) : "127.0.0.1:9473";

	if (g_ascii_strcasecmp(address, "off") && !(watch->server = http_listen(address, error)))
		return false;
	if (!archive_prepare(&watch->archive, error) ||
	    !live_start(&watch->live, KERNEL_PERIOD, false, error))
		return false;

	if (watch->server)
		evhttp_set_cb(watch->server->http, "/metrics", answer, watch);
	cli_say("waits of %s or more leave a trace in %s%s%s%s",
	        format_duration(watch->metrics->options.stall_ns).text, watch->archive.folder,
	        watch->server ? "; metrics are at " : "", watch->server ? watch->server->url : "",
	        watch->server ? "/metrics" : "");
	while (live_step(&watch->live, -1)) {
		if (watch->live.now >= watch->advanced + ADVANCE_PERIOD)
			advance(watch, false);
		serve(watch->server);
	}
	live_stop(&watch->live);
	advance(watch, true);
	cli_say("stalls: %s; traces saved: %s", format_count(watch->metrics->all_stalls).text,
	        format_count(watch->saves.saved).text);
	return true;
}

int command_watch(int argc, char **argv)
{
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	g_autoptr(GError) error = NULL;
	uint64_t stall = cli_duration("--stall", stall_text, 100 * NS_PER_MS);
	struct watch watch = {
		.trigger = { .keep = live_keep(keep_text),
		             .cooldown = cli_duration("--cooldown", cooldown_text, 60 * NS_PER_S) },
		.archive = { folder ?: "treadle-stalls", parse_size(size_text ?: "256M") },
	};

	if (!stall || stall > watch.trigger.keep / 2)
		cli_usage_error("--stall must be above 0 and at most half of --keep, which is %s\n"
		                "A trace has to hold the stall and what led up to it.",
		                format_duration(watch.trigger.keep).text);
	if (!live_init(&watch.live, command, watch.trigger.keep, &error))
		return cli_fail(error);
	watch.metrics =
		metrics_create(watch.live.catalog,
	                       &(struct metrics_options){
				       stall, KERNEL_PERIOD, note_stall, note_open_wait, &watch,
				       watch.live.chooser ? watch.live.chooser->chosen : NULL });
	hang_alarm_init(&watch.hangs, watch.live.catalog, watch.trigger.keep / 2, HANG_MEMORY);
	watch.live.sink = metrics_feed;
	watch.live.context = watch.metrics;

	int failure = run(&watch, &error) ? 0 : cli_fail(error);
	g_clear_pointer(&watch.server, http_close);
	metrics_destroy(watch.metrics);
	hang_alarm_deinit(&watch.hangs);
	int status = live_deinit(&watch.live);
	return failure ?: status;
}
