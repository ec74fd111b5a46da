#include "preload/gil/patches.h"

#include <sys/mman.h>

#include "preload/common/ring_file.h"
#include "preload/waits/lanes.h"

enum {
	PAGE_BYTES = 4096,
	BLOCKS_BEHIND = 8,
	LOST_BETWEEN_CHECKS = 1 << 12,
};

HOOK struct attachment treadle_attachment = { .address = (uint64_t)settings.address };

/* The main GIL's mutex guards these, so attaching never races with leaving. */
static struct patch {
	struct attach_slot slot;
	uint64_t original;
} patches[ATTACH_SLOTS];

static void *page_of(const struct attach_slot *slot)
{
	return (void *)(slot->address & -(uint64_t)PAGE_BYTES);
}

static void guard_again(const struct attach_slot *opened)
{
	if (opened)
		mprotect(page_of(opened), PAGE_BYTES, opened->protection);
}

/*
 * Other threads are calling through the slot, so it changes in one store. Neighbours share a page,
 * which stays writable for as long as `*opened` is one of them.
 */
static bool swap_slot(const struct attach_slot *slot, uint64_t from, uint64_t to,
                      const struct attach_slot **opened)
{
	if (!(slot->protection & PROT_WRITE) && (!*opened || page_of(*opened) != page_of(slot))) {
		guard_again(*opened);
		*opened = NULL;
		if (mprotect(page_of(slot), PAGE_BYTES, slot->protection | PROT_WRITE))
			return false;
		*opened = slot;
	}
	return __atomic_compare_exchange_n((uint64_t *)slot->address, &from, to, false,
	                                   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* The probe itself stays: a thread may be waiting inside a hook. */
static void release(void)
{
	const struct attach_slot *opened = NULL;

	for (unsigned i = treadle_attachment.patched; i--; treadle_attachment.patched = i)
		swap_slot(&patches[i].slot, patches[i].slot.hook, patches[i].original, &opened);
	guard_again(opened);
}

bool patches_apply(const struct attach_request *request)
{
	const struct attach_slot *opened = NULL;
	bool done = true;

	for (unsigned i = 0; done && i < request->slot_count; i++) {
		const struct attach_slot *slot = &request->slots[i];
		if (!slot->hook)
			continue;
		struct patch *patch = &patches[treadle_attachment.patched];
		*patch = (struct patch){ *slot, *(const uint64_t *)slot->address };
		__atomic_store_n(&treadle_attachment.patched, patch - patches + 1,
		                 __ATOMIC_RELEASE);
		done = swap_slot(slot, patch->original, slot->hook, &opened) || slot->optional;
	}
	guard_again(opened);
	return done;
}

void patches_leave(struct gil *gil)
{
	gil->quick_limit = 0;
	if (gil->ring.open)
		ring_close(&gil->ring);
	lanes_close();
	release();
}

void patches_review(struct gil *gil)
{
	KEEP_ERRNO;
	const struct ring_writer *ring = &gil->ring;
	bool suspect = ring->blocks_begun - ring->blocks_freed >= BLOCKS_BEHIND &&
	               gil->lost % LOST_BETWEEN_CHECKS == 0;

	if (treadle_attachment.patched && (!ring->open || (suspect && ring_recorder_is_gone())))
		patches_leave(gil);
}
