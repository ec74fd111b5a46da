/*
 * One ring's items as events. The program may have written anything there, so every length and
 * index is checked; a ring that makes no sense is given up, with a gap to show for it.
 */
#pragma once

#include "capture/probe/clock.h"
#include "capture/stacks/stack_inference.h"
#include "capture/stacks/stacks.h"
#include "capture/task_ids.h"
#include "trace/event.h"
#include "wire/ring.h"

/* What all of a session's readers share. */
struct ring_context {
	struct task_ids *task_ids;
	struct stacks *stacks;
	struct clock clock;
	struct stack_inference stack_inference;
	bool contended; /* set when a wait is read */
	/* A thread's id in the catalog to the address of its Python state. */
	GArray *states; /* of uint64_t */
	GArray *ended;  /* of ended_gil, in order of time */
};

struct ended_gil {
	uint32_t gil;
	uint64_t time;
};

/* The fields are for reading only. */
struct ring_reader {
	struct ring_context *context;
	struct ring_header *header;
	unsigned blocks;
	int pid;
	bool own_namespace;
	const struct cpy_layout *layout;
	uint32_t gil; /* 0 once it has ended */

	uint64_t tail, base;
	bool held, requested, in_gap;
	bool ending, broken;
	uint32_t holder, waiters;
	uint32_t sampled; /* the latest sample of this hold, or since it was asked to drop */
	uint64_t held_since, alive_at, lost;
	GHashTable *tids; /* the program's thread ids to ours, in its own namespace */
	uint32_t *slots;
	uint32_t stack, frame; /* being defined */
};

/* `header` is followed by `blocks` blocks, and stays the caller's. */
void ring_reader_init(struct ring_reader *reader, struct ring_context *context,
                      struct ring_header *header, unsigned blocks, int pid);
void ring_reader_deinit(struct ring_reader *reader);

/* The next events of the clock's latest step; 0 when there are no more. `max` is at least 4. */
size_t ring_reader_read(struct ring_reader *reader, struct event *events, size_t max);

/* The holder was just seen in this stack. */
void ring_reader_sampled(struct ring_reader *reader, uint32_t stack);
/* The program was still there at this time. */
void ring_reader_seen_alive(struct ring_reader *reader, uint64_t time);
/* Ends the GIL once the step's events have been read. */
void ring_reader_end(struct ring_reader *reader);

/* Whether anything has been written since; with `drops_only`, whether the hold has ended. */
bool ring_reader_has_news(const struct ring_reader *reader, bool drops_only);
