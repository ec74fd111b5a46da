#include "preload/gil/inspect.h"

#include "preload/common/real.h"
#include "preload/waits/lanes.h"

enum {
	/*
	 * A stack is read once the time that it will stand for reaches this many clock units a
	 * frame, which holds the cost near 1% however short the holds and deep the stack.
	 */
	HOLD_PER_FRAME = 24000,
	WAIT_PER_FRAME = 48000,
	/* Threads mostly name themselves as they start. */
	EARLY_NAME_CHECKS = 8,
	NAME_PERIOD = 1 << 24,
};

static struct thread_note *holder_note(struct gil *gil)
{
	struct thread_note *note = &gil->notes[(unsigned)gil->holder % THREAD_NOTES];

	if (note->tid != gil->holder)
		*note = (struct thread_note){ .tid = gil->holder };
	return note;
}

uintptr_t inspect_sound_state(const struct gil *gil)
{
	const struct python *python = gil->python;

	if (!python->cpy.layout || python->is_finalizing())
		return 0;
	/* 3.8 frees a thread's state before its last drop. */
	if (python->minor == 8 && (uintptr_t)python->own_state() != gil->state)
		return 0;
	return gil->state;
}

static bool put_frame(void *ring, int line, const char *file, const char *function)
{
	return ring_put_text(ring, RECORD_FRAME, 0, (uint32_t)line, file, function);
}

static bool send_stack(struct gil *gil, unsigned slot)
{
	struct ring_writer *ring = &gil->ring;

	return ring_put_text(ring, RECORD_STACK_BEGIN, 0, gil->stack.deeper, NULL, NULL) &&
	       own_stack_describe(&gil->stack, &gil->python->cpy, put_frame, ring) &&
	       ring_put_text(ring, RECORD_STACK_END, 0, slot, NULL, NULL);
}

/* Returns the stack's slot plus one, or 0. */
static unsigned read_stack(struct gil *gil, struct thread_note *note)
{
	uint64_t fingerprint =
		own_stack_read(&gil->stack, &gil->python->cpy, inspect_sound_state(gil));

	if (!fingerprint)
		return 0;
	note->depth = gil->stack.count;
	unsigned slot = (fingerprint >> 20) % RING_STACKS;
	if (gil->stacks[slot] != fingerprint) {
		if (!send_stack(gil, slot))
			return 0;
		gil->stacks[slot] = fingerprint;
	}
	return slot + 1;
}

void inspect_after_wait(struct gil *gil, uint64_t now, uint64_t waited)
{
	struct thread_note *note = holder_note(gil);

	note->waited += waited;
	if (note->waited < (uint64_t)note->depth * WAIT_PER_FRAME)
		return;
	note->waited = 0;
	gil->ring.base = now;
	ring_put(&gil->ring, RECORD_WAIT_STACK, gil->holder, now, read_stack(gil, note));
}

void inspect_import(struct gil *gil)
{
	uintptr_t state = inspect_sound_state(gil);
	unsigned stack = read_stack(gil, holder_note(gil));
	char *name = gil->stack.place.function;

	/* The world is stopped for this take, so no dictionary is changing. */
	if (!state || !cpy_loading_module_name(&gil->python->cpy, state, name))
		*name = '\0';
	gil->enabling = ring_put_text(&gil->ring, RECORD_ENABLING, gil->holder, stack, name, NULL);
}

static bool is_collecting(const struct gil *gil)
{
	return gil->collecting && !gil->python->is_finalizing() && *gil->collecting;
}

void inspect_new_holder(struct gil *gil, int previous, uint64_t now)
{
	struct thread_note *note = holder_note(gil);
	const struct python *python = gil->python;

	if (note->state != gil->state)
		ring_put(&gil->ring, RECORD_STATE, gil->holder, now, note->state = gil->state);
	/* The first holder's interpreter is the one that lives as long as the GIL does. */
	if (!gil->collecting && inspect_sound_state(gil))
		gil->collecting = (const int *)cpy_collecting_address(&python->cpy, python->runtime,
		                                                      gil->state);

	/* The flag stays set while a finaliser lets other threads run, who are not collecting. */
	if (!is_collecting(gil))
		gil->collector = 0;
	else if (!gil->collector)
		gil->collector = previous;
	bool own = !gil->collector || gil->collector == gil->holder;
	gil->ring.header->collecting = own ? (uintptr_t)gil->collecting : 0;
}

void inspect_collector(struct gil *gil, uint64_t now)
{
	bool collecting = is_collecting(gil) && (!gil->collector || gil->collector == gil->holder);

	if (collecting || gil->seen_collecting)
		ring_put(&gil->ring, RECORD_COLLECTING, gil->holder, now, collecting);
	gil->seen_collecting = collecting;
}

bool inspect_wants_name(struct gil *gil, uint64_t now)
{
	const struct thread_note *note = holder_note(gil);
	return note->name_checks < EARLY_NAME_CHECKS || now >= note->name_due;
}

static void check_name(struct gil *gil, struct thread_note *note, uint64_t now)
{
	uintptr_t state = inspect_sound_state(gil);
	char *name = gil->stack.place.function;

	note->name_checks++;
	note->name_due = now + NAME_PERIOD;
	/* Without the GIL, other threads change the dictionaries that hold the name. */
	if (!state || (gil->python->free_threaded && !python_gil_enabled(gil->lock)) ||
	    !cpy_thread_name(&gil->python->cpy, state, name))
		return;

	uint64_t hash = 1;
	for (const char *c = name; *c; c++)
		hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
	if (hash != note->name_hash &&
	    ring_put_text(&gil->ring, RECORD_NAME, gil->holder, 0, name, NULL))
		note->name_hash = hash;
}

uint64_t inspect_stack_due_in(struct gil *gil, uint64_t contended)
{
	const struct thread_note *note = holder_note(gil);
	uint64_t due = (uint64_t)note->depth * HOLD_PER_FRAME, owed = note->held + contended;

	return due > owed ? due - owed : 0;
}

void inspect_before_drop(struct gil *gil, uint64_t now, uint64_t contended)
{
	struct thread_note *note = holder_note(gil);

	gil->ring.base = now;
	if (inspect_wants_name(gil, now))
		check_name(gil, note, now);
	if (!gil->waiters)
		return;
	note->held += contended;
	if (note->held < (uint64_t)note->depth * HOLD_PER_FRAME)
		return;
	note->held = 0;
	inspect_collector(gil, now);
	ring_put(&gil->ring, RECORD_HOLD_STACK, gil->holder, now, read_stack(gil, note));
}

void inspect_new_thread(const pthread_t *thread)
{
	struct gil *gil = gil_held_by(thread_id(pthread_self()));
	char name[CPY_NAME_MAX];

	if (!gil || !gil->python->cpy.layout)
		return;
	uintptr_t state = (uintptr_t)gil->python->current_state();
	if (!state || !cpy_starting_thread_name(&gil->python->cpy, state, name))
		return;

	/* The new thread cannot end before it has had the GIL, so its id is still there to read. */
	lanes_note_birth(thread_id(*thread));
	pthread_mutex_lock((pthread_mutex_t *)&gil->lock->mutex);
	if (gil->ring.open && !gil->in_gap) {
		gil->quick_limit = 0;
		gil->ring.base = ring_clock(settings.cycles);
		ring_put_text(&gil->ring, RECORD_NAME, thread_id(*thread), 0, name, NULL);
	}
	pthread_mutex_unlock((pthread_mutex_t *)&gil->lock->mutex);
}
