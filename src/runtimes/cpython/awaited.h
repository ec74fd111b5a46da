/*
 * What a blocked thread is really waiting for. Every wait in Python ends on some lock, and
 * Condition.wait() makes a new one each time. The frames further out tell a queue from a semaphore
 * or a pool of connections, and their `self` is the object that the program knows.
 */
#pragma once

#include "runtimes/cpython/cpython.h"

enum cpy_awaited {
	CPY_AWAITS_UNSEEN, /* no frame has told: a bare lock, or a SimpleQueue */
	CPY_AWAITS_LOCK,
	CPY_AWAITS_IMPORT,
	CPY_AWAITS_CONDITION,
	CPY_AWAITS_EVENT,
	CPY_AWAITS_SEMAPHORE,
	CPY_AWAITS_BARRIER,
	CPY_AWAITS_ITEM,
	CPY_AWAITS_ROOM,
	CPY_AWAITS_FUTURE,
	CPY_AWAITS_END,
	CPY_AWAITS_POOL,
};

/* One frame's part: called from `function`, a wait for `inner` is a wait for `outer`. */
struct cpy_wait_step {
	enum cpy_awaited inner, outer;
	const char *file; /* how its path ends */
	const char *function;
	/* When not NULL, the frame's `self` is the object, and this is its usual type. */
	const char *type;
};

/* Start with CPY_AWAITS_UNSEEN at the innermost frame, and go outwards until this gives NULL. */
const struct cpy_wait_step *cpy_wait_step(enum cpy_awaited inner, const char *file,
                                          const char *function);
/* The same for a frame in memory. */
struct memory;
const struct cpy_wait_step *cpy_frame_step(struct memory *memory, enum cpy_awaited inner,
                                           uint64_t frame);

/*
 * The object, or 0 where the lock is all there is. It reads only the thread's frames and their
 * code, so a blocked thread may call it on itself while others run.
 */
uint64_t cpy_awaited_object(const struct cpy *python, uint64_t state);

/* The object of a free-threaded build whose own lock lies at this address, or 0. */
uint64_t cpy_locked_object(const struct cpy_layout *layout, uint64_t lock);

/* A parked thread's part in a stopped world. The numbers are part of the probe's records. */
enum cpy_world_part {
	CPY_WORLD_NONE,
	CPY_WORLD_STOPPED,
	CPY_WORLD_STOPPING, /* it waits for the others to stop */
};

enum cpy_world_part cpy_world_part(const struct cpy *python, uint64_t state, uint64_t lock);
