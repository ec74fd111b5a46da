/* cpu-starved: threads spend much of their lives in the run queue. */
#include "analysis/rules/cpu_causes.h"

static void report_starved(struct analysis *analysis, const struct group *threads)
{
	const struct crowd *crowd = crowd_of(analysis, threads->chief);
	const struct queueing *crowded = &crowd->crowded;
	uint64_t wanted_ns = crowded->cpu_ns + crowded->queued_ns;
	g_autofree char *cpus = describe_cpus(crowd->cpus);
	GString *text = g_string_new(NULL);

	g_string_printf(text,
	                "For %s, on average %.1f threads wanted to run on %s, and they spent %s of "
	                "that time waiting for a CPU, %s in all.",
	                format_duration(crowded->length).text, (double)wanted_ns / crowded->length,
	                cpus, format_share(crowded->queued_ns, wanted_ns).text,
	                format_duration(crowded->queued_ns).text);
	report_queueing(analysis, crowd, crowded, text,
	                (struct finding){
				.kind = "cpu-starved",
				.cost_ns = crowded->queued_ns,
				.thread = threads->chief,
				.start = crowd->worst.from,
				.end = crowd->worst.to,
			});
}

static void find_starved(struct analysis *analysis, void *state)
{
	g_autoptr(GArray) crowds = group_by_crowd(analysis);
	const struct group *worst = NULL;

	for (uint32_t id = 1; id < crowds->len; id++) {
		const struct group *threads = GROUP(crowds, id);

		if (threads->threads && (!worst || threads->runqueue_ns > worst->runqueue_ns) &&
		    !crowd_has_finding(analysis, "cpu-overlap", id) &&
		    !crowd_has_finding(analysis, "holder-descheduled", id) &&
		    crowd_is_starved(analysis, threads))
			worst = threads;
	}
	if (worst)
		report_starved(analysis, worst);
}

const struct rule_family starved_rules = { .finish = find_starved };
