/*
 * Which catalog entry a process or thread id stands for. Ids are as the recorder sees them, times
 * are those of events. The kernel reuses ids, so one that shows up well after its end is new.
 */
#pragma once

#include "trace/catalog.h"

struct roster;

struct roster *roster_create(struct catalog *catalog);
void roster_destroy(struct roster *roster);
struct catalog *roster_catalog(const struct roster *roster);

/* Both add an entry, named from /proc, when there is none. */
uint32_t roster_process(struct roster *roster, int pid, uint64_t time);
uint32_t roster_thread(struct roster *roster, int pid, int tid, uint64_t time);

void roster_end_process(struct roster *roster, int pid, uint64_t time);
void roster_end_thread(struct roster *roster, int tid, uint64_t time);
/* A task is known to have been born with this id: an ended one no longer answers to it. */
void roster_reuse(struct roster *roster, int id);
/* Releases the catalog entries of all that ended before `before`, which is at least 10 s ago. */
void roster_forget(struct roster *roster, uint64_t before);

/* Hands out each new thread once, unless it has ended, to the one who will see to its end. */
bool roster_next_newcomer(struct roster *roster, int *pid, int *tid);

/* NULL leaves that name as it is. A process is named after its first thread's `os_name`. */
void roster_name_thread(struct roster *roster, uint32_t thread, const char *name,
                        const char *os_name);
