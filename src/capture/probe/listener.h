/* The socket on which probes hand over their rings. It leaves nothing in the file system. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "wire/settings.h"

struct listener {
	GArray *sockets; /* one for each network namespace */
	char address[WIRE_ADDRESS_SIZE + 1];
	GArray *callers; /* connected, but their ring has not come yet */
	bool starved;    /* a ring was missed for want of a descriptor */
};

/* Fills the name and key of `address`. */
bool listener_init(struct listener *listener, GError **error);
void listener_deinit(struct listener *listener);

/* Takes over an unbound socket of the same kind as its own, and listens there too. */
bool listener_add(struct listener *listener, int socket, GError **error);

/* Sends a descriptor to the listener at `address`, as a probe does. */
bool listener_hand_in(const char *address, int fd);
/* The descriptor of the next ring and its sender, or -1. Never waits. */
int listener_next(struct listener *listener, int *pid);
