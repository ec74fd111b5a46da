/*
 * Binding threads from outside, by polling /proc: all of `treadle pin`, and those programs of a
 * run that cannot load the bind library. A new thread runs on its creator's CPUs until it is seen.
 */
#pragma once

#include "placement/slot_table.h"

struct external_binder;

/*
 * For `pin`. With `children`, for --per process, it is the root's children that get a CPU each.
 * Threads whose mask is `narrowed`, if given, owe that to an earlier pin and lose it. A table with
 * no slots gives every thread the table's original mask.
 */
struct external_binder *external_binder_create_for_pin(struct slot_table *slot_table, int pid,
                                                       bool children, const CpuSet *narrowed);
/* For a run. It looks after every descendant that has no bind library. */
struct external_binder *external_binder_create_for_run(struct slot_table *slot_table, int pid,
                                                       bool has_preload);
void external_binder_destroy(struct external_binder *binder);
typedef struct external_binder ExternalBinder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExternalBinder, external_binder_destroy)

/* Places the threads that exist now: all of them, or after a refusal none. */
bool external_binder_pin(struct external_binder *binder, GError **error);
/* How many threads that call found, and how many it moved. */
int external_binder_threads_seen(const struct external_binder *binder);
int external_binder_threads_moved(const struct external_binder *binder);

/* Looks for new threads if that is due, and returns the nanoseconds until it next is. */
uint64_t external_binder_step(struct external_binder *binder);
