/*
 * A free-threaded interpreter's pauses, as holds of its RESOURCE_WORLD. Stopping the world makes no
 * call of its own, so a hold begins when the first thread parks. Its holder shows itself by waiting
 * for the others to stop, or at the latest by waking them, which ends it.
 */
#pragma once

#include <glib.h>

#include "trace/event.h"

/* Zeroed at first. Each function appends to `events`. */
struct world {
	uint32_t resource, waiters;
	bool stopped;
};

/* Before the EVENT_WAIT of a thread that is stopped, and after its end. */
void world_wait_begins(struct world *world, struct event wait, GArray *events);
void world_wait_ends(struct world *world, uint64_t time, GArray *events);
/* Before the EVENT_WAIT of the thread that waits for the others to stop. */
void world_requested(struct world *world, struct event wait, GArray *events);
/* In place of an EVENT_WAKE. */
void world_wake(struct world *world, struct event wake, bool collecting, GArray *events);
