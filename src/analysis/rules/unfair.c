/* convoy and starvation: threads that need little of the GIL and wait long for it. */
#include "analysis/blame.h"
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"

#define CONVOY_WAIT NS_PER_MS
#define STARVED_WAIT (50 * NS_PER_MS)

enum {
	CONVOY_WAITS = 10
};

struct thread_signs {
	uint64_t convoy_waits, convoy_ns;
	uint64_t held_before_convoy; /* a main thread's imports say nothing of its needs */
	uint64_t starved_waits, starved_ns;
};

struct signs {
	GArray *threads;    /* of thread_signs */
	GArray *overran_at; /* by GIL: the end of its latest long hold or collector pause */
};

#define THREAD_SIGNS(id) id_array_at(all->threads, struct thread_signs, id)
#define OVERRAN_AT(id) (*id_array_at(all->overran_at, uint64_t, id))

static char *advise_fair(const struct analysis *analysis, const char *gain, const char *otherwise)
{
	if (json_object_get(catalog_facts(analysis->catalog), "gil_policy"))
		return g_strdup_printf(
			"The fair policy is on already. Give the program more CPU time, or %s.",
			otherwise);
	return g_strdup_printf("Start it with 'treadle run --gil fair', which %s, or %s.", gain,
	                       otherwise);
}

static void report_convoy(struct analysis *analysis, const struct signs *all, uint32_t worst,
                          uint32_t victims, uint64_t total)
{
	const struct thread_figures *thread = THREAD_FIGURES(worst);
	const struct thread_signs *signs = THREAD_SIGNS(worst);
	struct blame blame = busiest_site(analysis, thread->gil, worst);
	g_autofree char *where = describe_site(analysis, blame.stack);
	g_autofree char *others =
		victims > 1 ? g_strdup_printf(" So did %u more.", victims - 1) : g_strdup("");
	report_finding(
		analysis,
		(struct finding){
			"convoy",
			g_strdup_printf(
				"%s queued behind a busy thread %s after a system call or sleep, "
				"%s each time and %s of its life.%s It mostly waited for %s at %s.",
				catalog_thread_name(analysis->catalog, worst),
				format_times(signs->convoy_waits).text,
				format_duration(signs->convoy_ns / signs->convoy_waits).text,
				format_share(signs->convoy_ns, thread->end - thread->start).text,
				others, catalog_thread_name(analysis->catalog, blame.thread),
				where),
			advise_fair(analysis, "lets brief users of the GIL go first",
	                            "move the busy work to another process"),
			total, blame.thread, blame.stack, 0, 0, worst });
}

static void report_starvation(struct analysis *analysis, const struct signs *all,
                              const struct stall *stall)
{
	const struct thread_signs *signs = THREAD_SIGNS(stall->thread);
	g_autofree char *where = describe_site(analysis, stall->culprit_stack);
	report_finding(
		analysis,
		(struct finding){
			"starvation",
			g_strdup_printf(
				"%s was shut out %s %s, while %s, busy at %s, "
				"kept releasing the GIL "
				"and taking it straight back. Each release restarts a "
				"waiter's timer, so it never gets to ask.",
				catalog_thread_name(analysis->catalog, stall->thread),
				format_times_for(signs->starved_waits).text,
				format_duration(stall->wait_ns).text,
				catalog_thread_name(analysis->catalog, stall->culprit_thread),
				where),
			advise_fair(analysis, "lets nobody starve",
	                            "batch those brief calls so that they come less often than the "
	                            "switch interval"),
			signs->starved_ns, stall->culprit_thread, stall->culprit_stack,
			stall->start, stall->start + stall->wait_ns, stall->thread });
}

static void *create(void)
{
	struct signs *all = g_new(struct signs, 1);

	*all = (struct signs){ id_array_new(struct thread_signs), id_array_new(uint64_t) };
	return all;
}

static void destroy(void *state)
{
	struct signs *all = state;

	g_array_unref(all->threads);
	g_array_unref(all->overran_at);
	g_free(all);
}

static void on_account(struct analysis *analysis, void *state, const struct hold_account *account)
{
	struct signs *all = state;

	if (!account->again && (hold_is_long(analysis, account) || hold_is_gc_pause(account)))
		OVERRAN_AT(account->hold.resource) = account->hold.end;
}

static void on_wait(struct analysis *analysis, void *state, const struct span *wait)
{
	if (!catalog_is_gil(analysis->catalog, wait->resource))
		return;

	struct signs *all = state;
	struct thread_signs *thread = THREAD_SIGNS(wait->thread);
	uint64_t length = wait->end - wait->start;

	if (wait->flags & SPAN_RETAKEN &&
	    length >= MAX(STARVED_WAIT, 4 * switch_interval_ns(analysis, wait->resource))) {
		thread->starved_waits++;
		thread->starved_ns += length;
	} else if (!(wait->flags & SPAN_REQUESTED) &&
	           GIL_FIGURES(wait->resource)->last_forced_drop > wait->start &&
	           OVERRAN_AT(wait->resource) <= wait->start) {
		if (!thread->convoy_waits++)
			thread->held_before_convoy = THREAD_FIGURES(wait->thread)->holds.sum;
		thread->convoy_ns += length;
	}
}

static bool is_in_convoy(struct analysis *analysis, const struct signs *all, uint32_t id)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);
	const struct thread_signs *signs = THREAD_SIGNS(id);

	return signs->convoy_waits >= CONVOY_WAITS &&
	       signs->convoy_ns >= thread->holds.sum - signs->held_before_convoy &&
	       signs->convoy_ns >= (thread->end - thread->start) / 50;
}

static void find_convoy(struct analysis *analysis, const struct signs *all)
{
	uint32_t worst = 0, victims = 0;
	uint64_t total = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		if (!is_in_convoy(analysis, all, id))
			continue;
		victims++;
		total += THREAD_SIGNS(id)->convoy_ns;
		if (!worst || THREAD_SIGNS(id)->convoy_ns > THREAD_SIGNS(worst)->convoy_ns)
			worst = id;
	}
	if (worst)
		report_convoy(analysis, all, worst, victims, total);
}

static void find_unfairness(struct analysis *analysis, void *state)
{
	const struct signs *all = state;
	const struct stall *stall = blame_worst_starved(analysis);

	find_convoy(analysis, all);
	if (stall && THREAD_SIGNS(stall->thread)->starved_waits)
		report_starvation(analysis, all, stall);
}

const struct rule_family unfair_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_WAIT),
	.shortest_span_ns = CONVOY_WAIT,
	.span = on_wait,
	.account = on_account,
	.finish = find_unfairness,
};
