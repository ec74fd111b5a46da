#include "preload/gil/ring.h"

#include <string.h>

#include "preload/common/libc.h"
#include "preload/common/ring_file.h"
#include "runtimes/cpython/cpython.h"

enum {
	/* Kept free at a block's end, for the longest text record and one hook's plain ones. */
	SPARE_WORDS = (CPY_FILE_MAX + CPY_NAME_MAX) / 4 + 32 * RECORD_WORDS,
};

bool ring_open(struct ring_writer *ring, const struct ring_header *header)
{
	KEEP_ERRNO;
	size_t size = ring_file_allowed(RING_BYTES);
	void *memory = ring->header;
	int file = size < RING_HEADER_BYTES + 2 * RING_BLOCK_BYTES
	                   ? -1
	                   : ring_file_create(&memory, RING_BYTES, size);

	*ring = (struct ring_writer){ .header = memory };
	if (file >= 0) {
		ring->blocks = (size - RING_HEADER_BYTES) / RING_BLOCK_BYTES;
		*ring->header = *header;
		ring->open = ring_file_send(file, ring_next_block(ring));
	}
	if (!ring->open)
		ring_close(ring);
	return ring->open;
}

void ring_close(struct ring_writer *ring)
{
	KEEP_ERRNO;

	/* Exit and fork stamp the header without the GIL's mutex. */
	if (ring->header && !ring_file_discard(ring->header, RING_BYTES))
		ring->header = NULL;
	*ring = (struct ring_writer){ .header = ring->header };
}

bool ring_next_block(struct ring_writer *ring)
{
	uint64_t read = __atomic_load_n(&ring->header->blocks_read, __ATOMIC_ACQUIRE);

	while (ring->blocks_freed < read && ring->blocks_freed + 1 < ring->blocks_begun)
		ring->in_use[ring->order[ring->blocks_freed++ % RING_BLOCKS]] = false;
	if (ring->blocks_begun - ring->blocks_freed >= ring->blocks)
		return false;

	unsigned block = 0;
	while (ring->in_use[block])
		block++;
	uint32_t *words =
		(uint32_t *)ring->header + RING_HEADER_BYTES / 4 + block * RING_BLOCK_WORDS;
	if (block == ring->blocks_backed) {
		if (!ring_file_back(words, RING_BLOCK_BYTES)) {
			ring->blocks = block;
			return false;
		}
		ring->blocks_backed++;
	}
	if (ring->blocks_begun)
		ring->words[ring->head] = TAG_BLOCK_END;

	unsigned place = ring->blocks_begun % RING_BLOCKS;
	ring->header->order[place] = ring->order[place] = block;
	ring->in_use[block] = true;
	ring->head = ring->blocks_begun++ * RING_BLOCK_WORDS;
	ring->words = (uint32_t *)((uintptr_t)words - ring->head * 4);
	ring->limit = ring->head + RING_BLOCK_WORDS - SPARE_WORDS;
	ring_advance(ring, 0);
	return true;
}

bool ring_put_text(struct ring_writer *ring, enum record_kind kind, int tid, uint64_t value,
                   const char *first, const char *second)
{
	if (!ring_has_room(ring))
		return false;

	struct ring_record *record = (struct ring_record *)&ring->words[ring->head];
	char *end = (char *)(record + 1);
	if (first)
		end = stpcpy(end, first) + 1;
	if (second)
		end = stpcpy(end, second) + 1;
	unsigned words = (end - (char *)record + 3) / 4;
	*record = (struct ring_record){ TAG_RECORD, kind, words, tid, ring->base, value };
	ring_advance(ring, words);
	return true;
}
