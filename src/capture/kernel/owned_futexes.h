/*
 * The mutexes, rwlocks and joined threads that sampled threads wait for. Each is one resource in
 * the catalog, from its first waiter until a while after its last.
 */
#pragma once

#include "capture/kernel/blocked_call.h"
#include "capture/kernel/tasks.h"

struct owned_futex;
struct owned_futexes;

struct owned_futexes *owned_futexes_create(struct tasks *tasks);
void owned_futexes_destroy(struct owned_futexes *table);

/* Counts a waiter. NULL when the call is for nothing of the kind. */
struct owned_futex *owned_futex_enter(struct owned_futexes *table, const struct task *waiter,
                                      const struct blocked_call *call);
/* Before a waiter's EVENT_WOKEN. Returns the thread that released it, or 0. */
uint32_t owned_futex_leave(struct owned_futexes *table, struct owned_futex *futex, uint64_t now);

uint32_t owned_futex_resource(const struct owned_futex *futex);
/* `owner` is as in struct blocked_call. */
void owned_futex_seen(struct owned_futexes *table, struct owned_futex *futex, int owner,
                      uint64_t now);
/* Says again who was last seen to own it, which the end of any wait puts in doubt. */
void owned_futex_repeat(struct owned_futexes *table, const struct owned_futex *futex, uint64_t now);

/* Ends those that have long had no waiter. */
void owned_futexes_retire(struct owned_futexes *table, uint64_t now);
/* Lets the catalog reuse the ids of those that ended before then. */
void owned_futexes_forget(struct owned_futexes *table, uint64_t before);
