/* Runs every family of rules over one analysis. */
#pragma once

#include "analysis/rules/family.h"

struct rules {
	void **states;
	/* What any family has asked for. */
	uint64_t shortest_span_ns[SPAN_KINDS], event_kinds;
};

void rules_init(struct rules *rules);
void rules_deinit(struct rules *rules);

static inline bool rules_want_span(const struct rules *rules, const struct span *span)
{
	return span->end - span->start >= rules->shortest_span_ns[span->kind];
}

static inline bool rules_want_event(const struct rules *rules, const struct event *event)
{
	return rules->event_kinds & KIND_BIT(event->kind % EVENT_KINDS);
}

void rules_span(struct rules *rules, struct analysis *analysis, const struct span *span);
void rules_event(struct rules *rules, struct analysis *analysis, const struct event *event,
                 bool inside);
void rules_work(struct rules *rules, struct analysis *analysis, const struct work *work);
void rules_account(struct rules *rules, struct analysis *analysis,
                   const struct hold_account *account);
/* Fills in the analysis's findings. */
void rules_finish(struct rules *rules, struct analysis *analysis);
