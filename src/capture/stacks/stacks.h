/* Turns Python frames into catalog entries: tells the user's code apart and adds source lines. */
#pragma once

#include "runtimes/cpython/cpython.h"
#include "trace/catalog.h"

struct stacks;

struct stacks *stacks_create(struct catalog *catalog);
void stacks_destroy(struct stacks *stacks);
struct catalog *stacks_catalog(const struct stacks *stacks);

/* Reads process `pid` as it is now, until the next call that takes `stacks`. */
struct cpy stacks_reader(struct stacks *stacks, int pid, const struct cpy_layout *layout);

/* Call when a process is first met, so that its source can be read even if it ends at once. */
void stacks_watch(struct stacks *stacks, int pid);
void stacks_forget(struct stacks *stacks, int pid);

/* The frame for a place in process `pid`. Its source is read with that process's own rights. */
uint32_t stacks_frame(struct stacks *stacks, int pid, const struct cpy_place *place);

/* The stack of frames that cpy_walk() has listed; 0 when one of them cannot be read. */
uint32_t stacks_of_frames(struct stacks *stacks, int pid, const struct cpy *python,
                          const struct cpy_frame *frames, int count, bool deeper);

/*
 * The stack of a thread state in another process, which may be running. 0 when that process cannot
 * be read or the stack did not hold still.
 */
uint32_t stacks_sample(struct stacks *stacks, int pid, const struct cpy_layout *layout,
                       uint64_t state);
/* What stands for the outermost frames of a stack that is too deep to keep. */
uint32_t stacks_left_out(struct stacks *stacks);
