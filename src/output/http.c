#include "output/http.h"

#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum {
	MAX_HEADER_BYTES = 64 * 1024,
	IDLE_SECONDS = 60,
};

char *http_local_address(int fd, unsigned *port)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", service[NI_MAXSERV] = "";

	if (!getsockname(fd, (struct sockaddr *)&address, &size))
		getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), service,
		            sizeof(service), NI_NUMERICHOST | NI_NUMERICSERV);
	if (port)
		*port = strtoul(service, NULL, 10);
	return g_strdup(host);
}

/* Returns the host, and leaves the port in *port, both inside `text`. */
static const char *split_address(char *text, const char **port)
{
	char *colon = strrchr(text, ':');

	*port = colon ? colon + 1 : text;
	if (!colon || colon == text)
		return "127.0.0.1";
	*colon = '\0';
	if (text[0] != '[' || colon[-1] != ']')
		return text;
	colon[-1] = '\0';
	return text + 1;
}

static struct evconnlistener *bind_first(struct event_base *base, const char *host,
                                         const char *port, GError **error)
{
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	int status = getaddrinfo(host, port, &hints, &found), code = 0;
	struct evconnlistener *listener = NULL;

	if (!status) {
		/* A later address is no substitute for a port that is taken. */
		for (struct addrinfo *at = found; at && !listener && code != EADDRINUSE;
		     at = at->ai_next) {
			listener = evconnlistener_new_bind(
				base, NULL, NULL,
				LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
				-1, at->ai_addr, at->ai_addrlen);
			code = errno;
		}
		freeaddrinfo(found);
	}
	if (!listener)
		g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
		            "cannot listen on %s port %s: %s\nGive --listen an address of this "
		            "machine and a free port; port 0 picks one.",
		            host, port, status ? gai_strerror(status) : g_strerror(code));
	return listener;
}

struct http_server *http_listen(const char *address, GError **error)
{
	g_autofree char *text = g_strstrip(g_strdup(address));
	const char *port, *host = split_address(text, &port);

	if (!g_ascii_string_to_unsigned(port, 10, 0, 65535, NULL, NULL)) {
		g_set_error(error, TREADLE_ERROR, ERROR_USAGE,
		            "--listen: '%s' does not end in a port from 0 to 65535\n"
		            "Write it as 127.0.0.1:8000, [::1]:8000 or 8000.",
		            address);
		return NULL;
	}

	g_autoptr(http_server_t) server = g_new0(struct http_server, 1);
	server->host = g_strdup(host);
	server->base = event_base_new();
	server->http = evhttp_new(server->base);
	struct evconnlistener *listener = bind_first(server->base, host, port, error);
	if (!listener)
		return NULL; /* NOLINT(*.Malloc): the analyser ignores g_autoptr */
	evhttp_bind_listener(server->http, listener);
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(server->http, 0);
	evhttp_set_timeout(server->http, IDLE_SECONDS);

	unsigned number;
	g_autofree char *bound = http_local_address(evconnlistener_get_fd(listener), &number);
	bool everywhere = !strcmp(bound, "0.0.0.0") || !strcmp(bound, "::");
	const char *shown = everywhere ? g_get_host_name() : host;
	server->loopback = g_str_has_prefix(bound, "127.") || !strcmp(bound, "::1");
	server->url = g_strdup_printf(strchr(shown, ':') ? "http://[%s]:%u" : "http://%s:%u", shown,
	                              number);
	return g_steal_pointer(&server);
}

void http_close(struct http_server *server)
{
	evhttp_free(server->http);
	event_base_free(server->base);
	g_free(server->host);
	g_free(server->url);
	g_free(server);
}
