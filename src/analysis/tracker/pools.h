/*
 * Telling a pool of things from a source of work. Both are a queue or a semaphore, but those who
 * wait for a pool are also those who refill it, and waiting for it is not idle.
 */
#pragma once

#include "analysis/tracker/tracks.h"

/* Whether only its use can tell which it is. It counts as a source of work until then. */
bool pools_is_in_doubt(const struct resource_entry *entry);

void pools_wait_begins(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, uint32_t stack);
void pools_wake(struct tracker *tracker, struct resource_track *resource,
                struct thread_track *waker, uint32_t stack);
