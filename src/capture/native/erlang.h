/* What the native stack of one of Erlang's schedulers means in Erlang's terms. */
#pragma once

#include "capture/native/stacks.h"
#include "runtimes/beam/beam.h"

/* The calls below that take a trace take the latest one of `stacks`, which is of this thread. */
struct erlang_thread {
	struct native_stacks *stacks;
	struct catalog *catalog;
	unsigned number; /* of a normal scheduler, else 0 */
	bool searched, has_names;
	unsigned scheduler_searches;
	uint64_t scheduler;       /* see beam_find_scheduler() */
	struct beam_function nif; /* that it is known to be in, or zeros */
	struct beam beam;
};

/* NULL unless the thread, an id in the catalog, is a scheduler of some kind. Free with g_free(). */
struct erlang_thread *erlang_thread_create(struct native_stacks *stacks, struct catalog *catalog,
                                           uint32_t thread);

/* The trace's native frames, on top of the BIF or NIF and the Erlang function that they serve. */
uint32_t erlang_stack(struct erlang_thread *thread, const struct native_trace *trace);
bool erlang_is_in_nif(const struct native_trace *trace);

/*
 * Sets the kind and type of what a scheduler waits for inside the virtual machine: work or a lock.
 * `blocked` tells a thread that sleeps from one that may be spinning. False if it is neither.
 */
bool erlang_waits_for(struct erlang_thread *thread, const struct native_trace *trace, bool blocked,
                      struct resource_entry *resource);
