#include "preload/gil/gil.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/common/real.h"
#include "preload/waits/lanes.h"

enum {
	GILS_MAX = 1024
};

struct gil_slot main_slot;

/* Open addressing, never more than half full, and never shrinking, so readers need no lock. */
static struct gil_slot others[2 * GILS_MAX];
static struct gil_slot *slots[GILS_MAX];
static unsigned slot_count;

#define FOR_EACH_GIL(gil)                                                                          \
	for (struct gil_slot **at_ = slots; at_ < slots + GILS_MAX && *at_; at_++)                 \
		for (struct gil * (gil) = (*at_)->gil; (gil); (gil) = NULL)

static struct gil_slot *slot_for(const void *lock, bool claim)
{
	size_t index = (uintptr_t)lock * UINT64_C(0x9e3779b97f4a7c15) >> 40;

	for (struct gil_slot *slot = &main_slot;; slot = &others[index++ % (2 * GILS_MAX)]) {
		struct python_gil *found = __atomic_load_n(&slot->lock, __ATOMIC_ACQUIRE);
		if (found == lock)
			return slot;
		if (!found && !claim)
			return NULL;
		if (!found && __atomic_compare_exchange_n(&slot->lock, &found, (void *)lock, false,
		                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
			return slot;
	}
}

struct gil_slot *gil_register(struct python_gil *lock, const struct python *python)
{
	struct gil_slot *slot = slot_for(lock, false);
	if (slot)
		return slot;

	int saved = errno;
	struct gil *gil = slot_count >= GILS_MAX ? MAP_FAILED
	                                         : mmap(NULL, sizeof(*gil), PROT_READ | PROT_WRITE,
	                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned index =
		gil == MAP_FAILED ? GILS_MAX : __atomic_fetch_add(&slot_count, 1, __ATOMIC_RELAXED);
	if (index < GILS_MAX) {
		/* This also covers a fork that runs no handlers. */
		madvise(gil, sizeof(*gil), MADV_WIPEONFORK);
		slot = slot_for(lock, true);
		slot->python = python;
		__atomic_store_n(&slot->gil, gil, __ATOMIC_RELEASE);
		__atomic_store_n(&slots[index], slot, __ATOMIC_RELEASE);
	} else if (main_slot.gil && main_slot.gil->ring.header) {
		main_slot.gil->ring.header->unrecorded++;
	}
	errno = saved;
	return slot;
}

void gil_disown(const struct python *python)
{
	FOR_EACH_GIL(gil)
	if (gil->python == python)
		gil->held = false;
	lanes_follow(python, NULL);
}

void gil_forget_starts(void)
{
	FOR_EACH_GIL(gil)
	gil->started = false;
}

const struct gil_slot *gil_slot_at(const void *lock, uintptr_t caller)
{
	const struct gil_slot *slot = slot_for(lock, false);

	if (!slot || !__atomic_load_n(&slot->gil, __ATOMIC_ACQUIRE))
		return NULL;
	/* Another library's condition variable may now sit where a subinterpreter's GIL was. */
	return slot == &main_slot || python_holds(slot->python, caller) ? slot : NULL;
}

struct gil *gil_held_by(int tid)
{
	FOR_EACH_GIL(gil)
	if (gil->held && gil->holder == tid && gil->ring.open)
		return gil;
	return NULL;
}

/* For kernels and emulators that ignore MADV_WIPEONFORK. */
static void forget_parent(void)
{
	FOR_EACH_GIL(gil)
	if (gil->started)
		memset(gil, 0, sizeof(*gil));
	lanes_forget_parent();
}

/* Tells the recorder to wait a moment for the child, should this process end first. */
static void announce_fork(void)
{
	if (main_slot.gil && main_slot.gil->ring.header)
		__atomic_fetch_add(&main_slot.gil->ring.header->forks, 1, __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void watch_forks(void)
{
	libc_at_fork(NULL, announce_fork, forget_parent);
}

/* Up to 3.11 the last hold has no drop. */
__attribute__((destructor)) static void announce_exit(void)
{
	FOR_EACH_GIL(gil)
	if (gil->ring.header)
		gil->ring.header->alive_at = ring_clock(settings.cycles);
}
