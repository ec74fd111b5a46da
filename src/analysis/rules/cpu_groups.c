#include "analysis/rules/cpu_groups.h"

/* Work between two takes of a GIL that is briefer than this gains nothing from another CPU. */
#define BRIEF_RELEASE (50 * NS_PER_US)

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

char *process_setting(const struct analysis *analysis, uint32_t thread, const char *name)
{
	g_auto(GStrv) words = g_strsplit(
		catalog_process(analysis->catalog, process_of(analysis, thread))->settings, " ", 0);

	return g_strdup(g_environ_getenv(words, name));
}

bool process_has_setting(const struct analysis *analysis, uint32_t thread, const char *name)
{
	g_autofree char *value = process_setting(analysis, thread, name);

	return value;
}

char *describe_cpus(const CpuSet *cpus)
{
	g_autofree char *list = cpuset_text(cpus);

	return g_strdup_printf("CPU%s %s", hwloc_bitmap_weight(cpus) > 1 ? "s" : "", list);
}

const struct crowd *crowd_of(const struct analysis *analysis, uint32_t thread)
{
	return crowds_find(cpu_crowds(analysis), THREAD_FIGURES(thread)->affinity);
}

bool crowd_has_finding(const struct analysis *analysis, const char *kind, uint32_t affinity)
{
	const struct finding *finding = find_finding(analysis, kind, ANY_SITE);

	return finding && THREAD_FIGURES(finding->thread)->affinity == affinity;
}

GArray *group_by_crowd(struct analysis *analysis)
{
	GArray *groups = id_array_new(struct group);

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		if (THREAD_FIGURES(id)->seen && crowd_of(analysis, id))
			group_add(analysis, GROUP(groups, THREAD_FIGURES(id)->affinity), id,
			          THREAD_FIGURES(id)->cpu_ns);
	return groups;
}

uint64_t movable_ns(struct analysis *analysis, const struct group *threads)
{
	const struct crowd *crowd = crowd_of(analysis, threads->chief);
	g_autoptr(sums_t) serial = sums_create(sizeof(struct sum));

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		uint64_t held = thread->holds.sum - MIN(thread->holds.sum, thread->held_off_cpu_ns);

		if (thread->affinity == crowd->affinity && thread->gil)
			sum_add(sums_at(serial, SUM_KEY(thread->gil)),
			        MIN(thread->cpu_ns, held + thread->takes * BRIEF_RELEASE));
	}

	const struct sum *gil = sums_top(serial);
	uint64_t most = MAX(threads->chief_ns, gil ? gil->total : 0);
	return threads->cpu_ns - MIN(threads->cpu_ns, most * crowd->width);
}
