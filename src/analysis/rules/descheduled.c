/* holder-descheduled: the kernel took the CPU from a thread that held the GIL. */
#include "analysis/rules/cpu_groups.h"

#define DESCHEDULED (50 * NS_PER_MS)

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
	struct preemption worst = cpu_worst_preemption(analysis, gil->chief);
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
	if (worst.ns)
		g_string_append_printf(text, ", for as much as %s in one hold",
		                       format_duration(worst.ns).text);
	g_string_append_c(text, '.');

	struct finding finding = {
		.kind = "holder-descheduled",
		.text = g_string_free(text, FALSE),
		.advice = g_strdup(descheduled_advice(analysis, cpus)),
		.cost_ns = gil->cost_ns,
		.thread = gil->chief,
		.start = worst.hold.from,
		.end = worst.hold.to,
	};
	report_finding(analysis, finding);
}

static void find_descheduled(struct analysis *analysis, void *state)
{
	g_autoptr(GArray) gils = id_array_new(struct group);
	const struct group *worst = NULL;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		uint64_t off_ns = thread->held_preempted_ns;

		if (!thread->holds.sum)
			continue;
		/* It matters only while somebody waits, which is taken to be as often as usual. */
		uint64_t cost_ns = (double)MIN(off_ns, thread->holds.sum) * thread->contended_ns /
		                   thread->holds.sum;
		group_add(analysis, GROUP(gils, thread->gil), id,
		          MAX(cost_ns, MIN(cpu_worst_preemption(analysis, id).ns, off_ns)));
		GROUP(gils, thread->gil)->off_ns += off_ns;
	}
	for (uint32_t id = 1; id < gils->len; id++) {
		const struct group *gil = GROUP(gils, id);
		bool throttled = cpu_throttled_ns(analysis, gil->chief) > gil->off_ns;
		bool often = gil->off_ns >= gil->held_ns / 5;
		bool long_once =
			!throttled && cpu_worst_preemption(analysis, gil->chief).ns >= DESCHEDULED;

		if (gil->cost_ns >= DESCHEDULED && (often || long_once) &&
		    (!worst || gil->cost_ns > worst->cost_ns))
			worst = gil;
	}
	if (worst)
		report_descheduled(analysis, worst);
}

const struct rule_family descheduled_rules = { .finish = find_descheduled };
