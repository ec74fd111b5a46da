/*
 * What every thread of a process and its descendants is doing now, as events at time 0. Nothing is
 * loaded into them and nothing is stopped, so each thread is seen at a moment of its own. An owner
 * that itself waits is given only if it stood still throughout, which makes any cycle a real one.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/event.h"

/* An array of struct event; NULL when the process may not be read. */
GArray *picture_take(struct catalog *catalog, int pid, GError **error);
