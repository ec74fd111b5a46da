/*
 * The writing side of wire/waits.h. Any thread may call it at any time, in a signal handler too.
 * Nothing here waits or changes errno, and every number read from the shared memory is checked.
 */
#pragma once

#include <stddef.h>

#include "preload/common/own_stack.h"
#include "preload/common/python.h"
#include "preload/common/real.h"
#include "wire/ring.h"
#include "wire/waits.h"

#pragma GCC visibility push(hidden)

enum {
	LANE_HINTS = 1 << 14,
	KNOWN_STACKS = 1 << 13,
	STACK_BUFFERS = 32,
	AWAITED_BUCKETS = 1 << 12,
	LOANS = 1 << 10,
};

/* What the hooks keep to themselves. All zeroes again in a fork child. */
struct waits {
	struct wait_ring *ring; /* NULL while nothing is recorded */
	const struct python *python;
	void *memory; /* where the ring is or was; once set, always safe to touch */
	unsigned blocks, blocks_backed;
	uint16_t lane_hints[LANE_HINTS]; /* by thread id: where its lane probably is */

	/* Thread states that were last run by a thread whose own they are not. */
	struct loan {
		uintptr_t state;
		const void *borrower;
	} loans[LOANS];

	int asking; /* threads that are inside a Python that may be unloaded, for their state */

	uint64_t awaited[AWAITED_BUCKETS];   /* see semaphores.c */
	uint64_t known_stacks[KNOWN_STACKS]; /* keys that the recorder has been told of */
	struct stack_buffer {
		_Alignas(64) bool taken;
		struct own_stack stack;
	} stack_buffers[STACK_BUFFERS];
};

/* NULL until the first ring is opened. */
extern struct waits *waits;

/* Sends the recorder a new ring. Calls to these two must not overlap. */
void lanes_open(const struct python *python);
void lanes_close(void);
/* If the threads recorded are those of `from`, makes it `to`. NULL stands for no Python. */
void lanes_follow(const struct python *from, const struct python *to);
/* Every thread's hooks call into Python, and must stop before a host unloads one that has ended. */
void lanes_leave_ended_python(void);
/* In a fork child, where the kernel has not wiped the memory. */
void lanes_forget_parent(void);

static inline struct wait_ring *lanes_ring(void)
{
	const struct waits *own = __atomic_load_n(&waits, __ATOMIC_ACQUIRE);
	return own ? __atomic_load_n(&own->ring, __ATOMIC_ACQUIRE) : NULL;
}

/* The calling thread's Python state; 0 if it has none, has lent it, or CPython may be freeing it.
 */
uintptr_t lanes_own_state(void);

/*
 * The calling thread takes or drops a GIL with this state. A host may make a state in one thread
 * and run it in another, and CPython goes on calling it the first one's own.
 */
void lanes_note_running(uintptr_t state);

/* Gives a thread its lane, if it runs Python or `any_thread` is set. */
struct wait_lane *lane_find(struct wait_ring *ring, int tid, bool any_thread);

/* The thread's lane if it is where it was last found; else NULL. */
static inline struct wait_lane *lane_hinted(struct wait_ring *ring, int tid)
{
	struct wait_lane *lane = &ring->lanes[waits->lane_hints[(unsigned)tid % LANE_HINTS]];
	return lane->tid == tid ? lane : NULL;
}

/*
 * The calling thread's lane; NULL when nothing is recorded, or the thread has never run Python.
 * Ask again after blocking: the recording may have ended, or a signal handler may have forked.
 */
static inline struct wait_lane *lane_of_caller(void)
{
	struct wait_ring *ring = lanes_ring();
	if (!ring)
		return NULL;
	int tid = thread_id(pthread_self());
	return lane_hinted(ring, tid) ?: lane_find(ring, tid, false);
}

/* Not inline: a local whose address was taken would keep the compiler from the jump below. */
bool caller_has_lane(void);

/*
 * A thread that is not recorded jumps on to libc, and leaves no frame of the hook's. The unwinder
 * cannot find an attached probe, and would skip the destructors of a thread that is cancelled.
 */
#define PASS_UNLESS_RECORDED(name, arguments)                                                      \
	if (!caller_has_lane())                                                                    \
	return REAL(name) arguments /* NOLINT(bugprone-macro-parentheses) */

/* Shows the recorder that the thread is in this wait. */
static inline void lane_show(struct wait_lane *lane, const struct wait_record *wait)
{
	struct wait_record untimed = *wait;

	untimed.time = lane->quick_call = 0;
	lane->current = untimed;
	__atomic_store_n(&lane->current.time, wait->time, __ATOMIC_RELEASE);
}

/* Comes after the wait's record, so that the recorder always finds one or the other. */
static inline void lane_hide(struct wait_lane *lane)
{
	__atomic_store_n(&lane->current.time, 0, __ATOMIC_RELEASE);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Appends a record and `text_size` bytes of text. False, and counted, when there is no room. */
bool lane_put(struct wait_lane *lane, const struct wait_record *record, const void *text);

/* The calling thread has just started this one. */
void lanes_note_birth(int tid);

/* Records a wait that the calling thread showed, and takes it down. */
void lane_end_wait(const struct wait_record *wait, const void *text);

#pragma GCC visibility pop
