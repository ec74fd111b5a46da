/*
 * Events to spans and times. The tracker observes the state machine (trace/state.h), adds up each
 * thread's time, and follows each wait to the thread and line responsible.
 */
#pragma once

#include "analysis/forecast.h"
#include "analysis/spans.h"
#include "analysis/thread_time.h"
#include "analysis/tracker/history.h"
#include "analysis/work.h"
#include "trace/catalog.h"
#include "trace/event.h"

/* Any of the callbacks may be NULL. */
struct tracker_options {
	struct window window;
	span_sink *spans;
	/* Gets what a thread's time has gained, at its end and at each tracker_give_times(). */
	void (*times)(void *context, uint32_t thread, const struct thread_time *gain);
	/* Only the waits of threads that pass are counted and given out. */
	bool (*passes)(void *context, uint32_t thread);
	void *context;
	work_sink *work; /* gets each turn of a loop and each marked span, in no exact order */
	/* If set, the values of the only marked spans to give out, and to count waits inside. */
	GHashTable *chosen_marks;
};

struct tracker;

struct tracker *tracker_create(const struct catalog *catalog,
                               const struct tracker_options *options);
void tracker_destroy(struct tracker *tracker);
/* Spans that these events end reach the sink before it returns. */
void tracker_feed(struct tracker *tracker, const struct event *events, size_t count);
/* Ends every open span at `end`. */
void tracker_finish(struct tracker *tracker, uint64_t end);

/* The questions below are as of the last event fed, and `now` is no earlier than that. */

/*
 * Gives `sink` the open holds, waits and turns as if cut at `now`. A deadlock among them goes to
 * the tracker's own sink, once.
 */
void tracker_peek(struct tracker *tracker, uint64_t now, span_sink *sink, void *context);
/* Likewise the open turns of loops, once they have lasted some milliseconds. */
void tracker_peek_turns(struct tracker *tracker, uint64_t now, work_sink *sink, void *context);
void tracker_give_times(struct tracker *tracker, uint64_t now);
/* A thread's time inside the window so far. All zero once the thread has ended. */
struct thread_time tracker_time(struct tracker *tracker, uint32_t thread, uint64_t now);
/* Adds what took the thread's time in a stretch that ends at most at the present. */
void tracker_causes(struct tracker *tracker, uint32_t thread, struct window when,
                    struct causes *causes);
/* The thread that holds or owns it, as far as that is known; else 0. */
uint32_t tracker_owner(const struct tracker *tracker, uint32_t resource);
/* How much of the window the thread's open hold of a GIL has covered; 0 when it has none. */
uint64_t tracker_open_hold(const struct tracker *tracker, uint32_t thread, uint64_t now);
/* Whether a wait that began inside the window is still open, with its explanation yet to come. */
bool tracker_expects_more(const struct tracker *tracker);

/* What no span shows. */
struct gil_totals {
	uint64_t handover_ns; /* waiting while nobody held the GIL */
	uint64_t idle_ns;     /* the time over which that was so */
	uint64_t faults;      /* takes and drops that did not alternate */
	struct forecast forecast;
};

/* After tracker_finish(). */
struct gil_totals tracker_totals(const struct tracker *tracker, uint32_t gil);
