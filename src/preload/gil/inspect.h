/*
 * Reading the interpreter from inside the hooks: stacks, thread names and the collector.
 *
 * Only the holder reads frames, and only its own: in its take and drop hooks no Python can run.
 * A waiter's stack is therefore read at its take, where it is still the same.
 */
#pragma once

#include "preload/gil/gil.h"

/* The holder's thread state, or 0 where CPython may have freed it already. */
uintptr_t inspect_sound_state(const struct gil *gil);

/* In the take hook: before the take's record if the thread waited, and after it always. */
void inspect_after_wait(struct gil *gil, uint64_t now, uint64_t waited);
void inspect_new_holder(struct gil *gil, int previous, uint64_t now);
/* Whether the holder's next drop should look at its name. */
bool inspect_wants_name(struct gil *gil, uint64_t now);

/* How soon the holder owes a stack, if others have waited `contended` since its last full drop. */
uint64_t inspect_stack_due_in(struct gil *gil, uint64_t contended);
/* In the drop hook. `contended` is how long others have waited for this hold. */
void inspect_before_drop(struct gil *gil, uint64_t now, uint64_t contended);

/* In the take hook, when that take has turned a free-threaded build's GIL on. */
void inspect_import(struct gil *gil);

/* In a wait hook: notes whether the holder is collecting garbage. */
void inspect_collector(struct gil *gil, uint64_t now);

/*
 * After pthread_create: names a thread that may end without ever showing a frame to a hook.
 * `*thread` is read only for Python's own threads; another may have freed it already.
 */
void inspect_new_thread(const pthread_t *thread);
