/*
 * What took a thread's time lately. A lock's owner is known only when it lets go, so the waiter's
 * time is explained afterwards, from the owner's history. The past gets coarser with age, which
 * bounds the memory however long a wait lasts.
 */
#pragma once

#include "analysis/spans.h"

struct cause {
	uint64_t ns;
	/* What `thread` itself did: ran in `stack`, or waited there for `resource`. */
	uint32_t thread, stack, resource;
	/* The same, unless it waited for another thread: then the end of that chain. */
	uint32_t culprit, culprit_stack;
	uint8_t state, culprit_state;
	uint32_t site, culprit_site; /* causes are added up by these and `culprit_state` */
};

enum {
	CAUSES_MAX = 8
};

/* The largest few causes of a stretch. Starts with a count of 0. */
struct causes {
	int count;
	struct cause largest[CAUSES_MAX]; /* in no order; each as in its longest piece */
	uint64_t longest_piece[CAUSES_MAX];
};

void causes_add(struct causes *causes, const struct cause *cause);
/* NULL when there is none. */
const struct cause *causes_largest(const struct causes *causes);

/* Starts as zeros. */
struct history {
	struct history_entry *entries;
	uint32_t count, capacity;
};

void history_deinit(struct history *history);
/* `when` comes after all that it holds, and `cause` took `cause->ns` of it. */
void history_add(struct history *history, struct window when, const struct cause *cause);
/* Adds its causes in that stretch, except waits for the resource `ignored`. */
void history_causes(const struct history *history, struct window when, uint32_t ignored,
                    struct causes *causes);

static inline void span_set_cause(struct span *span, const struct cause *cause)
{
	span->responsible = cause->thread;
	span->responsible_stack = cause->stack;
	span->responsible_state = cause->state;
	span->culprit = cause->culprit;
	span->culprit_stack = cause->culprit_stack;
	span->culprit_state = cause->culprit_state;
}
