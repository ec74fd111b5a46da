#include "output/text/stall_story.h"

#include "analysis/rules/wording.h"
#include "output/text/phrases.h"

/* What the trace says of the time of the wait. */
struct evidence {
	const struct span *wait;
	struct span blocked; /* the same wait, with the trace's own ids of stacks */
	struct sums *runs;   /* on the CPU that was waited for, by thread */
	struct sums *stacks; /* samples, by thread and stack */
};

static void gather(void *context, const struct span *spans, size_t count)
{
	struct evidence *evidence = context;
	const struct span *wait = evidence->wait;

	for (const struct span *span = spans; span < spans + count; span++) {
		if (span->kind == SPAN_BLOCKED && span->thread == wait->thread &&
		    span->resource == wait->resource && span->start < wait->end &&
		    span->end > wait->start)
			evidence->blocked = *span;
		else if (span->kind == SPAN_RUN && span->cpu == wait->cpu)
			sum_add(sums_at(evidence->runs, SUM_KEY(span->thread)),
			        span->end - span->start);
		else if (span->kind == SPAN_SAMPLE || span->kind == SPAN_BLAME)
			sum_add(sums_at(evidence->stacks, SUM_KEY(span->thread, span->stack)),
			        span->end - span->start);
	}
}

static char *gil_story(const struct analysis *analysis, const struct span *wait)
{
	struct stall stall = { .thread = wait->thread, .gil = wait->resource };

	for (size_t i = analysis->stalls->len; i--;)
		if (g_array_index(analysis->stalls, struct stall, i).thread == wait->thread)
			stall = g_array_index(analysis->stalls, struct stall, i);
	/* The trace may have lost its beginning. */
	stall.wait_ns = wait->end - wait->start;
	return phrase_stall(analysis->catalog, &stall);
}

static void append_site(GString *text, const struct analysis *analysis, uint32_t stack)
{
	g_autofree char *site = describe_site(analysis, stack);

	if (stack)
		g_string_append_printf(text, " at %s", site);
}

static void tell_blocked(GString *text, const struct analysis *analysis, const struct span *wait)
{
	const struct catalog *catalog = analysis->catalog;
	enum resource_kind kind = catalog_resource(catalog, wait->resource)->kind;
	g_autofree char *object = describe_object(analysis, wait->resource);
	g_autofree char *chain = describe_chain(analysis, wait);

	if (kind == RESOURCE_STOP) {
		g_string_append(text, " while a signal or a debugger had stopped its process");
		return;
	}
	g_string_append_printf(text, " for %s", object);
	append_site(text, analysis, wait->stack);
	if (wait->responsible)
		g_string_append_printf(
			text, "; %s %s and %s", catalog_thread_name(catalog, wait->responsible),
			kind == RESOURCE_WORLD                            ? "stopped it"
			: kind == RESOURCE_POOL || kind == RESOURCE_QUEUE ? "had a slot"
									  : "held it",
			chain);
	else
		g_string_append(text, "; its owner was not seen");
}

static uint32_t usual_stack(const struct evidence *evidence, uint32_t thread)
{
	g_autoptr(GPtrArray) stacks = sums_ranked(evidence->stacks);

	for (guint i = 0; i < stacks->len; i++)
		if (((const struct sum *)stacks->pdata[i])->key.ids[0] == thread)
			return ((const struct sum *)stacks->pdata[i])->key.ids[1];
	return 0;
}

static void tell_runnable(GString *text, const struct analysis *analysis,
                          const struct evidence *evidence)
{
	const struct span *wait = evidence->wait;
	g_autoptr(GPtrArray) runs = sums_ranked(evidence->runs);
	uint64_t ours = 0;

	for (guint i = 0; i < runs->len; i++)
		ours += ((const struct sum *)runs->pdata[i])->total;
	g_string_append_printf(text, " for CPU %u", wait->cpu);
	if (ours <= (wait->end - wait->start) / 2) {
		g_string_append(text, ", which went to other programs");
		if (json_object_get(catalog_facts(analysis->catalog), "cpu_quota"))
			g_string_append(text, " or was withheld by the CPU quota");
		return;
	}

	uint32_t first = ((const struct sum *)runs->pdata[0])->key.ids[0];
	g_autofree char *who = describe_threads(analysis, first, runs->len);
	g_string_append_printf(text, " while %s ran there", who);
	append_site(text, analysis, usual_stack(evidence, first));
}

static char *loop_story(const struct analysis *analysis, const struct span *stall)
{
	const struct loop_figures *loop = sums_find(analysis->work.loops, SUM_KEY(stall->thread));
	const struct work *turn =
		loop && loop->stalls->len ? &g_array_index(loop->stalls, struct work, 0) : NULL;
	const struct cause *cause = turn ? causes_largest(&turn->causes) : NULL;
	g_autofree char *what = cause ? describe_work_cause(analysis, turn, cause) : NULL;

	return g_strdup_printf("the event loop in %s was blocked for %s%s%s",
	                       catalog_thread_name(analysis->catalog, stall->thread),
	                       format_duration(stall->end - stall->start).text,
	                       what ? ", mostly " : "", what ?: "");
}

char *stall_story(struct trace *trace, const struct span *wait)
{
	g_autoptr(sums_t) runs = sums_create(sizeof(struct sum));
	g_autoptr(sums_t) stacks = sums_create(sizeof(struct sum));
	struct evidence evidence = { wait, { .resource = wait->resource }, runs, stacks };
	struct analysis_options options = { .window = { wait->start, wait->end + 1 },
		                            .spans = gather,
		                            .context = &evidence };
	g_autoptr(analysis_t) analysis = analyse_trace(trace, &options);

	if (wait->kind == SPAN_WAIT)
		return gil_story(analysis, wait);
	if (wait->kind == SPAN_TURN)
		return loop_story(analysis, wait);

	bool sampled =
		catalog_resource(analysis->catalog, wait->resource)->flags & RESOURCE_SAMPLED;
	GString *text = g_string_new(catalog_thread_name(analysis->catalog, wait->thread));
	g_string_append_printf(text, " waited %s%s", sampled ? "about " : "",
	                       format_duration(wait->end - wait->start).text);
	if (wait->kind == SPAN_RUNNABLE)
		tell_runnable(text, analysis, &evidence);
	else
		tell_blocked(text, analysis, &evidence.blocked);
	return g_string_free(text, FALSE);
}
