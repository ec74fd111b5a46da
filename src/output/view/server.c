#include "output/view/server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>

#include "base/error.h"
#include "base/units.h"
#include "output/view/model.h"
#include "output/view/page.h"

enum {
	TOKEN_BYTES = 16,
	/* "/", the token in hexadecimal, "/" */
	PREFIX_LENGTH = 2 * TOKEN_BYTES + 2,
	MAX_TILE_CELLS = 1 << 16,
	MAX_TILE_ROWS = 2048,
	HTTP_FOUND = 302,
	HTTP_REFUSED = 403,
};

struct view_server {
	struct http_server *listener;
	struct timeline *timeline;
	char prefix[PREFIX_LENGTH + 1], launch_prefix[PREFIX_LENGTH + 1];
	bool launching, stopping;
};

/* Takes the same time wherever the first difference is. */
static bool has_prefix(const char *path, const char *prefix)
{
	unsigned difference = 0;

	if (strlen(path) < PREFIX_LENGTH)
		return false;
	for (int i = 0; i < PREFIX_LENGTH; i++)
		difference |= path[i] ^ prefix[i];
	return !difference;
}

/* Any port will do, since a tunnel may change it. */
static bool names_this_server(const struct view_server *server, struct evhttp_request *request)
{
	const char *given = evhttp_request_get_host(request);
	if (!given)
		return false;

	struct bufferevent *stream =
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
	g_autofree char *local = http_local_address(bufferevent_getfd(stream), NULL);
	g_autofree char *host = g_strstrip(g_strdelimit(g_strdup(given), "[]", ' '));
	const char *own[] = { server->listener->host, local, "localhost",
		              server->listener->loopback ? local : g_get_host_name() };
	for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
		if (!g_ascii_strcasecmp(host, own[i]))
			return true;
	return false;
}

static void reply(struct evhttp_request *request, int status, const char *type)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", type);
	evhttp_add_header(headers, "Cache-Control", "no-store");
	evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "X-Frame-Options", "DENY");
	evhttp_send_reply(request, status, NULL, NULL);
}

static void reply_text(struct evhttp_request *request, int status, const char *text)
{
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
	reply(request, status, "text/plain; charset=utf-8");
}

static int append_output(const char *text, size_t size, void *request)
{
	return evbuffer_add(evhttp_request_get_output_buffer(request), text, size);
}

static bool read_number(const char *text, uint64_t limit, uint64_t *number)
{
	return text && g_ascii_string_to_unsigned(text, 10, 0, limit, number, NULL);
}

static bool read_window(struct evkeyvalq *query, struct window *window)
{
	return read_number(evhttp_find_header(query, "from"), INT64_MAX, &window->from) &&
	       read_number(evhttp_find_header(query, "to"), INT64_MAX, &window->to) &&
	       window->from < window->to;
}

/* "t2_r1": the key of each row. */
static bool read_rows(const char *text, GArray *rows)
{
	g_auto(GStrv) words = g_strsplit(text ?: "", "_", MAX_TILE_ROWS);
	const char *letters = ROW_LETTERS;

	for (char **word = words; *word; word++) {
		const char *letter = **word ? strchr(letters, **word) : NULL;
		uint64_t id;
		if (!letter || !read_number(*word + 1, UINT32_MAX, &id))
			return false;
		g_array_append_val(rows, ((struct row_key){ letter - letters, id }));
	}
	return true;
}

static json_t *answer_tile(struct timeline *timeline, struct evkeyvalq *query, struct names *names)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row_key));
	struct tile_request request = { .rows = rows };
	uint64_t axis;

	if (!read_window(query, &request.window) ||
	    !read_number(evhttp_find_header(query, "cell"), INT64_MAX, &request.cell) ||
	    !read_number(evhttp_find_header(query, "axis"), UINT32_MAX, &axis) ||
	    !read_rows(evhttp_find_header(query, "rows"), rows))
		return NULL;
	request.axis = timeline_axis(timeline, axis);
	if (axis && !(timeline->loaded && timeline_extent(timeline, request.axis).to))
		return NULL;
	request.hasty = !g_strcmp0(evhttp_find_header(query, "hasty"), "true");
	request.cell =
		MAX(request.cell, (request.window.to - request.window.from) / MAX_TILE_CELLS);
	return timeline_tile(timeline, &request, names);
}

static json_t *answer_range(struct timeline *timeline, struct evkeyvalq *query, struct names *names)
{
	struct window window;

	if (!timeline->loaded || !read_window(query, &window))
		return NULL;
	return figures_of_range(timeline->trace, window, names);
}

static json_t *answer_model(struct timeline *timeline, struct evkeyvalq *query, struct names *names)
{
	return model_json(timeline, names);
}

static void serve_data(struct view_server *server, struct evhttp_request *request, const char *name)
{
	static const struct {
		const char *name;
		json_t *(*answer)(struct timeline *timeline, struct evkeyvalq *query,
		                  struct names *names);
	} routes[] = { { "model", answer_model },
		       { "tile", answer_tile },
		       { "range", answer_range } };

	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
		if (strcmp(name, routes[i].name) != 0)
			continue;
		struct evkeyvalq query;
		evhttp_parse_query_str(
			evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)) ?: "", &query);
		g_autoptr(names_t) names = names_create(server->timeline->analysis);
		g_autoptr(json_t) value = routes[i].answer(server->timeline, &query, names);
		evhttp_clear_headers(&query);
		if (!value) {
			reply_text(request, HTTP_BADREQUEST, "That is no part of this trace.");
			return;
		}
		g_autoptr(json_t) body = json_pack("{sO sO}", "value", value, "names", names->json);
		json_dump_callback(body, append_output, request, JSON_COMPACT);
		reply(request, HTTP_OK, "application/json");
		return;
	}
	reply_text(request, HTTP_NOTFOUND, "There is no such page.");
}

static void redirect(const struct view_server *server, struct evhttp_request *request)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), "Location", server->prefix);
	reply_text(request, HTTP_FOUND, "");
}

static void serve(struct evhttp_request *request, void *context)
{
	struct view_server *server = context;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	/* An address that was copied by hand often lacks its last slash. */
	g_autofree char *folder = g_strconcat(path, "/", NULL);
	bool ours = names_this_server(server, request);

	if (ours && server->launching && has_prefix(folder, server->launch_prefix)) {
		server->launching = false;
		redirect(server, request);
	} else if (!ours || !has_prefix(folder, server->prefix)) {
		reply_text(request, HTTP_REFUSED,
		           "Open the whole address that treadle view printed.");
	} else if (strlen(path) < PREFIX_LENGTH) {
		redirect(server, request);
	} else if (path[PREFIX_LENGTH]) {
		serve_data(server, request, path + PREFIX_LENGTH);
	} else {
		g_autoptr(GString) page = page_served();
		append_output(page->str, page->len, request);
		reply(request, HTTP_OK, "text/html; charset=utf-8");
	}
}

static bool make_prefix(char *prefix, GError **error)
{
	uint8_t bytes[TOKEN_BYTES];

	if (getentropy(bytes, sizeof(bytes)))
		return error_set(error,
		                 "cannot make a random token: %s\nUse -o to write a page instead.",
		                 g_strerror(errno));
	prefix[0] = '/';
	for (size_t i = 0; i < TOKEN_BYTES; i++)
		g_snprintf(prefix + 1 + 2 * i, 4, "%02x/", bytes[i]);
	return true;
}

struct view_server *view_server_create(struct http_server *listener, struct timeline *timeline,
                                       GError **error)
{
	struct view_server made = { .listener = listener, .timeline = timeline };

	if (!make_prefix(made.prefix, error) || !make_prefix(made.launch_prefix, error))
		return NULL;
	struct view_server *server = g_memdup2(&made, sizeof(made));
	evhttp_set_gencb(listener->http, serve, server);
	return server;
}

void view_server_destroy(struct view_server *server)
{
	evhttp_set_gencb(server->listener->http, NULL, NULL);
	g_free(server);
}

char *view_server_url(const struct view_server *server)
{
	return g_strconcat(server->listener->url, server->prefix, NULL);
}

char *view_server_launch_url(struct view_server *server)
{
	server->launching = true;
	return g_strconcat(server->listener->url, server->launch_prefix, NULL);
}

static void stop(evutil_socket_t number, short what, void *context)
{
	struct view_server *server = context;
	server->stopping = true;
}

void view_server_run(struct view_server *server)
{
	struct event_base *base = server->listener->base;
	struct event *signals[] = { evsignal_new(base, SIGINT, stop, server),
		                    evsignal_new(base, SIGTERM, stop, server) };

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
		evsignal_add(signals[i], NULL);
	while (!server->stopping) {
		uint64_t until = monotonic_ns() + 5 * NS_PER_MS;
		while (!server->timeline->loaded && monotonic_ns() < until)
			timeline_step(server->timeline);
		event_base_loop(base, server->timeline->loaded ? EVLOOP_ONCE : EVLOOP_NONBLOCK);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
		event_free(signals[i]);
}
