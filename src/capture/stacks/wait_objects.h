/*
 * The catalog's resources for what Python threads wait for. The probe's ring and a look from
 * outside both get their ids here, so they agree. Locks, pools, queues and threads have one entry
 * for each object; the other kinds share one among all that read the same.
 */
#pragma once

#include "capture/stacks/stacks.h"
#include "runtimes/cpython/awaited.h"
#include "runtimes/cpython/holds.h"

struct python_wait {
	int pid;
	uint32_t process;                /* in the catalog */
	const struct cpy_layout *layout; /* NULL for a version without one */
	uint64_t state;                  /* the thread's, or 0 */
	uint64_t lock;                   /* the semaphore, or from 3.13 the address parked on */
	uint64_t object;                 /* from cpy_awaited_object() */
	bool shared;                     /* the semaphore is shared between processes */
	bool counts;                     /* and is known to be no mere lock */
	uint64_t inode;                  /* of such a semaphore, or 0 to look it up */
	enum cpy_world_part world;
	uint32_t stack; /* in the catalog */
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

/* The inode of the shared semaphore that a process has at `address`; 0 when it cannot be told. */
uint64_t wait_objects_inode(struct wait_objects *objects, int pid, uint64_t address);

/*
 * Forgets resources, and lists them for the caller to end: all of process `pid`, or with 0 those
 * that nobody has waited for since `before`. Returns their number, which is `max` if more remain.
 */
size_t wait_objects_retire(struct wait_objects *objects, int pid, uint64_t before, uint32_t *ids,
                           size_t max);

/* A lock or pool that some thread waits for. */
struct awaited_object {
	uint32_t resource;
	enum resource_kind kind;
	int pid; /* 0 when processes share it */
	enum cpy_lock_form form;
	uint64_t lock, object; /* the second is 0 until it has been found */
};

/*
 * Lists the objects whose waiters have made no progress for `patience`. Once listed, an object is
 * left out for as long again as its waiters had waited, up to a few seconds.
 */
GArray *wait_objects_overdue(struct wait_objects *objects, uint64_t patience, uint64_t now);
/* Whether any wait for the resource has ended since that time. */
bool wait_objects_progressed(const struct wait_objects *objects, uint32_t resource, uint64_t since);

/* The resource for a `with` block's subject, or for a Thread; 0 when nobody waits for it. */
uint32_t wait_objects_held(struct wait_objects *objects, int pid, const struct cpy_hold *hold);
uint32_t wait_objects_joined(const struct wait_objects *objects, int pid, uint64_t thread);
