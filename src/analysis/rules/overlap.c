/* cpu-overlap: busy threads are confined to the same CPUs while others are free. */
#include "analysis/rules/cpu_groups.h"

#define OVERLAP (100 * NS_PER_MS)
/* Work between two takes of a GIL that is briefer than this gains nothing from another CPU. */
#define BRIEF_RELEASE (50 * NS_PER_US)

/* The CPU time of a crowd that another CPU could have taken: one GIL's holds cannot be split. */
static uint64_t movable_ns(struct analysis *analysis, uint32_t affinity, const struct group *crowd)
{
	g_autoptr(GArray) serial = id_array_new(uint64_t);
	uint64_t most = crowd->chief_ns;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		uint64_t *sum = id_array_at(serial, uint64_t, thread->gil);
		uint64_t held = thread->holds.sum - MIN(thread->holds.sum, thread->held_off_cpu_ns);

		if (thread->affinity != affinity || !thread->gil)
			continue;
		*sum += MIN(thread->cpu_ns, held + thread->takes * BRIEF_RELEASE);
		most = MAX(most, *sum);
	}
	return crowd->cpu_ns -
	       MIN(crowd->cpu_ns, most * cpu_crowd_demand(analysis, affinity).width);
}

static void report_overlap(struct analysis *analysis, uint32_t affinity, const struct group *crowd,
                           const CpuSet *spare)
{
	g_autofree char *others = cpuset_text(spare);
	unsigned busy = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		busy += THREAD_FIGURES(id)->affinity == affinity &&
		        THREAD_FIGURES(id)->cpu_ns >= crowd->cpu_ns / crowd->threads / 4;

	struct finding finding = {
		.kind = "cpu-overlap",
		.text = g_strdup_printf(
			"%u busy threads, such as %s, are confined to CPU%s %s and spent %s "
			"waiting for "
			"their turn there, while the program left room on CPU%s %s.",
			busy, catalog_thread_name(analysis->catalog, crowd->chief),
			cpu_crowd_demand(analysis, affinity).width > 1 ? "s" : "",
			catalog_text(analysis->catalog, affinity)->text,
			format_duration(crowd->runqueue_ns).text,
			hwloc_bitmap_weight(spare) > 1 ? "s" : "", others),
		.advice = g_strdup(
			"Threads and processes inherit their parent's CPUs, and separate "
			"programs that bind themselves all start from the first. Remove that "
			"binding, or let 'treadle run --bind db' give each its own CPU."),
		.cost_ns = MIN(crowd->cost_ns, crowd->runqueue_ns),
		.thread = crowd->chief,
	};
	report_finding(analysis, finding);
}

/* The allowed CPUs outside a crowd's own, if the rest of the program leaves half of one free. */
static CpuSet *spare_cpus(struct analysis *analysis, uint32_t affinity, const struct group *crowd,
                          uint64_t demand_ns)
{
	g_autoptr(CpuSet) own = cpuset_parse(catalog_text(analysis->catalog, affinity)->text, NULL);
	g_autoptr(CpuSet) spare = allowed_cpus(analysis);
	uint64_t elsewhere = demand_ns - crowd->cpu_ns - crowd->runqueue_ns;

	if (!own)
		return NULL;
	hwloc_bitmap_andnot(spare, spare, own);
	double room = (hwloc_bitmap_weight(spare) - 0.5) * (double)(crowd->end - crowd->start);
	return room > (double)elsewhere ? g_steal_pointer(&spare) : NULL;
}

static void find_overlap(struct analysis *analysis, void *state)
{
	g_autoptr(GArray) crowds = id_array_new(struct group);
	g_autoptr(CpuSet) spare = NULL;
	uint64_t demand_ns = 0;
	uint32_t worst = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);

		if (thread->seen)
			group_add(analysis, GROUP(crowds, thread->affinity), id, thread->cpu_ns);
		demand_ns += thread->seen ? thread->cpu_ns + thread->runqueue_ns : 0;
	}
	for (uint32_t id = 1; id < crowds->len; id++) {
		struct group *crowd = GROUP(crowds, id);
		uint64_t excess_ns = cpu_crowd_demand(analysis, id).excess_ns;

		/* Under a quota that it is using up, more CPUs would not help. */
		if (excess_ns < OVERLAP || excess_ns < crowd->cpu_ns / 4 ||
		    cpu_throttled_ns(analysis, crowd->chief) >= crowd->cpu_ns / 10)
			continue;
		crowd->cost_ns = movable_ns(analysis, id, crowd);
		if (crowd->cost_ns < crowd->cpu_ns / 4 ||
		    (worst && crowd->cost_ns <= GROUP(crowds, worst)->cost_ns))
			continue;

		CpuSet *room = spare_cpus(analysis, id, crowd, demand_ns);
		if (room) {
			hwloc_bitmap_free(spare);
			spare = room;
			worst = id;
		}
	}
	if (worst)
		report_overlap(analysis, worst, GROUP(crowds, worst), spare);
}

const struct rule_family overlap_rules = { .finish = find_overlap };
