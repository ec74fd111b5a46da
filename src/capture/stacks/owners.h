/* Who owns the Python locks and pools that threads wait for, read from outside. */
#pragma once

#include "capture/stacks/python_process.h"

/*
 * Appends an EVENT_OWNER for each owner of `awaited` (of awaited_object) that can be told. The
 * processes' threads are listed afresh; those that share a lock should all be given.
 */
void owners_find(const struct python_context *context, const GPtrArray *processes,
                 const GArray *awaited, uint64_t now, GArray *events);
