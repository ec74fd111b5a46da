/* What the user asked for, and the CPUs that this comes to on a machine. */
#pragma once

#include "topology/cpuset.h"
#include "topology/machine.h"

/* Each text is as the user wrote it, or NULL. */
struct placement {
	enum treadle_bind_type type;
	const char *order; /* spelled out; it stands in for the type */
	const char *sct, *cpus, *within;
	char **threads;        /* globs */
	hwloc_obj_type_t each; /* what one thread or process is given: HWLOC_OBJ_PU for one CPU */
	bool per_process, main, wrap, reserve, local_memory;
};

static inline bool placement_binds(const struct placement *placement)
{
	return placement->order || placement->type != TREADLE_UNBOUND;
}

/* How much must be known of the machine. */
enum detail placement_detail(const struct placement *placement);

/*
 * The CPUs to hand out: those of `mask`, which the program starts with, that --cpus names. As a
 * mask is inherited and need not be all that is allowed, --cpus also reaches isolated CPUs, and
 * any that the cpuset allows when it names none of the mask's. With --within the mask is a
 * limit, and stands. Fails rather than give none.
 */
CpuSet *placement_cpus(const struct placement *placement, const struct machine *machine,
                       const CpuSet *mask, GError **error);

/* The CPUs in the order of binding, as an array of int. Fails rather than give none. */
GArray *placement_order(const struct placement *placement, const struct machine *machine,
                        const CpuSet *mask, GError **error);

/* The set for each thread or process in turn, as an array of CpuSet. Fails rather than give none.
 */
GPtrArray *placement_places(const struct placement *placement, const struct machine *machine,
                            const CpuSet *mask, GError **error);
