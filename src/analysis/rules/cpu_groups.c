#include "analysis/rules/cpu_groups.h"

void group_add(struct analysis *analysis, struct group *group, uint32_t id, uint64_t cost_ns)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);

	if (!group->threads || cost_ns > group->chief_ns) {
		group->chief = id;
		group->chief_ns = cost_ns;
	}
	group->start = group->threads++ ? MIN(group->start, thread->start) : thread->start;
	group->end = MAX(group->end, thread->end);
	group->cost_ns += cost_ns;
	group->cpu_ns += thread->cpu_ns;
	group->runqueue_ns += thread->runqueue_ns;
	group->held_ns += thread->holds.sum;
}

uint32_t process_of(const struct analysis *analysis, uint32_t thread)
{
	return catalog_thread(analysis->catalog, thread)->process;
}

CpuSet *allowed_cpus(const struct analysis *analysis)
{
	json_t *topology = json_object_get(catalog_facts(analysis->catalog), "topology"), *cpu;
	CpuSet *allowed = hwloc_bitmap_alloc();
	size_t i;

	json_array_foreach(json_object_get(topology, "cpus"), i,
	                   cpu) if (json_is_true(json_object_get(cpu, "allowed")))
		hwloc_bitmap_set(allowed, json_integer_value(json_object_get(cpu, "cpu")) & 0xffff);
	return allowed;
}
