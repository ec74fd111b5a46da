/*
 * Who holds a lock, read through a reader. A plain Lock records no owner, but `with lock:` leaves
 * its `__exit__` on the frame's value stack until the block ends.
 */
#pragma once

#include "runtimes/cpython/variables.h"

/* A `with` block that a thread is inside. */
struct cpy_hold {
	uint64_t object; /* for a Condition or the like, the lock inside it */
	uint64_t lock;   /* as in cpy_blocker; 0 for CPY_OTHER */
	enum cpy_lock_form form;
	int depth;           /* of its frame, as cpy_walk() counts */
	struct cpy_frame at; /* the `with` itself */
};

/*
 * Innermost first. A lock that Condition.wait() has let go of is left out. A blocked thread may
 * also call this on itself. It then sees into no wrapper, and lists nothing inside
 * Condition.wait().
 */
int cpy_holds(const struct cpy *python, uint64_t state, struct cpy_hold *holds, int max);

/* The pthread_t of an RLock's owner; 0 when it is free or cannot be read. */
uint64_t cpy_rlock_owner(const struct cpy *python, uint64_t rlock);

/* The pthread_t of a `threading.Thread`, or 0. */
uint64_t cpy_thread_ident(const struct cpy *python, uint64_t thread);

/* Whether any of the thread's functions calls `acquire`, and so may hold a lock unseen. */
bool cpy_may_hold_unseen(const struct cpy *python, uint64_t state);
