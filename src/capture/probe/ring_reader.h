/*
 * One ring's items as events. The program may have written anything there, so every length and
 * index is checked; a ring that makes no sense is given up, with a gap to show for it.
 */
#pragma once

#include "capture/probe/context.h"
#include "wire/ring.h"

/* The fields are for reading only. */
struct ring_reader {
	struct ring_context *context;
	struct ring_header *header;
	unsigned blocks;
	struct ring_process writer;
	const struct cpy_layout *layout;
	uint32_t gil; /* 0 once it has ended */

	uint64_t tail, base;
	bool requested, in_gap;
	bool seen_collecting; /* at the latest sample */
	bool ending, broken;
	unsigned absences; /* see destroyed_gils.c */
	uint32_t thread;   /* that one-word items stand for */
	uint32_t sampled;  /* the latest sample of this hold, or since it was asked to drop */
	uint64_t taken_at, alive_at, lost;
	uint32_t *slots;
	struct event enabling; /* the latest import that turned the GIL on */
	char module[CPY_NAME_MAX];
	struct stack_builder stack;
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
