/*
 * A process in a PID namespace of its own knows its threads by other ids than ours. /proc gives
 * both for a living thread. One that ended before we looked is told by when it was born: the
 * probe notes that moment under the one id, and the kernel's records have it under the other.
 */
#pragma once

#include "capture/probe/clock.h"
#include "capture/task_ids.h"
#include "wire/waits.h"

struct namespace_ids;

/* A process's rings share them through `by_pid`, which has them until the last close. */
struct namespace_ids *namespace_ids_open(GHashTable *by_pid, int pid, int own_pid);
void namespace_ids_close(struct namespace_ids *ids);

/* If births are being read from `from`, reads them from `to` instead. Either may be NULL. */
void namespace_ids_follow(struct namespace_ids *ids, const struct thread_birth *from,
                          const struct thread_birth *to);

/* Whether the thread was born after the clock's step, so that the kernel has yet to tell of it. */
bool namespace_ids_is_unborn(const struct namespace_ids *ids, const struct clock *clock,
                             int own_tid);

/* Our id for a thread that was alive at `time`. One that cannot be told keeps its own. */
int namespace_ids_translate(struct namespace_ids *ids, const struct task_ids *task_ids,
                            const struct clock *clock, int own_tid, uint64_t time);
