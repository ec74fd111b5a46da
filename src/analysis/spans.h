/*
 * Events to spans. The tracker follows each GIL and thread and gives out a span when it ends, so
 * one thread's spans of one kind come in order and never overlap. Spans are cut to the window.
 */
#pragma once

#include "trace/event.h"
#include "trace/reader.h"

enum span_kind {
	SPAN_HOLD,
	SPAN_WAIT,
	SPAN_RUN,          /* on `cpu`; only with the kernel's switch records */
	SPAN_RUNNABLE,     /* pre-empted, until it ran again; likewise */
	SPAN_HELD_OFF_CPU, /* the part of a hold spent off the CPU; likewise */
	SPAN_COLLECT,      /* the part of a hold over which the collector was seen at work */
	SPAN_GAP,          /* events of `gil` were lost; of every GIL when that is 0 */
	SPAN_BLAME,        /* `thread` held the GIL in `stack` while others waited `weight` ns */
	SPAN_BLOCKED,      /* a wait for anything but a GIL or a CPU */
	SPAN_KINDS,
};

enum span_flag {
	SPAN_REQUESTED = 1, /* a hold that ended on request, or the wait that followed one */
	SPAN_CONTENDED = 2, /* a hold that somebody waited for */
	SPAN_CUT = 4,       /* by the window, a gap or the end, so it may have been longer */
	SPAN_ASLEEP = 8,    /* held off the CPU in a blocking call, not pre-empted */
	SPAN_RETAKEN = 16,  /* a hold taken back past a waiter, or a wait spent mostly on such */
	SPAN_FOLLOWED = 32, /* a hold whose thread had switch records */
	SPAN_IDLE = 64,     /* blocked for want of anything to do */
	SPAN_INNER = 128,   /* a wait inside another, whose time that one covers */
};

/*
 * The probe may let one stack stand for several holds or waits of a few microseconds. Those spans
 * have stack 0, and their time is in the `weight` of the thread's next span of that kind with a
 * stack. So the weights of SPAN_WAIT add up to the total wait, and those of SPAN_BLAME add up to
 * the total wait less hand-over. The weight of a hold is how long somebody waited for it.
 */
struct span {
	uint64_t start, end;
	uint64_t weight;
	uint32_t thread, resource;
	uint32_t stack; /* of a hold, wait or blame; 0 when unknown */
	uint8_t kind, flags;
	uint16_t cpu;

	/* Of SPAN_BLOCKED. The threads are 0 when nobody in the trace is known to be. */
	uint32_t responsible;            /* the owner or waker */
	uint32_t culprit, culprit_stack; /* at the end of the chain, for most of the wait */
	uint8_t state, culprit_state;
};

typedef void span_sink(void *context, const struct span *spans, size_t count);

struct window {
	uint64_t from, to;
};

#define WINDOW_ALL ((struct window){ 0, UINT64_MAX })

struct tracker;

struct tracker *tracker_create(struct window window, span_sink *sink, void *context);
void tracker_destroy(struct tracker *tracker);
/* Spans that these events end reach the sink before it returns. */
void tracker_feed(struct tracker *tracker, const struct event *events, size_t count);
/* Ends every open span at `end`. */
void tracker_finish(struct tracker *tracker, uint64_t end);

/* Gives `sink` the open holds and waits as if cut at `now`, and changes nothing. */
void tracker_peek(const struct tracker *tracker, uint64_t now, span_sink *sink, void *context);
/* How much of the window the thread's open hold has covered by `now`; 0 when it holds nothing. */
uint64_t tracker_open_hold(const struct tracker *tracker, uint32_t thread, uint64_t now);
/* Whether a wait that began inside the window is still open, with its stacks yet to come. */
bool tracker_expects_more(const struct tracker *tracker);

/* From now on, only the waits of threads that pass count. */
void tracker_filter(struct tracker *tracker, bool (*passes)(void *context, uint32_t thread));

/* What no span shows. */
struct gil_totals {
	uint64_t handover_ns; /* waiting while nobody held the GIL */
	uint64_t idle_ns;     /* the time over which that was so */
	uint64_t faults;      /* takes and drops that did not alternate */
};

struct gil_totals tracker_totals(const struct tracker *tracker, uint32_t gil);

/* Feeds `sink` the events that the window needs: some from before it, and some from after. */
void replay_events(struct trace *trace, struct window window, const struct tracker *tracker,
                   event_sink *sink, void *context, void (*progress)(double fraction));
/* Narrows a batch to the events inside the window, and returns their number. */
size_t window_slice(struct window window, const struct event **events, size_t count);

/* Any of the callbacks may be NULL. */
struct replay {
	struct window window;
	span_sink *spans;
	event_sink *events; /* those inside the window */
	void *context;
	void (*progress)(double fraction);
};

/* Reads only the chunks that the window needs. */
void replay_trace(struct trace *trace, const struct replay *replay);
