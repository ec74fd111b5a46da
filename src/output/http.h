/* The listening socket of the commands that serve HTTP. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <glib.h>
#include <stdbool.h>

struct http_server {
	struct event_base *base;
	struct evhttp *http; /* takes GET and HEAD, with limits on size and time */
	char *host;          /* as the user wrote it */
	char *url;           /* "http://127.0.0.1:8000", with the port that was bound */
	bool loopback;
};

/*
 * `address` is "ADDR:PORT", "[ADDR]:PORT", ":PORT" or "PORT". Without ADDR it is loopback, and
 * port 0 is any free one. The caller sets the callback, runs `base` and ignores SIGPIPE.
 */
struct http_server *http_listen(const char *address, GError **error);
void http_close(struct http_server *server);

/* The socket's own address in numbers, without brackets. The caller frees it. */
char *http_local_address(int fd, unsigned *port);

typedef struct http_server http_server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(http_server_t, http_close)
