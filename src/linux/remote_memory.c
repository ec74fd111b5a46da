#include "linux/remote_memory.h"

#include <glib.h>
#include <string.h>
#include <sys/uio.h>

enum {
	BLOCK_BYTES = 1024, /* divides a page, so a block is either all there or all absent */
	SLOTS = 2 * SNAPSHOT_BLOCKS,
};

struct slot {
	uint64_t block; /* its address, or 0 */
	uint16_t index;
	bool used;
};

struct snapshot {
	int pid;
	struct snapshot_plan *plan;
	unsigned count;
	struct slot slots[SLOTS];
	uint8_t data[SNAPSHOT_BLOCKS][BLOCK_BYTES];
};

struct snapshot *snapshot_create(void)
{
	return g_new0(struct snapshot, 1);
}

void snapshot_destroy(struct snapshot *snapshot)
{
	g_free(snapshot);
}

static struct slot *find_slot(struct snapshot *snapshot, uint64_t block)
{
	size_t at = (block * 0x9e3779b97f4a7c15 >> 40) % SLOTS;
	while (snapshot->slots[at].block && snapshot->slots[at].block != block)
		at = (at + 1) % SLOTS;
	return &snapshot->slots[at];
}

static void forget(struct snapshot *snapshot)
{
	memset(snapshot->slots, 0, sizeof(snapshot->slots));
	snapshot->count = 0;
}

/* The kernel stops at the first block that is gone. */
static void fetch(struct snapshot *snapshot, const uint64_t *blocks, unsigned count)
{
	struct iovec local = { snapshot->data[snapshot->count], count * BLOCK_BYTES };
	struct iovec remote[SNAPSHOT_BLOCKS];
	for (unsigned i = 0; i < count; i++)
		remote[i] = (struct iovec){ (void *)blocks[i], BLOCK_BYTES };
	ssize_t got = process_vm_readv(snapshot->pid, &local, 1, remote, count, 0);
	for (ssize_t i = 0; i < got / BLOCK_BYTES; i++)
		*find_slot(snapshot, blocks[i]) =
			(struct slot){ blocks[i], snapshot->count++, false };
}

void snapshot_begin(struct snapshot *snapshot, int pid, struct snapshot_plan *plan)
{
	snapshot->pid = pid;
	snapshot->plan = plan;
	forget(snapshot);
	if (plan->count)
		fetch(snapshot, plan->blocks, plan->count);
	plan->count = 0;
}

static const uint8_t *block_data(struct snapshot *snapshot, uint64_t block)
{
	if (block && !find_slot(snapshot, block)->block) {
		if (snapshot->count == SNAPSHOT_BLOCKS)
			forget(snapshot);
		fetch(snapshot, &block, 1);
	}
	struct slot *slot = find_slot(snapshot, block);
	if (!slot->block)
		return NULL;
	if (!slot->used && snapshot->plan->count < SNAPSHOT_BLOCKS)
		snapshot->plan->blocks[snapshot->plan->count++] = block;
	slot->used = true;
	return snapshot->data[slot->index];
}

bool snapshot_read(void *snapshot, uint64_t address, void *out, size_t size)
{
	for (uint8_t *to = out; size;) {
		size_t skip = address % BLOCK_BYTES, part = MIN(size, BLOCK_BYTES - skip);
		const uint8_t *data = block_data(snapshot, address - skip);
		if (!data)
			return false;
		memcpy(to, data + skip, part);
		to += part;
		address += part;
		size -= part;
	}
	return true;
}
