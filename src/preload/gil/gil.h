/* The GILs of this process, and what the probe keeps for each. */
#pragma once

#include <pthread.h>

#include "preload/common/libc.h"
#include "preload/common/own_stack.h"
#include "preload/common/python.h"
#include "preload/gil/fair.h"
#include "preload/gil/ring.h"

#pragma GCC visibility push(hidden)

/* CPython's struct _gil_runtime_state, the same from 3.7 on. */
struct python_gil {
	unsigned long interval;
	uintptr_t last_holder;
	int locked;
	unsigned long switch_number;
	pthread_cond_t cond; /* signalled by every drop; every wait is on it */
	union libc_mutex mutex;
	pthread_cond_t switch_cond; /* signalled by every take */
	union libc_mutex switch_mutex;
};

/* A free-threaded build keeps this just before: 0 when off, INT_MAX when on for good. */
static inline int python_gil_enabled(const struct python_gil *lock)
{
	return *(const volatile int *)((const char *)lock - sizeof(long));
}

enum {
	THREAD_NOTES = 256
};

/* What is remembered of a thread. Losing it to another thread only costs a second look. */
struct thread_note {
	int tid, depth;
	unsigned name_checks;
	uint64_t name_due, name_hash;
	uintptr_t state;
	uint64_t held, waited; /* time that no stack stands for yet */
};

/* A thread between two slices of a wait, or between its last slice and its take. */
struct waiter {
	int tid;
	unsigned gaps; /* the ring's, when its wait was last recorded */
	uint64_t since, recorded_at;
	uint64_t retries; /* wake-ups in vain that are yet to be recorded */
};

/*
 * All zeroes until its first hook, and again in a fork child. The GIL's mutex guards it.
 * NOLINTNEXTLINE(*.Padding) */
struct gil {
	/* An uncontended take or drop reads this far. */
	uint64_t quick_limit; /* the ring's limit while one-word items will do; else 0 */
	uint64_t quick_span;  /* and for how long after the latest record */
	uintptr_t state;      /* these three are as CPython's were at the latest hook */
	unsigned long switch_number, interval;
	uint64_t quick_at;      /* the time of the latest drop or one-word item */
	void *thread;           /* the thread pointer at the latest take that had a record */
	struct wait_lane *lane; /* that thread's, or NULL */
	int holder;             /* the latest; 0 when not known */
	bool held;
	struct ring_writer ring;

	_Alignas(64) bool started; /* these three last as long as the GIL does */
	struct python_gil *lock;
	const struct python *python;

	_Alignas(64) bool requested;
	uint64_t contended_since;
	bool in_gap;
	bool enabling; /* an import has turned the GIL on, and may yet turn it off */
	uint64_t lost;
	uint64_t ticks_recorded;

	const volatile int *collecting;
	int collector;        /* the thread that set that flag */
	bool seen_collecting; /* as last recorded in this hold */

	/* All that a waiter writes when it wakes in vain, on a cache line of its own. */
	_Alignas(64) struct waiter resuming;
	unsigned waiters, gaps;

	_Alignas(64) struct fair_gil fair_gil;
	struct fair fair;
	struct thread_note notes[THREAD_NOTES];
	uint64_t stacks[RING_STACKS]; /* fingerprints that the recorder knows, by slot */
	struct own_stack stack;
};

/* This outlives a fork, and the GIL too: a subinterpreter's is freed without notice. */
struct gil_slot {
	struct python_gil *lock;
	const struct python *python;
	struct gil *gil;
};

/* The first GIL, which in most programs is the only one. */
extern struct gil_slot main_slot;

/* Remembers a GIL, or returns NULL when there is no room for it. */
struct gil_slot *gil_register(struct python_gil *lock, const struct python *python);
/* This Python is gone, so nobody holds its GILs. Up to 3.11 the last hold has no drop. */
void gil_disown(const struct python *python);

/* Makes each GIL start again at its next hook. */
void gil_forget_starts(void);

/* The slot of the GIL at `lock`, if `caller` is in its Python; else NULL. `lock` is not read. */
const struct gil_slot *gil_slot_at(const void *lock, uintptr_t caller);
/* The GIL that this thread holds and that is being recorded, or NULL. */
struct gil *gil_held_by(int tid);

#pragma GCC visibility pop
