/*
 * CPUs go to threads in the order in which they start, and a logger or a timer often starts first.
 * This notices when idle threads hold the CPUs while busy ones have none.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "wire/bind.h"

struct idle_slots;

/* NULL when threads are chosen by name or whole processes are bound. Every call takes NULL. */
struct idle_slots *idle_slots_create(struct bind_table *table);
void idle_slots_destroy(struct idle_slots *watch);
typedef struct idle_slots IdleSlots;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IdleSlots, idle_slots_destroy)

/* Reads the threads' CPU times, if that is due. */
void idle_slots_sample(struct idle_slots *watch);
/* A warning with its remedy, or NULL, about the samples since the last call. */
char *idle_slots_judge(struct idle_slots *watch);
