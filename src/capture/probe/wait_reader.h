/*
 * The rings of waits of all of a session's processes, as one stream of events. They are read
 * together because a semaphore that one process posts may wake a thread of another.
 */
#pragma once

#include "capture/probe/context.h"
#include "capture/probe/mapped_ring.h"

struct wait_reader;

struct wait_reader *wait_reader_create(struct ring_context *context);
void wait_reader_destroy(struct wait_reader *reader);

/* Takes over the ring. */
void wait_reader_add(struct wait_reader *reader, const struct mapped_ring *ring);

/* Before a step of the clock: asks which processes are still there. */
void wait_reader_check(struct wait_reader *reader, uint64_t now, bool last);
/* After it: makes the step's events. With `last`, every ring ends. */
void wait_reader_step(struct wait_reader *reader, bool last);
/* The next of those events, in order of time; 0 when there are no more. */
size_t wait_reader_read(struct wait_reader *reader, struct event *events, size_t max);
