#include "output/view/figures.h"

#include "output/view/names.h"

enum {
	FLAME_STACKS = 1000,
	BLAME_LINES = 20,
};

struct caused {
	uint64_t wait;
	uint32_t stack;
};

GArray *caused_create(const struct catalog *catalog)
{
	GArray *caused = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	return g_array_set_size(caused, MAX(catalog_size(catalog, TABLE_STACK), 1));
}

void caused_add(void *caused, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++)
		if (span->kind == SPAN_BLAME)
			g_array_index((GArray *)caused, uint64_t, span->stack) += span->weight;
}

static int by_wait(const void *a, const void *b)
{
	const struct caused *left = a, *right = b;
	return (left->wait < right->wait) - (left->wait > right->wait);
}

/* Pairs of stack and waiting. Stack -1 stands for all that are too small to list. */
static json_t *flame_json(const GArray *caused, const struct catalog *catalog, json_t *names)
{
	g_autoptr(GArray) sorted = g_array_new(FALSE, FALSE, sizeof(struct caused));
	json_t *list = json_array();
	json_int_t rest = 0;

	for (uint32_t stack = 0; stack < caused->len; stack++) {
		struct caused entry = { g_array_index(caused, uint64_t, stack), stack };
		if (entry.wait)
			g_array_append_val(sorted, entry);
	}
	g_array_sort(sorted, by_wait);
	for (guint i = 0; i < sorted->len; i++) {
		const struct caused *entry = &g_array_index(sorted, struct caused, i);
		if (i >= FLAME_STACKS)
			rest += entry->wait;
		else
			json_array_append_new(
				list, json_pack("[II]",
			                        (json_int_t)names_use(names, catalog, entry->stack),
			                        (json_int_t)entry->wait));
	}
	if (rest)
		json_array_append_new(list, json_pack("[iI]", -1, rest));
	return list;
}

static json_t *stall_json(const struct stall *stall, const struct catalog *catalog, json_t *names)
{
	return json_pack("{sI sI sI sI sI sI sI sI so sb}", NUMBER("gil", stall->gil),
	                 NUMBER("thread", stall->thread), NUMBER("start", stall->start),
	                 NUMBER("wait", stall->wait_ns),
	                 NUMBER("stack", names_use(names, catalog, stall->stack)),
	                 NUMBER("holder", stall->culprit_thread),
	                 NUMBER("holderStack", names_use(names, catalog, stall->culprit_stack)),
	                 NUMBER("held", stall->culprit_ns), "native",
	                 printable_json(catalog_frame(catalog, stall->culprit_native)->function),
	                 "collecting", stall->collecting);
}

static json_t *finding_json(const struct finding *finding)
{
	return json_pack("{ss so so sI sI sI}", "kind", finding->kind, "text",
	                 printable_json(finding->text), "advice", printable_json(finding->advice),
	                 NUMBER("thread", finding->thread), NUMBER("start", finding->start),
	                 NUMBER("end", finding->end));
}

static json_t *blame_json(const struct blame *blame, const struct catalog *catalog, json_t *names)
{
	return json_pack("{sI sI sI}", NUMBER("stack", names_use(names, catalog, blame->stack)),
	                 NUMBER("thread", blame->thread), NUMBER("wait", blame->wait_ns));
}

static json_t *threads_json(const struct analysis *analysis)
{
	json_t *list = json_array();

	for (guint id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(analysis->threads, struct thread_figures, id);
		if (thread->holds.count || thread->waits.count)
			json_array_append_new(list,
			                      json_pack("{sI sI sI sI sI}", NUMBER("thread", id),
			                                NUMBER("takes", thread->takes),
			                                NUMBER("held", thread->holds.sum),
			                                NUMBER("wait", thread->waits.sum),
			                                NUMBER("longest", thread->waits.max)));
	}
	return list;
}

json_t *figures_json(const struct analysis *analysis, const GArray *caused, json_t *names)
{
	const struct catalog *catalog = analysis->catalog;
	json_t *stalls = json_array(), *findings = json_array(), *blame = json_array();

	for (guint i = 0; i < analysis->stalls->len; i++)
		json_array_append_new(stalls,
		                      stall_json(&g_array_index(analysis->stalls, struct stall, i),
		                                 catalog, names));
	for (guint i = 0; i < analysis->findings->len; i++)
		json_array_append_new(findings, finding_json(&g_array_index(analysis->findings,
		                                                            struct finding, i)));
	for (guint i = 0; i < MIN(analysis->blame->len, BLAME_LINES); i++)
		json_array_append_new(blame,
		                      blame_json(&g_array_index(analysis->blame, struct blame, i),
		                                 catalog, names));
	return json_pack("{sI sI sI sI so so so so so}", NUMBER("from", analysis->start),
	                 NUMBER("to", analysis->end), NUMBER("wait", analysis->wait_ns),
	                 NUMBER("handover", analysis->handover_ns), "threads",
	                 threads_json(analysis), "stalls", stalls, "findings", findings, "blame",
	                 blame, "flame", flame_json(caused, catalog, names));
}

json_t *figures_of_range(struct trace *trace, struct window window, json_t *names)
{
	g_autoptr(GArray) caused = caused_create(trace_catalog(trace));
	struct analysis_options options = { .window = window,
		                            .spans = caused_add,
		                            .context = caused };
	g_autoptr(analysis_t) analysis = analyse_trace(trace, &options);

	return figures_json(analysis, caused, names);
}
