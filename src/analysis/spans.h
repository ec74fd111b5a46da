/*
 * Spans: stretches of time with one meaning, which the tracker (tracker.h) makes from events. A
 * span is given out when it ends, cut to the window. One thread's spans of one kind come in order,
 * and overlap only where SPAN_INNER says so.
 */
#pragma once

#include <glib.h>

#include "trace/resource.h"

enum span_kind {
	SPAN_HOLD,         /* of a GIL */
	SPAN_WAIT,         /* for a GIL */
	SPAN_RUN,          /* on `cpu`; only with the kernel's switch records */
	SPAN_RUNNABLE,     /* pre-empted, until it ran again; likewise */
	SPAN_HELD_OFF_CPU, /* the part of a hold spent off the CPU; likewise */
	SPAN_COLLECT,      /* the part of a hold over which the collector was seen at work */
	SPAN_GAP,          /* events of `resource` were lost; of every one when that is 0 */
	SPAN_BLAME,        /* `thread` held the GIL in `stack` while others waited `weight` ns */
	/* A wait for anything but a GIL or a CPU. weight: how long it had lasted, uncut. */
	SPAN_BLOCKED,
	/* A hold of anything but a GIL: a loop's turn, a stopped world. weight: likewise. */
	SPAN_TURN,
	/* `thread` owned `resource` while others waited for it, and was mostly in `stack`. */
	SPAN_OWNED,
	/* `thread` was seen to run in `stack`, which stands for `weight` ns without a wait. */
	SPAN_SAMPLE,
	/*
	 * `thread` waits in `stack` for `resource`, which `responsible` took in
	 * `responsible_stack`. A cycle's spans come together, each followed by that of its owner.
	 * weight: their number.
	 */
	SPAN_DEADLOCK,
	SPAN_MARK, /* one that the program marked, named by `resource`; these overlap freely */
	SPAN_KINDS,
};

enum span_flag {
	SPAN_REQUESTED = 1,   /* a hold that ended on request, or the wait that followed one */
	SPAN_CONTENDED = 2,   /* a hold that somebody waited for */
	SPAN_CUT = 4,         /* by the window, a gap or the end, so it may have been longer */
	SPAN_ASLEEP = 8,      /* held off the CPU in a blocking call, not pre-empted */
	SPAN_RETAKEN = 16,    /* a hold taken back past a waiter, or a wait spent mostly on such */
	SPAN_FOLLOWED = 32,   /* a hold with switch records all through it */
	SPAN_IDLE = 64,       /* blocked for want of anything to do */
	SPAN_INNER = 128,     /* a wait inside another, whose time that one covers */
	SPAN_UNCHOSEN = 8192, /* an open wait, or one for a CPU, that the options leave out */
	/* The rest are of SPAN_BLOCKED. */
	SPAN_OPEN = 256,        /* still going on when its thread or the recording ended */
	SPAN_FOUND = 512,       /* began before its first event, maybe long before */
	SPAN_ABANDONED = 1024,  /* timed out or was interrupted */
	SPAN_ORPHANED = 2048,   /* its owner has ended, or a fork left it behind */
	SPAN_DEADLOCKED = 4096, /* in a cycle, or waiting for a thread that is */
};

/*
 * The probe may let one stack stand for several holds of the GIL or waits for it, of a few
 * microseconds each. Those spans have stack 0, and their time is in the `weight` of the thread's
 * next span of that kind with a stack. So the weights of SPAN_WAIT add up to the total wait, and
 * those of SPAN_BLAME add up to the total wait less hand-over. The weight of a hold is how long
 * somebody waited for it.
 */
struct span {
	uint64_t start, end;
	uint64_t weight;
	uint32_t thread, resource;
	uint32_t stack; /* 0 when unknown */
	uint8_t kind;
	uint8_t state; /* of its thread, in a wait of any kind */
	uint16_t flags, cpu;

	/*
	 * Of SPAN_BLOCKED and SPAN_TURN: what took most of its time. `responsible` is the owner or
	 * waker, or for a turn its own thread. If that was itself waiting for another thread,
	 * `culprit` is at the end of the chain; else the two are the same. Both are 0 when nobody
	 * is known to be.
	 */
	uint8_t responsible_state, culprit_state;
	uint32_t responsible, responsible_stack;
	uint32_t culprit, culprit_stack;
};

/* The last stack that is known along the chain. */
static inline uint32_t span_culprit_stack(const struct span *span)
{
	return span->culprit_stack ?: span->responsible_stack;
}

typedef void span_sink(void *context, const struct span *spans, size_t count);

struct window {
	uint64_t from, to;
};

#define WINDOW_ALL ((struct window){ 0, UINT64_MAX })
