/* Native stacks of other processes, as entries in the catalog. `now` is any clock. */
#pragma once

#include "capture/native/unwind.h"
#include "trace/catalog.h"

struct native_stacks;

struct native_stacks *native_stacks_create(struct catalog *catalog);
void native_stacks_destroy(struct native_stacks *stacks);

/* A trace lasts until the next call that takes a `pid`. */
const struct native_trace *native_trace_blocked(struct native_stacks *stacks, int pid, int tid,
                                                const struct task_syscall *call, uint64_t now);
const struct native_trace *native_trace_from(struct native_stacks *stacks, int pid,
                                             const struct unwind_start *start, uint64_t now);
/* The latest trace's innermost `count` frames, on top of the Python stack `caller`, or of 0. */
uint32_t native_stack(struct native_stacks *stacks, unsigned count, uint32_t caller);
/* The stack `caller` with one more frame. */
uint32_t native_push(struct native_stacks *stacks, uint32_t caller,
                     const struct frame_entry *frame);
/* The mappings of the latest trace's process. */
struct code_map *native_code_map(struct native_stacks *stacks);
/* The static variable at an address in the latest trace's process, else "". */
const char *native_variable(struct native_stacks *stacks, uint64_t address);

/* A frame of only a library and its symbol, or 0 for an address outside any file. */
uint32_t native_function(struct native_stacks *stacks, int pid, int tid, uint64_t address,
                         uint64_t now);
