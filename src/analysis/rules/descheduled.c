/* holder-descheduled: the kernel took the CPU from a thread that held the GIL. */
#include "analysis/rules/cpu_causes.h"
#include "analysis/rules/gil_holds.h"

#define DESCHEDULED (50 * NS_PER_MS)

/* By GIL: the contended hold with most time pre-empted, which is the `largest` of the sum. */
struct preemption {
	struct sum sum;
	struct window hold;
};

static void report_descheduled(struct analysis *analysis, const struct group *gil,
                               const struct preemption *worst)
{
	const struct crowd *crowd = crowd_of(analysis, gil->chief);
	g_autofree char *cpus = crowd ? describe_cpus(crowd->cpus) : NULL;
	GString *text = g_string_new(NULL);

	g_string_printf(text,
	                "The kernel gave the CPU to other work while the GIL was held, for %s in "
	                "all (%s of the time held)",
	                format_duration(gil->off_ns).text,
	                format_share(gil->off_ns, gil->held_ns).text);
	if (worst->sum.largest)
		g_string_append_printf(text, " and for as much as %s in one hold",
		                       format_duration(worst->sum.largest).text);
	g_string_append_printf(text, ", so nobody could run Python. It happened most to %s%s%s.",
	                       catalog_thread_name(analysis->catalog, gil->chief),
	                       cpus ? ", which may use " : "", cpus ?: "");
	report_queueing(
		analysis, crowd, crowd ? &crowd->all : NULL, text,
		(struct finding){
			.kind = "holder-descheduled",
			.cost_ns = gil->cost_ns,
			.thread = gil->chief,
			.start = worst->hold.from,
			.end = worst->hold.to,
			.victim =
				longest_stall(analysis, worst->sum.key.ids[0], worst->hold).thread,
		});
}

static void *create(void)
{
	return sums_create(sizeof(struct preemption));
}

static void destroy(void *state)
{
	sums_destroy(state);
}

static void on_account(struct analysis *analysis, void *state, const struct hold_account *account)
{
	const struct span *hold = &account->hold;
	struct preemption *worst = sums_at(state, SUM_KEY(hold->resource));

	if (sum_add(&worst->sum, MIN(account->surely_preempted_ns, hold->weight)))
		worst->hold = (struct window){ hold->start, hold->end };
}

/* Too few CPUs are one cause, which is told as whichever of its effects matters more. */
static bool is_told_otherwise(struct analysis *analysis, const struct group *gil)
{
	const struct crowd *crowd = crowd_of(analysis, gil->chief);
	if (!crowd)
		return false;

	g_autoptr(GArray) crowds = group_by_crowd(analysis);
	return crowd_has_finding(analysis, "cpu-overlap", crowd->affinity) ||
	       (gil->cost_ns < crowd->crowded.length / 10 &&
	        crowd_is_starved(analysis, GROUP(crowds, crowd->affinity)));
}

static void find_descheduled(struct analysis *analysis, void *state)
{
	g_autoptr(GArray) gils = id_array_new(struct group);
	uint32_t worst = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		uint64_t off_ns = MIN(thread->held_preempted_ns, thread->holds.sum);

		if (!thread->holds.sum)
			continue;
		/* It matters only while somebody waits, which is taken to be as often as usual. */
		group_add(analysis, GROUP(gils, thread->gil), id,
		          (double)off_ns * thread->contended_ns / thread->holds.sum);
		GROUP(gils, thread->gil)->off_ns += off_ns;
	}
	for (uint32_t id = 1; id < gils->len; id++) {
		struct group *gil = GROUP(gils, id);
		const struct sum *holds = sums_find(state, SUM_KEY(id));
		uint64_t longest = MIN(holds ? holds->largest : 0, gil->off_ns);
		bool throttled = cpu_throttled_ns(analysis, gil->chief) > gil->off_ns;
		bool often = gil->off_ns >= gil->held_ns / 5;
		bool long_once = !throttled && longest >= DESCHEDULED;

		gil->cost_ns = MAX(gil->cost_ns, longest);
		if (gil->cost_ns >= DESCHEDULED && (often || long_once) &&
		    (!worst || gil->cost_ns > GROUP(gils, worst)->cost_ns))
			worst = id;
	}
	if (worst && !is_told_otherwise(analysis, GROUP(gils, worst)))
		report_descheduled(analysis, GROUP(gils, worst), sums_at(state, SUM_KEY(worst)));
}

const struct rule_family descheduled_rules = {
	.create = create,
	.destroy = destroy,
	.account = on_account,
	.finish = find_descheduled,
};
