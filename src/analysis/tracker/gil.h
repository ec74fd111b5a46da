/*
 * Holds of a GIL and waits for it. The number of waiters is integrated over time and charged to the
 * holder's next stack, or to hand-over while nobody holds it, so the sums are exact. This is nearly
 * all of a busy trace, and is inline for tracker.c alone.
 */
#pragma once

#include "analysis/tracker/chains.h"
#include "base/units.h"

/* A shorter wait for the GIL stays part of the run that it interrupts. */
#define GIL_WAIT_WORTH_A_CHAIN (50 * NS_PER_US)

/* Charges the waiting since the GIL's last change. */
static inline void gil_settle(struct tracker *tracker, struct resource_track *gil)
{
	if (!gil->counted_waiters)
		return;

	uint64_t elapsed = inside(tracker, tracker->now) - gil->settled_at;
	gil->settled_at += elapsed;
	if (gil->now.held) {
		struct thread_track *holder = thread_track(tracker, gil->now.holder);
		holder->caused += elapsed * gil->counted_waiters;
		holder->contended += elapsed;
		gil->contended += elapsed;
		gil->flags |= SPAN_CONTENDED;
		gil->retaken_ns += gil->flags & SPAN_RETAKEN ? elapsed : 0;
	} else {
		gil->totals.handover_ns += elapsed * gil->counted_waiters;
		gil->totals.idle_ns += elapsed;
	}
}

static inline void gil_blame(struct tracker *tracker, struct thread_track *thread, uint32_t stack)
{
	uint64_t end = inside(tracker, tracker->now);

	if (thread->caused) {
		emit_span(tracker, (struct span){ .start = end - MIN(end, thread->contended),
		                                  .end = end,
		                                  .weight = thread->caused,
		                                  .thread = thread->now.id,
		                                  .resource = thread->last_gil,
		                                  .stack = stack,
		                                  .kind = SPAN_BLAME });
		if (tracker->follows_chains)
			chains_gil_held(tracker, thread, stack, thread->contended);
	}
	thread->caused = thread->contended = 0;
	thread->last_hold_stack = stack;
}

static inline void gil_collection_ends(struct tracker *tracker, struct resource_track *gil)
{
	if (gil->collecting && gil->collect_end > gil->collect_start)
		emit_span(tracker, (struct span){ .start = gil->collect_start,
		                                  .end = gil->collect_end,
		                                  .thread = gil->now.holder,
		                                  .resource = gil->now.id,
		                                  .kind = SPAN_COLLECT });
	gil->collecting = false;
}

static inline void gil_collecting(struct tracker *tracker, struct resource_track *gil,
                                  bool collecting)
{
	if (!collecting || !gil->now.held || gil->kind == RESOURCE_WORLD) {
		gil_collection_ends(tracker, gil);
		return;
	}
	if (!gil->collecting)
		gil->collect_start = tracker->now;
	gil->collect_end = tracker->now;
	gil->collecting = true;
}

/* Gives out the part of the hold that its holder has spent in its present state off the CPU. */
static inline void gil_off_cpu_ends(struct tracker *tracker, const struct resource_track *gil,
                                    const struct thread_now *holder)
{
	if (holder->cpu_state == EVENT_PREEMPT || holder->cpu_state == EVENT_SLEEP)
		emit_span(tracker,
		          (struct span){ .start = MAX(holder->cpu_since, gil->now.hold_start),
		                         .end = tracker->now,
		                         .thread = holder->id,
		                         .resource = gil->now.id,
		                         .kind = SPAN_HELD_OFF_CPU,
		                         .flags = holder->cpu_state == EVENT_SLEEP ? SPAN_ASLEEP
		                                                                   : 0 });
}

static inline void gil_hold_begins(struct tracker *tracker, struct resource_track *gil,
                                   struct thread_track *holder, uint32_t previous_holder,
                                   const struct event *cause)
{
	/* The time since the drop was hand-over. */
	gil->now.held = false;
	gil_settle(tracker, gil);
	gil->now.held = true;
	if (cause->kind == EVENT_TAKE && gil->counted_waiters && previous_holder == holder->now.id)
		gil->flags |= SPAN_RETAKEN;
	gil->contended = gil->longest_piece = 0;
	holder->last_gil = gil->now.id;
}

static inline void gil_holder_found(struct tracker *tracker, struct resource_track *gil,
                                    struct thread_track *holder)
{
	gil_settle(tracker, gil);

	struct thread_track *unknown = thread_track(tracker, 0);
	holder->last_gil = gil->now.id;
	holder->caused += unknown->caused;
	holder->contended += unknown->contended;
	unknown->caused = unknown->contended = 0;
}

static inline void gil_hold_ends(struct tracker *tracker, struct resource_track *gil,
                                 struct thread_track *holder, const struct event *cause)
{
	bool dropped = cause->kind == EVENT_DROP;

	gil_settle(tracker, gil);
	if (G_UNLIKELY(gil->collecting))
		gil_collection_ends(tracker, gil);
	gil_off_cpu_ends(tracker, gil, &holder->now);
	/* No drop will bring a stack for it. */
	if (G_UNLIKELY(!dropped)) {
		gil_blame(tracker, holder, gil->stack);
		gil->totals.faults += cause->kind == EVENT_TAKE && holder->now.id;
	}
	holder->was_asked = dropped && cause->value;
	holder->time.held_ns +=
		inside(tracker, tracker->now) - inside(tracker, gil->now.hold_start);
	bool followed = holder->now.cpu_state && holder->now.followed_since <= gil->now.hold_start;
	if (holder->now.id)
		emit_span(tracker,
		          (struct span){ .start = gil->now.hold_start,
		                         .end = tracker->now,
		                         .weight = gil->contended,
		                         .thread = holder->now.id,
		                         .resource = gil->now.id,
		                         .stack = gil->stack,
		                         .kind = SPAN_HOLD,
		                         .flags = gil->flags | (dropped ? 0 : SPAN_CUT) |
		                                  (holder->was_asked ? SPAN_REQUESTED : 0) |
		                                  (followed ? SPAN_FOLLOWED : 0) });
}

static inline void gil_hold_stack(struct tracker *tracker, struct resource_track *gil,
                                  struct thread_track *thread, uint32_t stack)
{
	/* A thread's last drop has no frames left, but a sample may have caught it earlier. */
	stack = stack ?: gil->stack;
	gil_settle(tracker, gil);
	if (thread->contended >= gil->longest_piece) {
		gil->longest_piece = thread->contended;
		gil->stack = stack;
	}
	gil_blame(tracker, thread, stack);
}

static inline void gil_wait_begins(struct tracker *tracker, struct resource_track *gil,
                                   struct thread_track *thread, struct open_wait *wait)
{
	if (wait->flags & WAIT_UNCOUNTED)
		return;
	gil_settle(tracker, gil);
	gil->settled_at = inside(tracker, tracker->now);
	gil->counted_waiters++;
	thread->last_gil = gil->now.id;
	wait->mark = gil->retaken_ns;
	wait->flags |= wait->found ? SPAN_CUT : thread->was_asked ? SPAN_REQUESTED : 0;
}

static inline void gil_wait_ends(struct tracker *tracker, struct resource_track *gil,
                                 struct thread_track *thread, const struct open_wait *wait,
                                 const struct event *cause)
{
	uint64_t length = inside(tracker, tracker->now) - inside(tracker, wait->start), weight = 0;
	bool taken = cause->kind == EVENT_TAKE && cause->resource == gil->now.id;
	bool inner = thread->now.wait_count > 1;
	struct cause explained;

	thread->time.gil_wait_ns += length;
	if (tracker->follows_chains && !inner &&
	    tracker->now - wait->start >= GIL_WAIT_WORTH_A_CHAIN)
		chains_wait_ends(tracker, thread, wait,
		                 chains_explain(tracker, wait, 0,
		                                (struct window){ wait->start, tracker->now },
		                                &explained)
		                         ? &explained
		                         : NULL);
	if (wait->flags & WAIT_UNCOUNTED)
		return;
	gil_settle(tracker, gil);
	gil->counted_waiters--;
	thread->suffered += length;
	if (wait->stack || !taken) {
		weight = thread->suffered;
		thread->suffered = 0;
		thread->last_wait_stack = wait->stack;
	}
	emit_span(tracker,
	          (struct span){ .start = wait->start,
	                         .end = tracker->now,
	                         .weight = weight,
	                         .thread = thread->now.id,
	                         .resource = gil->now.id,
	                         .stack = wait->stack,
	                         .kind = SPAN_WAIT,
	                         .state = STATE_GIL,
	                         .flags = wait->flags | (taken ? 0 : SPAN_CUT) |
	                                  (inner ? SPAN_INNER : 0) |
	                                  (gil->retaken_ns - wait->mark > length / 2 ? SPAN_RETAKEN
	                                                                             : 0) });
}

/*
 * A thread's last few holds and waits may have been too brief to be given a stack, and now no later
 * one will bring it. Say it held for 3 us while another waited, and then ended: those 3 us go to
 * the last stack that it had, so that the blame still adds up to the waiting.
 */
static inline void gil_thread_ends(struct tracker *tracker, struct thread_track *thread)
{
	uint64_t end = inside(tracker, tracker->now);

	gil_blame(tracker, thread, thread->last_hold_stack);
	if (thread->suffered)
		emit_span(tracker, (struct span){ .start = end,
		                                  .end = end,
		                                  .weight = thread->suffered,
		                                  .thread = thread->now.id,
		                                  .resource = thread->last_gil,
		                                  .stack = thread->last_wait_stack,
		                                  .kind = SPAN_WAIT,
		                                  .state = STATE_GIL,
		                                  .flags = SPAN_CUT });
}

static inline bool is_plain(const struct event *event, int kind, uint32_t thread, uint32_t gil)
{
	return event->kind == kind && event->thread == thread && event->resource == gil &&
	       !event->value;
}

/*
 * Nearly all of a large trace is one thread dropping and retaking a GIL that nobody else wants,
 * which changes nothing but when its hold began. Returns the last take of such a run.
 */
static inline const struct event *gil_run_alone(struct tracker *tracker, struct resource_track *gil,
                                                const struct event *take, const struct event *end)
{
	uint32_t id = take->thread, gil_id = take->resource;
	struct thread_track *thread = thread_track(tracker, id);
	uint64_t to = tracker->options.window.to, held = 0;
	size_t count = tracker->count;
	uint16_t flags = thread->now.cpu_state ? SPAN_FOLLOWED : 0;

	if (take->time < tracker->options.window.from || !id ||
	    (thread->now.cpu_state && thread->now.cpu_state != EVENT_RUN))
		return take;
	for (; take + 2 < end && count < SPAN_BATCH - 1 && take[1].time <= to &&
	       is_plain(take + 1, EVENT_DROP, id, gil_id) &&
	       is_plain(take + 2, EVENT_TAKE, id, gil_id);
	     take += 2) {
		held += take[1].time - take->time;
		tracker->spans[count++] = (struct span){ .start = take->time,
			                                 .end = take[1].time,
			                                 .thread = id,
			                                 .resource = gil_id,
			                                 .kind = SPAN_HOLD,
			                                 .flags = flags };
	}
	tracker->count = count;
	thread->time.held_ns += held;
	tracker->now = gil->now.hold_start = gil->now.held_since = take->time;
	return take;
}
