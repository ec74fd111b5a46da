#include "analysis/rules/table.h"

/* A family that leaves a cause to another comes after it. */
/* clang-format off */
#define FAMILIES(ROW) \
	ROW(throttled_rules) \
	ROW(overlap_rules) \
	ROW(descheduled_rules) \
	ROW(starved_rules) \
	ROW(busy_wait_rules) \
	ROW(free_threading_rules) \
	ROW(long_hold_rules) \
	ROW(convoy_rules) \
	ROW(starvation_rules) \
	ROW(crowding_rules) \
	ROW(hang_rules) \
	ROW(lock_rules) \
	ROW(lone_collector_rules) \
	ROW(loop_stall_rules) \
	ROW(long_schedule_rules) \
	ROW(worker_rules) \
	/* end of the table */
/* clang-format on */

#define DECLARE(name) extern const struct rule_family name;
#define ADDRESS(name) &(name),

FAMILIES(DECLARE)
static const struct rule_family *const families[] = { FAMILIES(ADDRESS) };

void rules_init(struct rules *rules)
{
	*rules = (struct rules){ .states = g_new0(void *, G_N_ELEMENTS(families)) };
	for (int kind = 0; kind < SPAN_KINDS; kind++)
		rules->shortest_span_ns[kind] = UINT64_MAX;
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
		const struct rule_family *family = families[i];

		rules->states[i] = family->create ? family->create() : NULL;
		rules->event_kinds |= family->event_kinds;
		for (int kind = 0; kind < SPAN_KINDS; kind++)
			if (family->span_kinds & KIND_BIT(kind))
				rules->shortest_span_ns[kind] = MIN(rules->shortest_span_ns[kind],
				                                    family->shortest_span_ns);
	}
}

void rules_deinit(struct rules *rules)
{
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		if (families[i]->destroy)
			families[i]->destroy(rules->states[i]);
	g_free(rules->states);
}

void rules_span(struct rules *rules, struct analysis *analysis, const struct span *span)
{
	/* Holding the GIL or waiting for it is nobody's fault while the process is stopped. */
	if ((span->kind == SPAN_HOLD || span->kind == SPAN_WAIT || span->kind == SPAN_BLAME) &&
	    cpu_was_stopped(analysis, span->thread, span->start))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		if (families[i]->span_kinds & KIND_BIT(span->kind) &&
		    span->end - span->start >= families[i]->shortest_span_ns)
			families[i]->span(analysis, rules->states[i], span);
}

void rules_event(struct rules *rules, struct analysis *analysis, const struct event *event,
                 bool inside)
{
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		if (families[i]->event_kinds & KIND_BIT(event->kind % EVENT_KINDS))
			families[i]->event(analysis, rules->states[i], event, inside);
}

void rules_work(struct rules *rules, struct analysis *analysis, const struct work *work)
{
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		if (families[i]->work)
			families[i]->work(analysis, rules->states[i], work);
}

void rules_account(struct rules *rules, struct analysis *analysis,
                   const struct hold_account *account)
{
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		if (families[i]->account)
			families[i]->account(analysis, rules->states[i], account);
}

static int by_cost(gconstpointer left, gconstpointer right)
{
	const struct finding *a = left, *b = right;
	return b->is_hang - a->is_hang ?: (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

void rules_finish(struct rules *rules, struct analysis *analysis)
{
	/* Every threshold is a time, and a gil-log has none. */
	if (catalog_counts_ticks(analysis->catalog))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		families[i]->finish(analysis, rules->states[i]);
	g_array_sort(analysis->findings, by_cost);
}
