#include "preload/gil/start.h"

#include "preload/gil/record.h"
#include "preload/waits/lanes.h"

static void start(const struct gil_slot *slot)
{
	struct gil *gil = slot->gil;
	struct python_gil *lock = slot->lock;

	gil->started = true;
	gil->lock = lock;
	gil->python = slot->python;
	gil->fair_gil = (struct fair_gil){ (pthread_mutex_t *)&lock->mutex, &lock->locked,
		                           &lock->interval, &lock->switch_number };
	if (settings.record)
		record_start(gil);
	/* Every Python makes a GIL as it starts and after a fork, even one that never uses it. */
	if (slot == &main_slot && gil->ring.open) {
		lanes_open(gil->python);
		gil->ring.header->no_wait_ring = !lanes_ring();
	}
}

void gil_created(struct python_gil *lock, const struct python *python)
{
	/* A fork child finds it locked, and keeps the interval that its parent had. */
	if (settings.interval_us && lock->locked < 0)
		lock->interval = settings.interval_us;

	struct gil_slot *slot = gil_register(lock, python);
	if (!slot)
		return;
	slot->python = slot->gil->python = python;
	lanes_follow(NULL, python);
	/* The recorder may have ended the ring of the subinterpreter that was here before. */
	if (slot->gil->started && (slot == &main_slot || !settings.record))
		record_restart(slot->gil);
	else
		start(slot);
	/* CPython is about to clear its `last_holder`. */
	slot->gil->state = 0;
}

void gil_record_afresh(void)
{
	gil_forget_starts();
	start(&main_slot);
}

struct gil *gil_find(const void *lock, uintptr_t caller)
{
	const struct gil_slot *slot = gil_slot_at(lock, caller);

	if (slot && !slot->gil->started)
		start(slot);
	return slot ? slot->gil : NULL;
}
