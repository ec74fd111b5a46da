/* cpu-throttled: a cgroup's quota stopped the program. */
#include "analysis/rules/cpu_groups.h"

#define THROTTLING (50 * NS_PER_MS)

/* The group's count also rises when only others in it want to run. */
static uint64_t throttling_felt(struct analysis *analysis, const struct group *process)
{
	return MIN(cpu_throttled_ns(analysis, process->chief), process->runqueue_ns);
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

	report_finding(analysis, finding);
}

static void find_throttled(struct analysis *analysis, void *state)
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

const struct rule_family throttled_rules = { .finish = find_throttled };
