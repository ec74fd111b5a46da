#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/outfile.h"
#include "cli/cli.h"
#include "cli/traces.h"
#include "output/view/page.h"
#include "output/view/server.h"

static bool write_page(struct timeline *timeline, const char *path, bool force, GError **error)
{
	while (!timeline->loaded) {
		timeline_step(timeline);
		cli_progress(timeline_progress(timeline));
	}
	g_autoptr(GString) page = page_offline(timeline, error);
	FILE *file = page ? outfile_open(path, force, error) : NULL;
	if (!file)
		return false;
	fwrite(page->str, 1, page->len, file);
	if (!outfile_close(file, path, error))
		return false;

	g_autofree char *size = g_format_size(page->len);
	if (g_strcmp0(path, "-"))
		cli_say("wrote %s (%s); it opens in any browser, offline", path, size);
	return true;
}

static bool is_set(const char *variable)
{
	const char *value = getenv(variable);
	return value && *value;
}

static void open_browser(struct view_server *server)
{
	/* Without a display xdg-open would start a text browser on this terminal. */
	if (!is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") && !is_set("BROWSER"))
		return;

	g_autofree char *url = view_server_launch_url(server);
	char *words[] = { is_set("BROWSER") ? getenv("BROWSER") : "xdg-open", url, NULL };
	g_autoptr(GError) error = NULL;
	if (!g_spawn_async(NULL, words, NULL,
	                   G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL |
	                           G_SPAWN_STDERR_TO_DEV_NULL,
	                   NULL, NULL, NULL, &error))
		cli_say("%s\nOpen the address yourself.", error->message);
}

static bool serve(struct timeline *timeline, const char *address, bool browse, GError **error)
{
	g_autoptr(http_server_t) listener = http_listen(address, error);
	g_autoptr(view_server_t) server =
		listener ? view_server_create(listener, timeline, error) : NULL;
	if (!server)
		return false;

	g_autofree char *url = view_server_url(server);
	cli_say("serving %s until Ctrl-C, at", timeline->title);
	puts(url);
	fflush(stdout);
	if (!listener->loopback)
		cli_say("this address is open to the network, unencrypted");
	if (browse)
		open_browser(server);
	view_server_run(server);
	return true;
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat left, right;
	return !stat(a, &left) && !stat(b, &right) && left.st_dev == right.st_dev &&
	       left.st_ino == right.st_ino;
}

int command_view(int argc, char **argv)
{
	g_autofree char *output = NULL, *address = NULL;
	gboolean force = FALSE, browse = TRUE;
	const GOptionEntry options[] = {
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
		  "Write one offline page instead of serving", "PAGE.html" },
		{ "force", 'f', 0, G_OPTION_ARG_NONE, &force, "Replace an existing page", NULL },
		{ "listen", 0, 0, G_OPTION_ARG_FILENAME, &address,
		  "Serve here (default: a free loopback port)", "ADDR:PORT" },
		{ "no-browser", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &browse,
		  "Only print the address", NULL },
		{ 0 },
	};
	const struct usage usage = {
		.operands = "[FILE]",
		.summary = "Shows a trace or a gil-log as a timeline, in a browser.",
		.examples = "  treadle view app.treadle\n"
			    "  treadle view -o app.html app.treadle\n"
			    "  treadle view --listen 8000 --no-browser app.treadle\n",
		.options = { options, span_options },
	};
	g_auto(GStrv) files = cli_parse(&usage, argc, argv);
	const char *path = cli_trace_path(files);

	if (output && address)
		cli_usage_error("-o writes a page and --listen serves one; give only one of them");
	if (output && is_same_file(output, path))
		cli_usage_error("%s is the trace itself; give the page another name", output);

	g_autoptr(GError) error = NULL;
	g_autoptr(trace_t) trace = trace_open(path, &error);
	if (!trace)
		return cli_fail(error);
	struct window window = WINDOW_ALL;
	g_autoptr(GHashTable) spans = NULL;
	if (!cli_choose_spans(trace, path, &window, &spans, &error))
		return cli_fail(error);
	g_autoptr(timeline_t) timeline = timeline_create(trace, path, window, spans);
	bool done = output ? write_page(timeline, output, force, &error)
	                   : serve(timeline, address ?: "0", browse, &error);
	return done ? 0 : cli_fail(error);
}
