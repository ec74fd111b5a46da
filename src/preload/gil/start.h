/* Starting to follow a GIL: when it is made, after a fork, and when a recorder attaches. */
#pragma once

#include "preload/gil/gil.h"

#pragma GCC visibility push(hidden)

/* CPython has just created this GIL, or created it again. */
void gil_created(struct python_gil *lock, const struct python *python);

/* Gives every GIL a new ring: the main one now, under its mutex, and the others at their next hook.
 */
void gil_record_afresh(void);

/* As gil_slot_at(), but gives the GIL, started. */
struct gil *gil_find(const void *lock, uintptr_t caller);

#pragma GCC visibility pop
