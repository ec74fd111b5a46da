#include <event2/buffer.h>
#include <string.h>

#include "analysis/live/trigger.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/live.h"
#include "cli/placement.h"
#include "output/http.h"
#include "output/metrics/prometheus.h"
#include "output/text/phrases.h"
#include "trace/archive.h"

#define ADVANCE_PERIOD (250 * NS_PER_MS)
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
	.summary = "Watches a service for as long as it runs. At each stall it saves a trace and\n"
		   "logs the line at fault; all along it serves Prometheus metrics.",
	.examples = "  treadle watch -- gunicorn --threads 8 app:app\n"
		    "  treadle watch --stall 50ms --dir /var/lib/treadle -p 1234",
	.options = { options, target_options, control_options },
	.binding_options = bind_options,
	.takes_command = true,
};

struct watch {
	struct live live;
	struct metrics *metrics;
	struct trigger trigger;
	struct archive archive;
	struct save_counts saves;
	struct http_server *server; /* NULL for --listen off */
	uint64_t advanced;
	uint64_t told; /* the stalls that the log has accounted for */
	size_t notes_told;
	bool told_of_no_gil;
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

/* The analysis that `treadle report` would make of the trace, so that the two agree. */
static char *describe_stall(const struct clip *clip, const struct span *wait, GError **error)
{
	g_autoptr(trace_t) trace = clip_open(clip, error);
	if (!trace)
		return NULL;

	struct analysis_options choice = { .window = { wait->start, wait->end + 1 } };
	g_autoptr(analysis_t) analysis = analyse_trace(trace, &choice);
	struct stall stall = { .thread = wait->thread,
		               .gil = wait->resource,
		               .stack = wait->stack };
	for (size_t i = analysis->stalls->len; i--;)
		if (g_array_index(analysis->stalls, struct stall, i).thread == wait->thread)
			stall = g_array_index(analysis->stalls, struct stall, i);
	/* The clip may have lost its beginning. */
	stall.wait_ns = wait->end - wait->start;

	const struct catalog *catalog = trace_catalog(trace);
	g_autofree char *phrase = phrase_stall(catalog, &stall);
	uint32_t process = catalog_thread(catalog, wait->thread)->process;
	return g_strdup_printf("in process %u: %s", catalog_process(catalog, process)->pid,
	                       g_strdelimit(phrase, "\n", ' '));
}

static void report_stall(struct watch *watch)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(clip_t) clip = clip_create(watch->live.flight, watch->live.now, &error);
	g_autofree char *story = clip ? describe_stall(clip, &watch->trigger.worst, &error) : NULL;
	g_autofree char *path = story ? archive_save(&watch->archive, clip, &error) : NULL;
	g_autoptr(GString) line = g_string_new(NULL);
	uint64_t stalls = watch->metrics->stalls - watch->told;

	watch->saves.saved += path != NULL;
	watch->saves.failed += !path;
	/* A log that is stuck must not stop the watching. The next line counts this stall. */
	if (!cli_is_heard())
		return;
	g_string_printf(line, "%s %s", watch->trigger.worst_is_over ? "stall" : "ongoing stall",
	                story ?: "of unknown cause");
	if (stalls > 1)
		g_string_append_printf(line, "; %s stalls since %s", format_count(stalls).text,
		                       watch->told ? "the last line" : "the start");
	if (path)
		cli_say("%s; saved %s", line->str, path);
	else
		cli_say("%s; no trace saved: %s", line->str,
		        g_strdelimit(error->message, "\n", ' '));
	watch->told = watch->metrics->stalls;
}

static bool has_seen_gil(const struct metrics *metrics)
{
	for (size_t i = 0; i < metrics->group_count; i++)
		if (metrics->groups[i].amounts.held_ns)
			return true;
	return false;
}

/* Otherwise "no stalls" could mean that nothing was watched. */
static void report_unseen(struct watch *watch, bool last)
{
	json_t *notes = json_object_get(catalog_facts(watch->live.catalog), "notes");

	for (; watch->notes_told < json_array_size(notes) && cli_is_heard(); watch->notes_told++)
		cli_say("%s", json_string_value(json_array_get(notes, watch->notes_told)));
	if (!watch->told_of_no_gil && (last || watch->live.now >= GIL_DUE) &&
	    !has_seen_gil(watch->metrics) && cli_is_heard()) {
		cli_say("no thread has been seen to hold a GIL, so no wait for one was counted\n"
		        "If the program has one, 'treadle doctor' with the same target says why.");
		watch->told_of_no_gil = true;
	}
}

static void advance(struct watch *watch, bool last)
{
	metrics_advance(watch->metrics, watch->live.now);
	if (trigger_fires(&watch->trigger, watch->live.now, last))
		report_stall(watch);
	report_unseen(watch, last);
	watch->advanced = watch->live.now;
}

static void answer(struct evhttp_request *request, void *context)
{
	struct watch *watch = context;

	metrics_advance(watch->metrics, watch->live.now);
	g_autofree char *text = prometheus_text(watch->metrics, &watch->saves);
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
	    !live_start(&watch->live, NS_PER_S, false, error))
		return false;

	if (watch->server)
		evhttp_set_cb(watch->server->http, "/metrics", answer, watch);
	cli_say("waits of %s or more leave a trace in %s%s%s%s",
	        format_duration(watch->metrics->stall_ns).text, watch->archive.folder,
	        watch->server ? "; metrics are at " : "", watch->server ? watch->server->url : "",
	        watch->server ? "/metrics" : "");
	while (live_step(&watch->live, -1)) {
		if (watch->live.now >= watch->advanced + ADVANCE_PERIOD) {
			advance(watch, false);
			live_forget(&watch->live, watch->live.now);
		}
		serve(watch->server);
	}
	live_stop(&watch->live);
	advance(watch, true);
	cli_say("stalls: %s; traces saved: %s", format_count(watch->metrics->stalls).text,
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
	watch.metrics = metrics_create(watch.live.catalog, stall, trigger_note, &watch.trigger);
	watch.live.sink = metrics_feed;
	watch.live.context = watch.metrics;

	int failure = run(&watch, &error) ? 0 : cli_fail(error);
	g_clear_pointer(&watch.server, http_close);
	metrics_destroy(watch.metrics);
	int status = live_deinit(&watch.live);
	return failure ?: status;
}
