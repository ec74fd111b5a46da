/*
 * Serves a timeline while it loads. A request must name this server as its host, which defeats
 * DNS rebinding, and carry its random token, which keeps out other users and other pages.
 */
#pragma once

#include "output/http.h"
#include "output/view/timeline.h"

struct view_server;

/* Borrows both. */
struct view_server *view_server_create(struct http_server *listener, struct timeline *timeline,
                                       GError **error);
void view_server_destroy(struct view_server *server);

/* The viewer's address. The caller frees it. */
char *view_server_url(const struct view_server *server);
/* An address that leads there once, for a command line, which other users can read. */
char *view_server_launch_url(struct view_server *server);

/* Returns at SIGINT or SIGTERM. */
void view_server_run(struct view_server *server);

typedef struct view_server view_server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(view_server_t, view_server_destroy)
