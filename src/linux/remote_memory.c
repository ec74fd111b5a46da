#include "linux/remote_memory.h"

#include <glib.h>
#include <string.h>
#include <sys/uio.h>

#include "linux/fatal_calls.h"

enum {
	BLOCK_BYTES = 1024, /* divides a page, so a block is either all there or all absent */
	SLOTS = 2 * REMOTE_MEMORY_BLOCKS,
};

struct slot {
	uint64_t block; /* its address, or 0 */
	uint16_t index;
	bool used;
};

struct remote_memory {
	int pid;
	struct read_plan *plan;
	unsigned count;
	struct slot slots[SLOTS];
	uint8_t data[REMOTE_MEMORY_BLOCKS][BLOCK_BYTES];
};

bool remote_read(int pid, uint64_t address, void *out, size_t size)
{
	struct iovec local = { out, size }, remote = { (void *)address, size };
	return UNLESS_FATAL(process_vm_readv, process_vm_readv(pid, &local, 1, &remote, 1, 0)) ==
	       (ssize_t)size;
}

struct remote_memory *remote_memory_create(void)
{
	return g_new0(struct remote_memory, 1);
}

void remote_memory_destroy(struct remote_memory *remote_memory)
{
	g_free(remote_memory);
}

static struct slot *find_slot(struct remote_memory *remote_memory, uint64_t block)
{
	size_t at = (block * 0x9e3779b97f4a7c15 >> 40) % SLOTS;
	while (remote_memory->slots[at].block && remote_memory->slots[at].block != block)
		at = (at + 1) % SLOTS;
	return &remote_memory->slots[at];
}

static void forget(struct remote_memory *remote_memory)
{
	memset(remote_memory->slots, 0, sizeof(remote_memory->slots));
	remote_memory->count = 0;
}

/* The kernel stops at the first block that is gone. */
static void fetch(struct remote_memory *remote_memory, const uint64_t *blocks, unsigned count)
{
	struct iovec local = { remote_memory->data[remote_memory->count], count * BLOCK_BYTES };
	struct iovec remote[REMOTE_MEMORY_BLOCKS];
	for (unsigned i = 0; i < count; i++)
		remote[i] = (struct iovec){ (void *)blocks[i], BLOCK_BYTES };
	ssize_t got = UNLESS_FATAL(process_vm_readv, process_vm_readv(remote_memory->pid, &local, 1,
	                                                              remote, count, 0));
	for (ssize_t i = 0; i < got / BLOCK_BYTES; i++)
		*find_slot(remote_memory, blocks[i]) =
			(struct slot){ blocks[i], remote_memory->count++, false };
}

void remote_memory_begin(struct remote_memory *remote_memory, int pid, struct read_plan *plan)
{
	remote_memory->pid = pid;
	remote_memory->plan = plan;
	forget(remote_memory);
	if (plan->count)
		fetch(remote_memory, plan->blocks, plan->count);
	plan->count = 0;
}

static const uint8_t *block_data(struct remote_memory *remote_memory, uint64_t block)
{
	if (block && !find_slot(remote_memory, block)->block) {
		if (remote_memory->count == REMOTE_MEMORY_BLOCKS)
			forget(remote_memory);
		fetch(remote_memory, &block, 1);
	}
	struct slot *slot = find_slot(remote_memory, block);
	if (!slot->block)
		return NULL;
	if (!slot->used && remote_memory->plan->count < REMOTE_MEMORY_BLOCKS)
		remote_memory->plan->blocks[remote_memory->plan->count++] = block;
	slot->used = true;
	return remote_memory->data[slot->index];
}

bool remote_memory_read(void *remote_memory, uint64_t address, void *out, size_t size)
{
	for (uint8_t *to = out; size;) {
		size_t skip = address % BLOCK_BYTES, part = MIN(size, BLOCK_BYTES - skip);
		const uint8_t *data = block_data(remote_memory, address - skip);
		if (!data)
			return false;
		memcpy(to, data + skip, part);
		to += part;
		address += part;
		size -= part;
	}
	return true;
}
