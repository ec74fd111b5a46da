/* gc-pause, where no other thread waited: the collector stopped a loop, a span or a whole job. */
#include "analysis/rules/family.h"
#include "analysis/rules/wording.h"

/* Between the first and the last sample that saw it. */
#define PAUSE (30 * NS_PER_MS)

enum {
	JOB_PAUSES = 3,
	JOB_SHARE = 10, /* one part in so many of the thread's life */
};

struct pauses {
	struct sum sum; /* by thread */
	struct span worst;
	bool stopped_work;
};

/* An interpreter that is ending collects too. By then it runs no code, or only finalizers. */
static bool is_ending(const struct catalog *catalog, uint32_t stack)
{
	while (catalog_stack(catalog, stack)->caller)
		stack = catalog_stack(catalog, stack)->caller;
	return !stack ||
	       g_str_has_suffix(catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->file,
	                        "/weakref.py");
}

static void on_span(struct analysis *analysis, void *threads, const struct span *span)
{
	struct causes causes = { 0 };

	tracker_causes(analysis->tracker, span->thread, (struct window){ span->start, span->end },
	               &causes);
	uint32_t stack = causes.count ? causes_largest(&causes)->stack : 0;
	struct pauses *pauses = sums_at(threads, SUM_KEY(span->thread));
	if (is_ending(analysis->catalog, stack) || !sum_add(&pauses->sum, span->end - span->start))
		return;
	pauses->worst = *span;
	pauses->worst.stack = stack;
}

/* A collection that lost its CPU only looks long. */
static void on_work(struct analysis *analysis, void *threads, const struct work *work)
{
	if (work->collecting_ns >= PAUSE + work->time.ns[STATE_RUNNABLE] &&
	    work_is_collecting(work))
		((struct pauses *)sums_at(threads, SUM_KEY(work->thread)))->stopped_work = true;
}

static bool slows_job(struct analysis *analysis, const struct pauses *pauses)
{
	const struct thread_figures *thread = THREAD_FIGURES(pauses->worst.thread);
	uint64_t total = pauses->sum.total - MIN(pauses->sum.total, thread->runqueue_ns);

	return pauses->sum.count >= JOB_PAUSES &&
	       total >= (thread->end - thread->start) / JOB_SHARE;
}

static void report_pauses(struct analysis *analysis, const struct pauses *pauses)
{
	const struct span *worst = &pauses->worst;
	g_autofree char *where = describe_site(analysis, worst->stack);

	report_finding(
		analysis,
		(struct finding){ .kind = "gc-pause",
	                          .text = g_strdup_printf(
					  "The garbage collector stopped %s %s. The longest pause "
					  "took at least %s, "
					  "and was set off at %s.",
					  catalog_thread_name(analysis->catalog, worst->thread),
					  format_times(pauses->sum.count).text,
					  format_duration(pauses->sum.largest).text, where),
	                          .advice = g_strdup(COLLECTOR_ADVICE),
	                          .cost_ns = pauses->sum.total,
	                          .thread = worst->thread,
	                          .stack = worst->stack,
	                          .start = worst->start,
	                          .end = worst->end,
	                          .victim = worst->thread });
}

static void find_pauses(struct analysis *analysis, void *threads)
{
	g_autoptr(GPtrArray) ranked = sums_ranked(threads);

	for (guint i = 0; i < analysis->findings->len; i++)
		if (g_str_equal(g_array_index(analysis->findings, struct finding, i).kind,
		                "gc-pause"))
			return;
	for (guint i = 0; i < ranked->len; i++) {
		const struct pauses *pauses = ranked->pdata[i];
		if (pauses->sum.count && (pauses->stopped_work || slows_job(analysis, pauses))) {
			report_pauses(analysis, pauses);
			return;
		}
	}
}

static void *create(void)
{
	return sums_create(sizeof(struct pauses));
}

static void destroy(void *threads)
{
	sums_destroy(threads);
}

const struct rule_family lone_collector_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_COLLECT),
	.shortest_span_ns = PAUSE,
	.span = on_span,
	.work = on_work,
	.finish = find_pauses,
};
