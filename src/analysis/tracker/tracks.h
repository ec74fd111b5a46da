/* What the tracker's files share: its entries in the state machine, and its way out for spans. */
#pragma once

#include "analysis/tracker.h"
#include "trace/state.h"

enum {
	SPAN_BATCH = 256,
	ENDED_KEPT = 64,
	STACK_MEMO_SIZE = 512,
};

/* In an open wait's flags, beside those of its span. */
enum {
	WAIT_UNCOUNTED = 1 << 14, /* its thread did not pass the filter */
	WAIT_IN_TURN = 1 << 15,
};

/* These three are paths.c's. */
struct replayed_thread {
	uint32_t gil, timed_out_on;
	struct path path;
	uint64_t until, waited_ns, held_ns,
		unknown_ns;    /* how far it is replayed, and its totals then */
	uint64_t worked_ns;    /* since its last wait */
	uint64_t timed_out_ns; /* in a row, on that resource */
};

struct replayed_wake {
	struct path path;
	uint32_t gil;
	uint64_t time;
};

struct replayed_gil {
	struct schedule *schedule;
	bool hopeless; /* it is a server's, or its start or some events are missing */
	uint32_t main_thread;
	struct path whole,
		ended; /* of the main thread, and the longest of the others that have ended */
	uint64_t start, end, ended_at, unknown_ns;
	double cpus;
};

struct thread_track {
	struct thread_now now;

	/* gil.c. The three amounts are time that no stack stands for yet. */
	uint64_t caused, contended, suffered;
	uint32_t last_wait_stack, last_hold_stack, last_gil;
	bool was_asked; /* at its last drop */

	/* times.c */
	uint8_t last_sampled_state; /* of its last sampled wait off the CPU, or 0 */
	bool last_sampled_idle;
	uint64_t counted_until;
	uint64_t busy_since_sample;
	struct thread_time time, given;

	/* chains.c. From `remembered_until` on it has run, up to its open wait if it has one. */
	struct history history;
	uint64_t remembered_until;
	uint64_t runnable_before; /* its runnable time at that moment */
	uint32_t sampled_stack;   /* its latest sample since its last wait */
	uint32_t held_stack;      /* likewise from the GIL's probe */

	/* tasks.c */
	struct thread_tasks *tasks; /* NULL until it runs a loop or marks a span */
	uint32_t chosen_marks;
	uint64_t chosen_until; /* when the last of them ended */

	/* pools.c */
	uint32_t woke, wakes, woke_stack; /* the resource that it last woke others on */
	uint32_t waited_on;

	struct replayed_thread replayed;
};

struct resource_track {
	struct resource_now now;
	const struct resource_traits *traits; /* NULL until classify() */
	bool is_gil, sampled, idle;
	uint8_t kind, state;
	uint32_t stack; /* of the hold */

	/* gil.c */
	bool collecting;
	uint16_t flags; /* of the hold */
	uint32_t counted_waiters;
	uint64_t settled_at;
	uint64_t contended, longest_piece; /* of the hold */
	uint64_t collect_start, collect_end;
	uint64_t retaken_ns;
	struct gil_totals totals;

	/* chains.c: what its holders and owners did while it was waited for. */
	struct history history;
	uint64_t owner_since; /* of the present owner, or when the waiting began */
	uint64_t owner_seen_at;
	uint32_t last_waker, last_woken;

	/* pools.c */
	uint32_t returns, feeds;

	union {
		struct replayed_gil replayed;
		struct replayed_wake replayed_wake; /* of any other resource: its latest */
	};
};

struct stack_memo {
	uint32_t stack, value;
};

struct tracker {
	struct state state;
	const struct catalog *catalog;
	struct tracker_options options;
	uint64_t now;
	bool follows_chains; /* a trace of GILs alone needs no histories */
	bool broken;
	uint64_t broken_since;
	GArray *gil_totals; /* by id */

	/* A thread that is joined has ended by the time that the wait does. */
	struct ended_thread {
		uint32_t id;
		struct history history;
	} ended[ENDED_KEPT];
	unsigned ended_count;
	struct site_memo sites;
	struct stack_memo sampled_before[STACK_MEMO_SIZE]; /* see stack_of_run() */

	size_t count;
	struct span spans[SPAN_BATCH];
};

static inline struct thread_track *thread_track(struct tracker *tracker, uint32_t id)
{
	return (struct thread_track *)state_thread(&tracker->state, id);
}

/* NULL for one that has nothing open, or has ended. */
static inline struct thread_track *thread_track_find(const struct tracker *tracker, uint32_t id)
{
	return id ? now_table_find(&tracker->state.threads, id) : NULL;
}

/* That of an open hold or wait. */
static inline struct resource_track *resource_track_of(const struct tracker *tracker, uint32_t id)
{
	return tracker->state.resources.by_id[id];
}

static inline uint64_t inside(const struct tracker *tracker, uint64_t time)
{
	return CLAMP(time, tracker->options.window.from, tracker->options.window.to);
}

static inline void flush_spans(struct tracker *tracker)
{
	size_t count = tracker->count;

	tracker->count = 0;
	if (count && tracker->options.spans)
		tracker->options.spans(tracker->options.context, tracker->spans, count);
}

/* Cuts a span to the window. False when nothing of it is inside. */
static inline bool cut_span(const struct tracker *tracker, struct span *span)
{
	struct window window = tracker->options.window;

	if (G_LIKELY(span->start >= window.from && span->end <= window.to))
		return true;
	span->start = inside(tracker, span->start);
	span->end = inside(tracker, span->end);
	span->flags |= SPAN_CUT;
	/* It may carry the weight of earlier spans that were inside. */
	return span->start < span->end ||
	       (span->weight && (span->kind == SPAN_WAIT || span->kind == SPAN_BLAME));
}

static inline __attribute__((always_inline)) void emit_span(struct tracker *tracker,
                                                            struct span span)
{
	tracker->spans[tracker->count] = span;
	if (cut_span(tracker, &tracker->spans[tracker->count]) && ++tracker->count == SPAN_BATCH)
		flush_spans(tracker);
}

/* The thread that has it now, as far as that is known; else 0. */
static inline uint32_t present_owner(const struct resource_track *resource)
{
	return resource->now.held    ? resource->now.holder
	       : resource->now.owned ? resource->now.owner
	                             : 0;
}

/* The wait that gives a thread its state: its outermost, and one for a GIL only when alone. */
static inline struct open_wait *ruling_wait(const struct tracker *tracker,
                                            struct thread_track *thread)
{
	struct open_wait *waits = thread->now.waits;

	for (int i = 0; i < thread->now.wait_count; i++)
		if (!resource_track_of(tracker, waits[i].resource)->is_gil)
			return &waits[i];
	return thread->now.wait_count ? waits : NULL;
}

static inline bool wait_is_idle(const struct tracker *tracker, const struct open_wait *wait)
{
	return (resource_track_of(tracker, wait->resource)->idle || wait->flags & SPAN_IDLE) &&
	       !(wait->flags & WAIT_IN_TURN);
}
