/* Programs that are bound separately all start from the same first CPUs. This finds them. */
#pragma once

#include "topology/cpuset.h"

/* A process with threads bound to CPUs that another's are bound to. */
struct cpu_conflict {
	int pid;
	char name[64];
	CpuSet *cpus;
};

/* An array of struct cpu_conflict: every process bound to one of `ours`, but for the set of pids.
 */
GArray *cpu_conflicts_find(const CpuSet *ours, GHashTable *own_pids);
/* A warning that names them, or NULL when there are none. */
char *cpu_conflicts_warning(const GArray *conflicts);
