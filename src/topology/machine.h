/* A topology as the commands see it: with the CPUs allowed, and hwloc's details if it has any. */
#pragma once

#include <glib.h>

#include "topology/cpuset.h"
#include "topology/topology.h"

struct machine {
	struct treadle_topology *topology;
	hwloc_topology_t hwloc; /* the topology's; NULL for a +sct string */
	/* The caller's mask on this machine, the saved cpuset in a file, all for a string. */
	hwloc_bitmap_t allowed;
	bool is_local;
};

/* From a +sct string or an XML file, or with neither from this machine. Not thread-safe. */
struct machine *machine_create(const char *sct, const char *path, enum detail detail,
                               GError **error);
void machine_destroy(struct machine *machine);
typedef struct machine Machine;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Machine, machine_destroy)

/* A bind order as an array of int, without the CPUs outside `within` unless that is NULL. */
GArray *machine_order(const struct machine *machine, enum treadle_bind_type type,
                      hwloc_const_bitmap_t within);
/* Every CPU of the topology. */
CpuSet *machine_cpus(const struct machine *machine);
/* The CPUs that the kernel was told to keep programs off (isolcpus). None in a saved machine. */
CpuSet *machine_isolated(const struct machine *machine);
/* The topology cut down to some CPUs, for treadle_topology_destroy(). */
struct treadle_topology *machine_subset(const struct machine *machine, const CpuSet *cpus);
/* NULL when the topology has no CPU of that number. */
const struct treadle_cpu *machine_cpu(const struct machine *machine, int logical);
/* How many of a level there are. Both kinds of node count under either. */
int machine_count(const struct machine *machine, enum level level);
