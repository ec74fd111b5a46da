/*
 * A detour is a few instructions that make one system call, put back what that changed, and go on
 * where the thread was. They use no stack and need no help from treadle, so they are how a thread
 * safely maps and unmaps the stack that it is lent.
 *
 * They are written after the end of a loaded object's code, in the rest of its last page. The
 * object's own headers prove that nothing lives there.
 */
#pragma once

#include "process/attach/context.h"
#include "process/attach/objects.h"

enum {
	DETOUR_BYTES = 144
};

struct detour {
	uint64_t address;
	uint64_t room, slots; /* the spare bytes, in slots of DETOUR_BYTES */
	uint8_t replaced[DETOUR_BYTES];
};

/* False when no object has room. */
bool detour_find_room(struct detour *detour, const struct remote_process *process);
/* Enter it at `address`, with the call's number and arguments in the registers. */
bool detour_write(struct detour *detour, const struct remote_process *process,
                  const struct context *context);
/* Only once the thread has left it. */
void detour_erase(const struct detour *detour, const struct remote_process *process);
