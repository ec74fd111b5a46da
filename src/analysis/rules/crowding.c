/* handover-storm and saturated: more threads want a GIL than it can serve. */
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"

#define SATURATED_TIME (100 * NS_PER_MS)

enum {
	STORM_WAKES = 1000,
	STORM_RATE = 2000, /* a second */
};

static bool is_storm(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	uint64_t contested = gil->contended_ns + gil->idle_ns;
	uint64_t wakes = gil->moved_takes + gil->retries;

	return wakes >= STORM_WAKES && contested >= (gil->end - gil->start) / 4 &&
	       wakes >= (double)contested * STORM_RATE / NS_PER_S && gil->idle_ns >= contested / 20;
}

static void report_storm(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	struct blame blame = busiest_site(analysis, id, 0);
	g_autofree char *where = describe_site(analysis, blame.stack);
	uint64_t life = MAX(gil->end - gil->start, 1), wakes = gil->waits.count + gil->retries;
	char *text = g_strdup_printf("Waiters were woken %s times a second, %s of them in vain, "
	                             "after holds of typically %s. The GIL lay idle %s of the time "
	                             "though threads wanted it. Most waiting is charged to %s.",
	                             format_count(MIN((double)wakes * NS_PER_S / life, 1e18)).text,
	                             format_share(gil->retries, wakes).text,
	                             format_duration(histogram_percentile(&gil->holds, 0.5)).text,
	                             format_share(gil->idle_ns, life).text, where);
	char *advice = g_strdup(
		"Batch those small calls, or keep the threads on one CPU with 'treadle run --bind "
		"db --per process'. 'treadle tune' measures whether that wins.");

	report_finding(analysis, (struct finding){ "handover-storm", text, advice, gil->waits.sum,
	                                           blame.thread, blame.stack, 0, 0, 0 });
}

/* How many threads share the contended time, when no single one has most of it. */
static unsigned saturating_threads(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	uint64_t most = 0;
	unsigned count = 0;

	if (gil->contended_ns < MAX(SATURATED_TIME, (gil->end - gil->start) * 2 / 5))
		return 0;
	for (uint32_t thread = 1; thread < analysis->threads->len; thread++) {
		uint64_t ns = THREAD_FIGURES(thread)->gil == id
		                      ? THREAD_FIGURES(thread)->contended_ns
		                      : 0;
		most = MAX(most, ns);
		count += ns > 0;
	}
	return most <= gil->contended_ns * 2 / 3 ? count : 0;
}

static void report_saturation(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	struct blame blame = busiest_site(analysis, id, 0);
	g_autofree char *where = describe_site(analysis, blame.stack);

	report_finding(
		analysis,
		(struct finding){
			"saturated",
			g_strdup_printf(
				"Threads want more Python time than one GIL has: it was held %s of "
				"the time, with %.1f waiting on average. The busiest line is %s.",
				format_share(gil->holds.sum, gil->end - gil->start).text,
				(double)gil->waits.sum / MAX(gil->end - gil->start, 1), where),
			g_strdup("More threads cannot help. Spread the work over processes, use a "
	                         "free-threaded build, or make that code faster."),
			gil->contended_ns / 2, blame.thread, blame.stack, 0, 0, 0 });
}

/* Workers of one server share their troubles, so each kind is reported for its worst GIL only. */
static void find_crowding(struct analysis *analysis, void *state)
{
	uint32_t stormiest = 0, fullest = 0;

	for (uint32_t id = 1; id < analysis->gils->len; id++) {
		uint32_t *worst = is_storm(analysis, id)             ? &stormiest
		                  : saturating_threads(analysis, id) ? &fullest
		                                                     : NULL;
		if (worst && GIL_FIGURES(id)->waits.sum >= GIL_FIGURES(*worst)->waits.sum)
			*worst = id;
	}
	if (stormiest)
		report_storm(analysis, stormiest);
	if (fullest)
		report_saturation(analysis, fullest);
}

const struct rule_family crowding_rules = { .finish = find_crowding };
