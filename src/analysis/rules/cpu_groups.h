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
/* The value of a word in the `settings` of the thread's process, or NULL. The caller frees it. */
char *process_setting(const struct analysis *analysis, uint32_t thread, const char *name);
bool process_has_setting(const struct analysis *analysis, uint32_t thread, const char *name);
/* "CPU 3", "CPUs 0-3". The caller frees it. */
char *describe_cpus(const CpuSet *cpus);

/* The crowd of the CPUs that the thread was last allowed, or NULL. */
const struct crowd *crowd_of(const struct analysis *analysis, uint32_t thread);
/* Whether a finding of this kind is about a thread of that crowd. */
bool crowd_has_finding(const struct analysis *analysis, const char *kind, uint32_t affinity);
/* The threads of each crowd, by its affinity; their cost is their CPU time. */
GArray *group_by_crowd(struct analysis *analysis);
/* The CPU time of a crowd that further CPUs could have taken: one GIL's holds cannot be split. */
uint64_t movable_ns(struct analysis *analysis, const struct group *threads);
