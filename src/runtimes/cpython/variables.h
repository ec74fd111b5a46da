/* What a program calls the object that one of its threads waits for. For use through a reader. */
#pragma once

#include "runtimes/cpython/cpython.h"
#include "runtimes/cpython/lock_form.h"

/* What a thread is blocked on. */
struct cpy_blocker {
	uint64_t lock;   /* a semaphore, or from 3.13 the address that the thread is parked on */
	uint64_t object; /* from cpy_awaited_object(); 0 when the lock is all there is */
};

struct cpy_variable {
	uint64_t object; /* 0 when it was not found */
	enum cpy_lock_form form;
	char type[CPY_TYPE_MAX];
	char name[CPY_NAME_MAX]; /* "lock" or "Cache.lock"; empty when no variable holds it */
};

/*
 * Searches the variables and attributes that the thread's innermost frames use. A global or an
 * attribute is preferred to a local, which is often just a parameter. `state` may be 0.
 */
void cpy_find_variable(const struct cpy *python, uint64_t state, struct cpy_blocker blocker,
                       struct cpy_variable *variable);
