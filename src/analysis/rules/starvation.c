/* starvation: a busy thread releases the GIL so often that no waiter ever gets to ask for it. */
#include "analysis/blame.h"
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"
#include "analysis/sums.h"

enum {
	HOLDS_KEPT = 256
};

struct victim {
	struct sum sum; /* by thread */
	struct stall worst;
};

struct starvation {
	struct sums *victims;
	/* The latest holds that outlasted the switch interval: time in those is another rule's. */
	struct span holds[HOLDS_KEPT];
	size_t hold_count;
};

static void report_starvation(struct analysis *analysis, const struct victim *victim)
{
	const struct stall *stall = &victim->worst;
	g_autofree char *where = describe_site(analysis, stall->culprit_stack);

	report_finding(
		analysis,
		(struct finding){
			.kind = "starvation",
			.text = g_strdup_printf(
				"%s was shut out %s %s, while %s, busy at %s, kept releasing the "
				"GIL "
				"and taking it straight back. Each release restarts a waiter's "
				"timer, so it "
				"never gets to ask.",
				catalog_thread_name(analysis->catalog, stall->thread),
				format_times_for(victim->sum.count).text,
				format_duration(stall->wait_ns).text,
				catalog_thread_name(analysis->catalog, stall->culprit_thread),
				where),
			.advice = advise_fair_policy(
				analysis, catalog_site(analysis->catalog, stall->culprit_stack),
				"lets nobody starve",
				"batch those brief calls so that they come less often than the "
				"switch interval"),
			.cost_ns = victim->sum.total,
			.thread = stall->culprit_thread,
			.stack = stall->culprit_stack,
			.start = stall->start,
			.end = stall->start + stall->wait_ns,
			.victim = stall->thread,
		});
}

static void *create(void)
{
	struct starvation *starvation = g_new0(struct starvation, 1);

	starvation->victims = sums_create(sizeof(struct victim));
	return starvation;
}

static void destroy(void *state)
{
	struct starvation *starvation = state;

	sums_destroy(starvation->victims);
	g_free(starvation);
}

static void on_account(struct analysis *analysis, void *state, const struct hold_account *account)
{
	struct starvation *starvation = state;

	if (!account->again &&
	    account->hold.weight > switch_interval_ns(analysis, account->hold.resource))
		starvation->holds[starvation->hold_count++ % HOLDS_KEPT] = account->hold;
}

static uint64_t time_behind_brief_holds(const struct starvation *starvation,
                                        const struct span *wait)
{
	uint64_t left = wait->end - wait->start;

	for (size_t i = 0; i < MIN(starvation->hold_count, HOLDS_KEPT); i++) {
		const struct span *hold = &starvation->holds[i];

		if (hold->resource == wait->resource && hold->end > wait->start)
			left -= MIN(left, hold->end - MAX(hold->start, wait->start));
	}
	return left;
}

static void on_wait(struct analysis *analysis, void *state, const struct span *wait)
{
	struct starvation *starvation = state;
	uint64_t length = wait->end - wait->start;

	if (!wait_is_starved(analysis, wait) ||
	    time_behind_brief_holds(starvation, wait) <
	            MAX(starved_wait_ns(analysis, wait->resource), length / 2))
		return;

	struct victim *victim = sums_at(starvation->victims, SUM_KEY(wait->thread));
	if (!sum_add(&victim->sum, length))
		return;
	victim->worst = (struct stall){ wait->thread, wait->resource, wait->stack, wait->start,
		                        .wait_ns = length };
	blame_explain(analysis, &victim->worst, true);
}

static void find_starvation(struct analysis *analysis, void *state)
{
	const struct starvation *starvation = state;
	const struct victim *worst = sums_top(starvation->victims);

	if (worst)
		report_starvation(analysis, worst);
}

const struct rule_family starvation_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_WAIT),
	.shortest_span_ns = STARVED_WAIT,
	.span = on_wait,
	.account = on_account,
	.finish = find_starvation,
};
