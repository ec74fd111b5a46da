/* Writing what the hooks see to a GIL's ring. Every call is made under that GIL's mutex. */
#pragma once

#include "preload/common/real.h"
#include "preload/gil/gil.h"

/* After this long a full record comes, which bounds a one-word item's time and refreshes names. */
#define QUICK_SPAN (UINT64_C(1) << 25)

void record_start(struct gil *gil);
/* CPython created the GIL again, for a new interpreter. */
void record_restart(struct gil *gil);

void record_take(struct gil *gil, int tid);
void record_drop(struct gil *gil, int tid);

/* Around one slice of a wait. `*waiter` says who, and is kept by the caller meanwhile. */
void record_wait(struct gil *gil, struct waiter *waiter, bool first_slice);
void record_wake(struct gil *gil, struct waiter *waiter, bool requests_drop);

/*
 * The path of a thread that drops and retakes with nothing new to tell. False when the event needs
 * a full record, or comes more than `pause` after the one before.
 */
static inline bool record_quickly(struct gil *gil, enum ring_tag tag, bool cycles, uint64_t pause)
{
	struct ring_writer *ring = &gil->ring;

	if (ring->head >= gil->quick_limit)
		return false;
	uint64_t now = ring_clock(cycles), elapsed = now - ring->base;
	if (elapsed >= gil->quick_span || (pause < QUICK_SPAN && now - gil->quick_at > pause))
		return false;
	/* The recorder read this memory last, so its CPU has to give the lines back. */
	__builtin_prefetch(&ring->words[ring->head + 64], 1);
	ring->words[ring->head] = elapsed << TAG_BITS | tag;
	gil->quick_at = now;
	gil->held = tag == TAG_TAKE;
	ring_advance(ring, 1);
	return true;
}
