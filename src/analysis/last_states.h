/* What each thread was doing when the events ended: the picture that a dump shows. */
#pragma once

#include "analysis/figures.h"
#include "trace/event.h"

struct last_state {
	uint32_t thread;
	enum thread_state state;
	bool idle;
	uint32_t resource; /* that it waits for; 0 while it runs */
	uint32_t stack;    /* 0 when unknown */
	uint32_t gil;      /* that it holds, or 0 */
	uint64_t waited;   /* 0 when the wait began before the events did */
};

struct last_owner {
	uint32_t thread; /* 0: it has ended, or a fork left it behind */
	uint32_t stack;  /* in which it took the resource, or 0 */
};

void last_states_create(struct analysis *analysis);
void last_states_destroy(struct analysis *analysis);
/* Takes every SPAN_CUT span. */
void last_states_span(struct analysis *analysis, const struct span *span);
/* Takes EVENT_OWNER, EVENT_WAKE and EVENT_SAMPLE. */
void last_states_event(struct analysis *analysis, const struct event *event);

/*
 * Of the finished analysis: each thread that was still there, or that ended with its process in
 * the middle of a wait. An array of last_state, by process and thread id, for the caller to free.
 */
GArray *last_states_list(const struct analysis *analysis);
/* An array of last_owner, which only for a pool has more than one; NULL when none is known. */
const GArray *last_states_owners(const struct analysis *analysis, uint32_t resource);
