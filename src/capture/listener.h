/* The socket on which probes hand over their rings. It leaves nothing in the file system. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "wire/settings.h"

struct listener {
	int fd;
	char address[WIRE_ADDRESS_SIZE + 1];
	GArray *callers; /* connected, but their ring has not come yet */
};

/* Fills the name and key of `address`. */
bool listener_init(struct listener *listener, GError **error);
void listener_deinit(struct listener *listener);

/* The descriptor of the next ring and its sender, or -1. Never waits. */
int listener_next(struct listener *listener, int *pid);
