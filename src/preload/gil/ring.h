/*
 * The writing side of a ring. All zeroes is a closed ring. Nothing here waits or changes errno,
 * and where to write is never taken from the shared memory.
 */
#pragma once

#include <stddef.h>

#include "wire/ring.h"

struct ring_writer {
	uint64_t head;
	uint32_t *words;            /* placed so that words[head] is the next one */
	struct ring_header *header; /* once set, always safe to touch */
	uint64_t base;              /* the time of the latest record */
	uint64_t limit;             /* records may start below it */
	bool open;
	unsigned blocks, blocks_backed;
	uint64_t blocks_begun, blocks_freed;
	uint8_t order[RING_BLOCKS];
	bool in_use[RING_BLOCKS];
};

/* Makes a ring with this header and sends it to the recorder. */
bool ring_open(struct ring_writer *ring, const struct ring_header *header);
/* Gives its memory back. */
void ring_close(struct ring_writer *ring);

bool ring_next_block(struct ring_writer *ring);

/* True when one hook's records without text will fit, and after them one that starts a gap. */
static inline bool ring_has_room(struct ring_writer *ring)
{
	return ring->head < ring->limit || ring_next_block(ring);
}

static inline void ring_advance(struct ring_writer *ring, unsigned words)
{
	ring->head += words;
	__atomic_store_n(&ring->header->head, ring->head, __ATOMIC_RELEASE);
}

static inline void ring_put(struct ring_writer *ring, enum record_kind kind, int tid, uint64_t time,
                            uint64_t value)
{
	*(struct ring_record *)&ring->words[ring->head] =
		(struct ring_record){ TAG_RECORD, kind, RECORD_WORDS, tid, time, value };
	ring->base = time;
	ring_advance(ring, RECORD_WORDS);
}

/* At the latest record's time; either string may be NULL. False when the ring is full. */
bool ring_put_text(struct ring_writer *ring, enum record_kind kind, int tid, uint64_t value,
                   const char *first, const char *second);
