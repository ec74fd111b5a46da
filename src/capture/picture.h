/*
 * What every thread of a process and its descendants is doing now, as events at time 0. Nothing is
 * loaded into them and nothing is stopped, so each thread is seen at a moment of its own. An owner
 * that itself waits is given only if it stood still throughout, which makes any cycle a real one.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/event.h"

/*
 * An array of struct event; NULL when the process may not be read. asyncio's tasks go in `tasks`,
 * from async_tasks_new().
 */
GArray *picture_take(struct catalog *catalog, int pid, GArray *tasks, GError **error);

/* Of `resources` (uint32_t), keeps those of which no waiter runs in the next second. */
void picture_keep_still(const struct catalog *catalog, const GArray *events, GArray *resources);
