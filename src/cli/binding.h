/* Placing a program that treadle starts: --within, memory, and binding its threads. */
#pragma once

#include <jansson.h>

#include "process/launch.h"

struct binding;

/*
 * Prepares a launch for the options given; `*binding` is NULL when treadle need not stay to bind
 * threads. Adds "binding" to `facts`, if given. Exits on a bad value.
 */
bool binding_create(struct launch *launch, json_t *facts, struct binding **binding, GError **error);
/*
 * Called between launch_spawn() and launch_release(), and then every few milliseconds. Returns the
 * milliseconds for which it has nothing to do. Both take NULL.
 */
int binding_step(struct binding *binding, int pid);
/* Once the program has settled, warns of CPU conflicts. It may stall a recording for a moment. */
void binding_check_cpu_conflicts(struct binding *binding);
/* Says so when nothing got bound, or the wrong threads. */
void binding_destroy(struct binding *binding);
