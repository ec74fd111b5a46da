/* The options that bind a program's threads to CPUs, for every command that starts one. */
#pragma once

#include <jansson.h>

#include "placement/slot_table.h"
#include "process/launch.h"

/* --bind, --try-bind and the placement options. */
extern const GOptionEntry bind_options[];

/* The placement options alone, for `pin`. */
extern const GOptionEntry *const placement_options;

/* Each exits with status 2 on a bad value. The placement lives as long as the process. */
enum treadle_bind_type placement_parse_type(const char *name);
CpuSet *placement_parse_cpus(const char *list);
const struct placement *placement_read(const char *type);

/* Warns when processes that have no slot are bound to the CPUs of those that have. */
void placement_warn_of_cpu_conflicts(const struct bind_table *table);

struct binding;

/*
 * Prepares a launch for the options given; `*binding` is NULL when there is nothing to bind. Adds
 * "binding" to `facts`, if given. Exits on a bad value.
 */
bool binding_create(struct launch *launch, json_t *facts, struct binding **binding, GError **error);
/*
 * Called between launch_spawn() and launch_release(), and then every few milliseconds. Returns the
 * milliseconds for which it has nothing to do. Both take NULL.
 */
int binding_step(struct binding *binding, int pid);
/* Once the program has settled, warns of CPU conflicts. It may take long enough to stall a
 * recording. */
void binding_check_cpu_conflicts(struct binding *binding);
/* Says so when nothing got bound. */
void binding_destroy(struct binding *binding);
