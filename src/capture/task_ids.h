/*
 * Which catalog entry a process or thread id stands for. Ids are as the recorder sees them, times
 * are those of events. The kernel reuses ids, so one that shows up well after its end is new.
 */
#pragma once

#include "trace/catalog.h"

struct task_ids;

struct task_ids *task_ids_create(struct catalog *catalog);
void task_ids_destroy(struct task_ids *task_ids);
struct catalog *task_ids_catalog(const struct task_ids *task_ids);

/* Both add an entry, named from /proc, when there is none. */
uint32_t task_ids_process(struct task_ids *task_ids, int pid, uint64_t time);
uint32_t task_ids_thread(struct task_ids *task_ids, int pid, int tid, uint64_t time);

void task_ids_end_process(struct task_ids *task_ids, int pid, uint64_t time);
void task_ids_end_thread(struct task_ids *task_ids, int tid, uint64_t time);
/* A task is known to have been born with this id: an ended one no longer answers to it. */
void task_ids_reuse(struct task_ids *task_ids, int id);
/* Releases the catalog entries of all that ended before `before`, which is at least 10 s ago. */
void task_ids_forget(struct task_ids *task_ids, uint64_t before);

/* Of a process's recent threads that were alive at `time`, the last born that is not in `except`;
 * or 0. */
int task_ids_youngest(const struct task_ids *task_ids, int pid, uint64_t time, GHashTable *except);

/* Hands out each new thread once, unless it has ended, to the one who will see to its end. */
bool task_ids_next_newcomer(struct task_ids *task_ids, int *pid, int *tid);

/* NULL leaves that name as it is. A process is named after its first thread's `os_name`. */
void task_ids_name_thread(struct task_ids *task_ids, uint32_t thread, const char *name,
                          const char *os_name);
