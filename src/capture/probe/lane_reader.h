/*
 * One process's ring of waits (wire/waits.h) as a list of what its threads did, in no order. The
 * program may have written anything there, so every length and number is checked, and a ring that
 * makes no sense is given up.
 */
#pragma once

#include "capture/probe/context.h"
#include "wire/waits.h"

enum wait_item_kind {
	ITEM_BEGIN,
	ITEM_END,
	ITEM_MOMENT,      /* a record that is no wait */
	ITEM_THREAD_GONE, /* in the middle of a wait */
	ITEM_RING_END,
};

struct wait_item {
	uint64_t time; /* on the probes' clock */
	struct lane_reader *from;
	enum wait_item_kind kind;
	uint32_t thread;
	uint64_t state; /* the thread's Python state */
	struct wait_record record;
	char *text;         /* the record's, with a zero byte after it; or NULL */
	uint16_t text_size; /* of a WAIT_SUBJECT that it came from; else 0 */

	/* Read from outside, for a call that was still in progress and so had told neither. */
	uint32_t stack;
	struct descriptor *descriptor;
};

/* An array that frees what its items point to. */
GArray *wait_items_new(void);

/* The fields are for reading only. */
struct lane_reader {
	struct ring_context *context;
	struct wait_ring *ring;
	unsigned blocks;
	struct ring_process writer;
	uint32_t process; /* in the catalog */
	const struct cpy_layout *layout;
	GArray *lanes;
	GHashTable *stacks, *older_stacks; /* the probe's keys to the catalog's ids */
	uint32_t stacks_added;             /* to the catalog in this era, callers included */
	unsigned waiting;                  /* threads that were in a wait at the latest look */
	uint64_t latest;                   /* the time of the latest item */
	bool wants_holds, broken;
};

/* The ring is `size` bytes long, reaches at least to its blocks, and stays the caller's. */
void lane_reader_init(struct lane_reader *reader, struct ring_context *context,
                      struct wait_ring *ring, size_t size, int pid);
void lane_reader_deinit(struct lane_reader *reader);

/*
 * Appends all that is new; call it after each step of the clock. Some items may be later than the
 * step. Each thread's are in order, and each ITEM_BEGIN is ended before that thread's next.
 */
void lane_reader_gather(struct lane_reader *reader, GArray *items);

/* The catalog's id for a record's stack, once the ring has been gathered; 0 when unknown. */
uint32_t lane_reader_stack(const struct lane_reader *reader, uint64_t key);
