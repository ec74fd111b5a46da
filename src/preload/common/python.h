/* A copy of CPython in this process: the executable or a libpython. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtimes/cpython/cpython.h"

struct python {
	uintptr_t start, size; /* of its image */
	unsigned major, minor;
	bool free_threaded;
	bool may_be_unloaded; /* through the hook on dlclose() */
	char version[16];
	struct cpy cpy; /* its layout is NULL when stacks cannot be read */
	uintptr_t runtime;
	int (*is_finalizing)(void);
	void *(*own_state)(void);     /* PyGILState_GetThisThreadState */
	void *(*current_state)(void); /* valid while the caller holds the GIL, outside the hooks */
};

/* The Python whose image holds `address`, or NULL. Calls neither the allocator nor dlopen. */
const struct python *python_at(uintptr_t address);

/* The same for an image that is described, which takes none of the loader's locks either. */
const struct python *python_adopt(uintptr_t bias, uintptr_t start, uintptr_t end,
                                  const void *dynamic);

/* Forgets each Python that is no longer loaded, after telling `forget`. */
void python_forget_unloaded(void (*forget)(const struct python *));

/* A symbol that it exports, or NULL. */
void *python_symbol(const struct python *python, const char *name);

static inline bool python_holds(const struct python *python, uintptr_t address)
{
	return address - python->start < python->size;
}
