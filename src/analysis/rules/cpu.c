/* The rules about CPUs. docs/findings.md gives the reason for each threshold. */
#include "analysis/cpu_state.h"
#include "base/units.h"
#include "topology/cpuset.h"

#define DESCHEDULED (50 * NS_PER_MS)
#define THROTTLING (50 * NS_PER_MS)
#define OVERLAP (100 * NS_PER_MS)
/* Work between two takes of a GIL that is briefer than this gains nothing from another CPU. */
#define BRIEF_RELEASE (50 * NS_PER_US)

/* Sums over the threads of one GIL, process or set of CPUs. */
struct group {
	uint32_t threads;
	uint32_t chief; /* the thread that has most of `cost_ns` */
	uint64_t cost_ns, chief_ns;
	uint64_t cpu_ns, runqueue_ns, held_ns, off_ns;
	uint64_t start, end;
};

static void group_add(struct analysis *analysis, struct group *group, uint32_t id, uint64_t cost_ns)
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

#define GROUP(groups, id) id_array_at(groups, struct group, id)

static uint32_t process_of(const struct analysis *analysis, uint32_t thread)
{
	return catalog_thread(analysis->catalog, thread)->process;
}

static CpuSet *allowed_cpus(const struct analysis *analysis)
{
	json_t *topology = json_object_get(catalog_facts(analysis->catalog), "topology"), *cpu;
	CpuSet *allowed = hwloc_bitmap_alloc();
	size_t i;

	json_array_foreach(json_object_get(topology, "cpus"), i,
	                   cpu) if (json_is_true(json_object_get(cpu, "allowed")))
		hwloc_bitmap_set(allowed, json_integer_value(json_object_get(cpu, "cpu")) & 0xffff);
	return allowed;
}

static const char *descheduled_advice(const struct analysis *analysis, const char *cpus)
{
	g_autoptr(CpuSet) own = *cpus ? cpuset_parse(cpus, NULL) : NULL;
	g_autoptr(CpuSet) allowed = allowed_cpus(analysis);

	if (own && !hwloc_bitmap_isincluded(allowed, own))
		return "It is confined to CPUs that other work wants too, and cannot move when "
		       "another is free. Remove that binding, bind it to CPUs of its own "
		       "(--cpus, taskset), or move the other work away.";
	return "More wants to run than these CPUs can serve. Run fewer workers or pool threads, "
	       "move the other work away (taskset, a cpuset), or lower its priority with nice.";
}

static void report_descheduled(struct analysis *analysis, const struct group *gil)
{
	const struct thread_cpu *chief = THREAD_CPU(gil->chief);
	const char *cpus =
		catalog_text(analysis->catalog, THREAD_FIGURES(gil->chief)->affinity)->text;
	GString *text = g_string_new(NULL);

	g_string_printf(
		text,
		"The kernel gave the CPU to other work while the GIL was held, for %s in all "
		"(%s of the time held), so nobody could run Python. It happened most to %s",
		format_duration(gil->off_ns).text, format_share(gil->off_ns, gil->held_ns).text,
		catalog_thread_name(analysis->catalog, gil->chief));
	if (*cpus)
		g_string_append_printf(text, ", which may use CPU%s %s",
		                       strpbrk(cpus, ",-") ? "s" : "", cpus);
	if (chief->worst_ns)
		g_string_append_printf(text, ", for as much as %s in one hold",
		                       format_duration(chief->worst_ns).text);
	g_string_append_c(text, '.');

	struct finding finding = {
		.kind = "holder-descheduled",
		.text = g_string_free(text, FALSE),
		.advice = g_strdup(descheduled_advice(analysis, cpus)),
		.cost_ns = gil->cost_ns,
		.thread = gil->chief,
		.start = chief->worst.start,
		.end = chief->worst.end,
	};
	g_array_append_val(analysis->findings, finding);
}

static void find_descheduled(struct analysis *analysis)
{
	g_autoptr(GArray) gils = id_array_new(struct group);
	const struct group *worst = NULL;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		const struct thread_cpu *cpu = THREAD_CPU(id);
		uint64_t off_ns = thread->held_preempted_ns;

		if (!thread->holds.sum)
			continue;
		/* It matters only while somebody waits, which is taken to be as often as usual. */
		uint64_t cost_ns = (double)MIN(off_ns, thread->holds.sum) * thread->contended_ns /
		                   thread->holds.sum;
		group_add(analysis, GROUP(gils, thread->gil), id,
		          MAX(cost_ns, MIN(cpu->worst_ns, off_ns)));
		GROUP(gils, thread->gil)->off_ns += off_ns;
	}
	for (uint32_t id = 1; id < gils->len; id++) {
		const struct group *gil = GROUP(gils, id);
		bool throttled = THROTTLED(process_of(analysis, gil->chief)) > gil->off_ns;
		bool often = gil->off_ns >= gil->held_ns / 5;
		bool long_once = !throttled && THREAD_CPU(gil->chief)->worst_ns >= DESCHEDULED;

		if (gil->cost_ns >= DESCHEDULED && (often || long_once) &&
		    (!worst || gil->cost_ns > worst->cost_ns))
			worst = gil;
	}
	if (worst)
		report_descheduled(analysis, worst);
}

/* The group's count also rises when only others in it want to run. */
static uint64_t throttling_felt(struct analysis *analysis, const struct group *process)
{
	return MIN(THROTTLED(process_of(analysis, process->chief)), process->runqueue_ns);
}

static void report_throttled(struct analysis *analysis, const struct group *process)
{
	double quota =
		json_number_value(json_object_get(catalog_facts(analysis->catalog), "cpu_quota"));
	const char *name =
		catalog_process(analysis->catalog, process_of(analysis, process->chief))->name;
	g_autofree char *size = quota > 0 ? g_strdup_printf(" of %.3g CPUs", quota) : g_strdup("");
	g_autofree char *held = process->off_ns
	                                ? g_strdup_printf(" For %s a stopped thread held the GIL.",
	                                                  format_duration(process->off_ns).text)
	                                : g_strdup("");
	struct finding finding = {
		.kind = "cpu-throttled",
		.text = g_strdup_printf(
			"The cgroup of %s used up its quota%s, and the kernel stopped it "
			"for %s, summed over CPUs, in %s.%s",
			name, size, format_duration(throttling_felt(analysis, process)).text,
			format_duration(process->end - process->start).text, held),
		.advice = g_strdup(
			"Raise or remove the CPU limit (resources.limits.cpu, docker --cpus, "
			"CPUQuota=). Otherwise size worker and thread pools to the quota, not "
			"to the machine, so that they do not spend it in one burst."),
		.cost_ns = throttling_felt(analysis, process),
	};

	g_array_append_val(analysis->findings, finding);
}

static void find_throttled(struct analysis *analysis)
{
	g_autoptr(GArray) processes = id_array_new(struct group);
	const struct group *worst = NULL;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		struct group *process = GROUP(processes, process_of(analysis, id));

		if (!THREAD_FIGURES(id)->seen)
			continue;
		group_add(analysis, process, id, 0);
		process->off_ns += THREAD_FIGURES(id)->held_throttled_ns;
	}
	for (uint32_t id = 1; id < processes->len; id++) {
		const struct group *process = GROUP(processes, id);
		uint64_t felt = throttling_felt(analysis, process);

		if (felt >= MAX(THROTTLING, (process->end - process->start) / 100) &&
		    (!worst || felt > throttling_felt(analysis, worst)))
			worst = process;
	}
	if (worst)
		report_throttled(analysis, worst);
}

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
	return crowd->cpu_ns - MIN(crowd->cpu_ns, most * CROWD(affinity)->width);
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
			CROWD(affinity)->width > 1 ? "s" : "",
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
	g_array_append_val(analysis->findings, finding);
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

static void find_overlap(struct analysis *analysis)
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
		uint64_t excess_ns = CROWD(id)->excess_ns;

		/* Under a quota that it is using up, more CPUs would not help. */
		if (excess_ns < OVERLAP || excess_ns < crowd->cpu_ns / 4 ||
		    THROTTLED(process_of(analysis, crowd->chief)) >= crowd->cpu_ns / 10)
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

void cpu_find(struct analysis *analysis)
{
	find_descheduled(analysis);
	find_throttled(analysis);
	find_overlap(analysis);
}
