/*
 * The catalog's resources for what Python threads wait for. The probe's ring and a look from
 * outside both get their ids here, so they agree. Locks, pools and queues have one entry for each
 * object; the other kinds share one among all that read the same.
 */
#pragma once

#include "capture/stacks/stacks.h"
#include "runtimes/cpython/variables.h"

struct python_wait {
	int pid;
	uint32_t process;                /* in the catalog */
	const struct cpy_layout *layout; /* NULL for a version without one */
	uint64_t state;                  /* the thread's, or 0 */
	uint64_t lock;                   /* the semaphore, or from 3.13 the address parked on */
	uint64_t object;                 /* from cpy_awaited_object() */
	bool shared;                     /* the semaphore is shared between processes */
	uint32_t stack;                  /* in the catalog */
};

struct wait_objects;

struct wait_objects *wait_objects_create(struct stacks *stacks);
void wait_objects_destroy(struct wait_objects *objects);

/*
 * The resource for a wait that starts. Its kind follows from the stack; its type and name are
 * read from the process where that is allowed. Call wait_objects_done() when the wait is over.
 */
uint32_t wait_objects_resource(struct wait_objects *objects, const struct python_wait *wait,
                               uint64_t now);
void wait_objects_done(struct wait_objects *objects, uint32_t resource, uint64_t now);

/*
 * Forgets resources, and lists them for the caller to end: all of process `pid`, or with 0 those
 * that nobody has waited for since `before`. Returns their number, which is `max` if more remain.
 */
size_t wait_objects_retire(struct wait_objects *objects, int pid, uint64_t before, uint32_t *ids,
                           size_t max);

/* Whether some thread has waited for an object with an owner since `before`, with no progress. */
bool wait_objects_overdue(const struct wait_objects *objects, int pid, uint64_t before);

/* The part of a wait that is the lock or object itself. */
struct cpy_blocker wait_objects_blocker(const struct wait_objects *objects,
                                        const struct python_wait *wait);
