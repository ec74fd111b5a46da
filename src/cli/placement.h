/* The options that place a program's threads and memory. Every call exits on a bad value. */
#pragma once

#include "placement/slot_table.h"

/* For every command that starts a program. */
extern const GOptionEntry bind_options[];
/* Those of them that also apply to a running process, for `pin`. */
extern const GOptionEntry *const placement_options;

/* Sets the type, or the order that was spelled out in its place. */
void placement_parse_type(const char *name, struct placement *placement);
/* The value of --each, which may be NULL. */
hwloc_obj_type_t placement_parse_each(const char *name);

struct placement placement_read(const char *type);

struct launch_placement {
	struct placement placement;
	bool may_start_unbound;
	const char *nodes; /* of --membind or --interleave; else NULL */
	bool interleave;
};

struct launch_placement placement_read_for_launch(void);

/* Warns when processes that have no slot are bound to the CPUs of those that have. */
void placement_warn_of_cpu_conflicts(const struct slot_table *slot_table);
