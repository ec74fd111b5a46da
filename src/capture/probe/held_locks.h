/*
 * Owners of locks, for a recorder that may not read the program's memory. A thread that blocks on
 * a lock then lists those that its `with` blocks hold, which stay its own while it waits. That is
 * enough to see a deadlock.
 */
#pragma once

#include "capture/probe/lane_reader.h"

struct held_locks;

struct held_locks *held_locks_create(void);
void held_locks_destroy(struct held_locks *held);

/* After a semaphore wait's EVENT_WAIT. Appends an EVENT_OWNER for each that this makes known. */
void held_locks_begin_wait(struct held_locks *held, const struct wait_item *item,
                           const struct event *wait, GArray *events);
void held_locks_end_wait(struct held_locks *held, uint32_t thread);
