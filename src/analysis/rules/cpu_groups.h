/* What the rules about CPUs share: sums over groups of threads, and the CPUs that they may use. */
#pragma once

#include "analysis/rules/family.h"
#include "topology/cpuset.h"

/* Sums over the threads of one GIL, process or set of CPUs. */
struct group {
	uint32_t threads;
	uint32_t chief; /* the thread that has most of `cost_ns` */
	uint64_t cost_ns, chief_ns;
	uint64_t cpu_ns, runqueue_ns, held_ns, off_ns;
	uint64_t start, end;
};

#define GROUP(groups, id) id_array_at(groups, struct group, id)

void group_add(struct analysis *analysis, struct group *group, uint32_t id, uint64_t cost_ns);
uint32_t process_of(const struct analysis *analysis, uint32_t thread);
/* The CPUs that the recording itself was allowed. */
CpuSet *allowed_cpus(const struct analysis *analysis);
