#include "analysis/spans.h"

#include "base/array.h"

enum {
	BATCH = 512
};

struct gil_track {
	bool known; /* whether it is held: not before its first event, nor after a gap */
	bool held, collecting, in_gap;
	uint8_t flags; /* of the hold */
	uint32_t holder, waiters, stack;
	uint64_t since, settled_at, gap_since;
	uint64_t contended, longest_piece; /* of the hold */
	uint64_t collect_start, collect_end;
	uint64_t retaken_ns;
	struct gil_totals totals;
};

struct thread_track {
	uint32_t holds, waits_for;
	bool was_asked; /* at its last drop */
	uint8_t wait_flags, cpu_state;
	uint16_t cpu;
	uint32_t wait_stack, last_wait_stack, last_hold_stack, last_gil;
	uint64_t wait_since, retaken_before, cpu_since;
	/* Time that no stack stands for yet. */
	uint64_t caused, contended, suffered;
};

struct tracker {
	struct window window;
	span_sink *sink;
	bool (*passes)(void *context, uint32_t thread);
	void *context;
	GArray *gils, *threads;
	bool broken;
	uint64_t broken_since;
	size_t count;
	struct span spans[BATCH];
};

#define GIL(id) id_array_at(tracker->gils, struct gil_track, id)
#define THREAD(id) id_array_at(tracker->threads, struct thread_track, id)

struct tracker *tracker_create(struct window window, span_sink *sink, void *context)
{
	struct tracker *tracker = g_new0(struct tracker, 1);

	tracker->window = window;
	tracker->sink = sink;
	tracker->context = context;
	tracker->gils = id_array_new(struct gil_track);
	tracker->threads = id_array_new(struct thread_track);
	return tracker;
}

void tracker_destroy(struct tracker *tracker)
{
	g_array_unref(tracker->gils);
	g_array_unref(tracker->threads);
	g_free(tracker);
}

void tracker_filter(struct tracker *tracker, bool (*passes)(void *context, uint32_t thread))
{
	tracker->passes = passes;
}

static inline uint64_t inside(const struct tracker *tracker, uint64_t time)
{
	return CLAMP(time, tracker->window.from, tracker->window.to);
}

static void flush(struct tracker *tracker)
{
	if (tracker->count && tracker->sink)
		tracker->sink(tracker->context, tracker->spans, tracker->count);
	tracker->count = 0;
}

/* Cuts a span to the window. False when nothing of it is inside. */
static inline bool cut(const struct tracker *tracker, struct span *span)
{
	if (G_LIKELY(span->start >= tracker->window.from && span->end <= tracker->window.to))
		return true;
	span->start = inside(tracker, span->start);
	span->end = inside(tracker, span->end);
	span->flags |= SPAN_CUT;
	return span->start < span->end || span->weight;
}

static inline void emit(struct tracker *tracker, struct span span)
{
	if (!cut(tracker, &span))
		return;
	tracker->spans[tracker->count] = span;
	if (++tracker->count == BATCH)
		flush(tracker);
}

/* Charges the waiting since the GIL's last change to its holder, or to hand-over. */
static inline void settle(struct tracker *tracker, struct gil_track *gil, uint64_t time)
{
	if (!gil->waiters)
		return;

	uint64_t elapsed = inside(tracker, time) - gil->settled_at;
	gil->settled_at += elapsed;
	if (gil->held) {
		struct thread_track *holder = THREAD(gil->holder);
		holder->caused += elapsed * gil->waiters;
		holder->contended += elapsed;
		gil->contended += elapsed;
		gil->flags |= SPAN_CONTENDED;
		gil->retaken_ns += gil->flags & SPAN_RETAKEN ? elapsed : 0;
	} else {
		gil->totals.handover_ns += elapsed * gil->waiters;
		gil->totals.idle_ns += elapsed;
	}
}

static void blame(struct tracker *tracker, uint32_t id, uint32_t stack, uint64_t time)
{
	struct thread_track *thread = THREAD(id);
	uint64_t end = inside(tracker, time);

	if (thread->caused)
		emit(tracker, (struct span){ end - MIN(end, thread->contended), end, thread->caused,
		                             id, thread->last_gil, stack, SPAN_BLAME, .flags = 0 });
	thread->caused = thread->contended = 0;
	thread->last_hold_stack = stack;
}

static void end_collection(struct tracker *tracker, struct gil_track *gil, uint32_t id)
{
	if (gil->collecting && gil->collect_end > gil->collect_start)
		emit(tracker, (struct span){ .start = gil->collect_start,
		                             .end = gil->collect_end,
		                             .thread = gil->holder,
		                             .resource = id,
		                             .kind = SPAN_COLLECT });
	gil->collecting = false;
}

/* Gives out the part of the thread's hold that it has spent in its present state off the CPU. */
static void end_off_cpu(struct tracker *tracker, uint32_t id, uint64_t time)
{
	const struct thread_track *thread = THREAD(id);

	if (!thread->holds ||
	    (thread->cpu_state != EVENT_PREEMPT && thread->cpu_state != EVENT_SLEEP))
		return;
	emit(tracker, (struct span){ .start = MAX(thread->cpu_since, GIL(thread->holds)->since),
	                             .end = time,
	                             .thread = id,
	                             .resource = thread->holds,
	                             .kind = SPAN_HELD_OFF_CPU,
	                             .flags = thread->cpu_state == EVENT_SLEEP ? SPAN_ASLEEP : 0 });
}

static inline void end_hold(struct tracker *tracker, struct gil_track *gil, uint32_t id,
                            uint64_t time, uint8_t flags)
{
	struct thread_track *holder = THREAD(gil->holder);

	settle(tracker, gil, time);
	if (G_UNLIKELY(gil->collecting))
		end_collection(tracker, gil, id);
	if (G_UNLIKELY(holder->cpu_state > EVENT_RUN))
		end_off_cpu(tracker, gil->holder, time);
	/* No drop will bring a stack for it. */
	if (G_UNLIKELY(flags & SPAN_CUT))
		blame(tracker, gil->holder, gil->stack, time);
	flags |= holder->cpu_state ? SPAN_FOLLOWED : 0;
	if (gil->holder)
		emit(tracker, (struct span){ gil->since, time, gil->contended, gil->holder, id,
		                             gil->stack, SPAN_HOLD, gil->flags | flags, .cpu = 0 });
	holder->holds = 0;
	holder->was_asked = flags & SPAN_REQUESTED;
	gil->held = false;
}

static inline void start_hold(struct gil_track *gil, struct thread_track *thread,
                              const struct event *event, uint8_t flags)
{
	gil->known = gil->held = true;
	gil->holder = event->thread;
	gil->since = event->time;
	gil->flags = flags;
	gil->contended = gil->longest_piece = gil->stack = 0;
	thread->holds = thread->last_gil = event->resource;
}

static void end_wait(struct tracker *tracker, uint32_t id, uint64_t time, uint8_t flags)
{
	struct thread_track *thread = THREAD(id);
	struct gil_track *gil = GIL(thread->waits_for);
	uint64_t length = inside(tracker, time) - inside(tracker, thread->wait_since), weight = 0;

	settle(tracker, gil, time);
	gil->waiters--;
	if (gil->retaken_ns - thread->retaken_before > length / 2)
		flags |= SPAN_RETAKEN;
	thread->suffered += length;
	if (thread->wait_stack || flags & SPAN_CUT) {
		weight = thread->suffered;
		thread->suffered = 0;
		thread->last_wait_stack = thread->wait_stack;
	}
	emit(tracker,
	     (struct span){ thread->wait_since, time, weight, id, thread->waits_for,
	                    thread->wait_stack, SPAN_WAIT, thread->wait_flags | flags, .cpu = 0 });
	thread->waits_for = thread->wait_stack = 0;
}

static void start_wait(struct tracker *tracker, const struct event *event)
{
	struct thread_track *thread = THREAD(event->thread);
	struct gil_track *gil = GIL(event->resource);

	if (!event->resource ||
	    (tracker->passes && !tracker->passes(tracker->context, event->thread)))
		return;
	if (thread->waits_for)
		end_wait(tracker, event->thread, event->time, SPAN_CUT);
	settle(tracker, gil, event->time);
	gil->settled_at = inside(tracker, event->time);
	gil->waiters++;
	thread->waits_for = thread->last_gil = event->resource;
	thread->wait_since = event->time;
	thread->wait_stack = 0;
	thread->retaken_before = gil->retaken_ns;
	thread->wait_flags = event->kind == EVENT_WAITING ? SPAN_CUT
	                     : thread->was_asked          ? SPAN_REQUESTED
	                                                  : 0;
}

static void end_cpu_state(struct tracker *tracker, uint32_t id, uint64_t time, uint8_t flags)
{
	struct thread_track *thread = THREAD(id);

	end_off_cpu(tracker, id, time);
	if (thread->cpu_state == EVENT_RUN || thread->cpu_state == EVENT_PREEMPT)
		emit(tracker, (struct span){ .start = thread->cpu_since,
		                             .end = time,
		                             .thread = id,
		                             .kind = thread->cpu_state == EVENT_RUN ? SPAN_RUN
		                                                                    : SPAN_RUNNABLE,
		                             .flags = flags,
		                             .cpu = thread->cpu });
	thread->cpu_state = 0;
}

/* What is left was too brief to earn a stack of its own, so the last one stands for it. */
static void pay_debts(struct tracker *tracker, uint32_t id, uint64_t time)
{
	struct thread_track *thread = THREAD(id);
	uint64_t end = inside(tracker, time);

	blame(tracker, id, thread->last_hold_stack, time);
	if (thread->suffered)
		emit(tracker,
		     (struct span){ end, end, thread->suffered, id, thread->last_gil,
		                    thread->last_wait_stack, SPAN_WAIT, SPAN_CUT, .cpu = 0 });
	thread->suffered = 0;
}

static void end_thread(struct tracker *tracker, uint32_t id, uint64_t time)
{
	struct thread_track *thread = THREAD(id);

	if (thread->holds && GIL(thread->holds)->held && GIL(thread->holds)->holder == id) {
		GIL(thread->holds)->known = false;
		end_hold(tracker, GIL(thread->holds), thread->holds, time, SPAN_CUT);
	}
	if (thread->waits_for)
		end_wait(tracker, id, time, SPAN_CUT);
	end_cpu_state(tracker, id, time, SPAN_CUT);
	pay_debts(tracker, id, time);
	*thread = (struct thread_track){ 0 };
}

static void end_gap(struct tracker *tracker, uint32_t id, uint64_t time)
{
	struct gil_track *gil = GIL(id);

	if (gil->in_gap)
		emit(tracker, (struct span){ .start = gil->gap_since,
		                             .end = time,
		                             .resource = id,
		                             .kind = SPAN_GAP });
	gil->in_gap = false;
}

static void forget_gil(struct tracker *tracker, uint32_t id, uint64_t time)
{
	struct gil_track *gil = GIL(id);

	if (gil->held)
		end_hold(tracker, gil, id, time, SPAN_CUT);
	for (uint32_t thread = 0; gil->waiters && thread < tracker->threads->len; thread++)
		if (THREAD(thread)->waits_for == id)
			end_wait(tracker, thread, time, SPAN_CUT);
	end_gap(tracker, id, time);
	gil->known = false;
	gil->holder = 0;
}

static void forget_all(struct tracker *tracker, uint64_t time)
{
	for (uint32_t id = 0; id < tracker->gils->len; id++)
		forget_gil(tracker, id, time);
	for (uint32_t id = 0; id < tracker->threads->len; id++)
		end_thread(tracker, id, time);
	if (tracker->broken)
		emit(tracker, (struct span){ .start = tracker->broken_since,
		                             .end = time,
		                             .kind = SPAN_GAP });
	tracker->broken = false;
}

static void on_holding(struct tracker *tracker, const struct event *event)
{
	struct gil_track *gil = GIL(event->resource);
	struct thread_track *thread = THREAD(event->thread), *unknown = THREAD(0);

	settle(tracker, gil, event->time);
	if (gil->held && !gil->holder) {
		/* Now it is known who has held it all along. */
		gil->holder = event->thread;
		thread->holds = thread->last_gil = event->resource;
		thread->caused += unknown->caused;
		thread->contended += unknown->contended;
		*unknown = (struct thread_track){ 0 };
		return;
	}
	if (gil->held)
		end_hold(tracker, gil, event->resource, event->time, SPAN_CUT);
	start_hold(gil, thread, event, SPAN_CUT);
}

static void on_hold_stack(struct tracker *tracker, const struct event *event)
{
	struct gil_track *gil = GIL(event->resource);
	/* A thread's last drop has no frames left, but a sample may have caught it earlier. */
	uint32_t stack = event->value ?: gil->stack;

	settle(tracker, gil, event->time);
	if (THREAD(event->thread)->contended >= gil->longest_piece) {
		gil->longest_piece = THREAD(event->thread)->contended;
		gil->stack = stack;
	}
	blame(tracker, event->thread, stack, event->time);
}

static void on_collecting(struct tracker *tracker, const struct event *event)
{
	struct gil_track *gil = GIL(event->resource);

	if (!event->value || !gil->held) {
		end_collection(tracker, gil, event->resource);
		return;
	}
	if (!gil->collecting)
		gil->collect_start = event->time;
	gil->collect_end = event->time;
	gil->collecting = true;
}

static void on_other(struct tracker *tracker, const struct event *event)
{
	struct thread_track *thread = THREAD(event->thread);
	struct gil_track *gil = GIL(event->resource);

	switch (event->kind) {
	case EVENT_WAIT:
	case EVENT_WAITING:
		start_wait(tracker, event);
		break;
	case EVENT_ABANDON:
		if (thread->waits_for)
			end_wait(tracker, event->thread, event->time, SPAN_CUT);
		break;
	case EVENT_HOLDING:
		on_holding(tracker, event);
		break;
	case EVENT_HOLD_STACK:
		on_hold_stack(tracker, event);
		break;
	case EVENT_WAIT_STACK:
		thread->wait_stack = event->value;
		break;
	case EVENT_COLLECTING:
		on_collecting(tracker, event);
		break;
	case EVENT_LOST:
	case EVENT_RESOURCE_END:
		forget_gil(tracker, event->resource, event->time);
		gil->in_gap = event->kind == EVENT_LOST;
		gil->gap_since = event->time;
		break;
	case EVENT_FOUND:
		end_gap(tracker, event->resource, event->time);
		break;
	case EVENT_RUN:
	case EVENT_PREEMPT:
	case EVENT_SLEEP:
		end_cpu_state(tracker, event->thread, event->time, 0);
		thread->cpu_state = event->kind;
		thread->cpu_since = event->time;
		thread->cpu = event->kind == EVENT_RUN ? event->value : thread->cpu;
		break;
	case EVENT_THREAD_END:
		end_thread(tracker, event->thread, event->time);
		break;
	case EVENT_SWITCHES_LOST:
		for (uint32_t id = event->thread;
		     id < (event->thread ? event->thread + 1 : tracker->threads->len); id++)
			end_cpu_state(tracker, id, event->time, SPAN_CUT);
		break;
	case EVENT_BREAK:
	case EVENT_RESUME:
		forget_all(tracker, event->time);
		tracker->broken = event->kind == EVENT_BREAK;
		tracker->broken_since = event->time;
		break;
	default:
		break;
	}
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
static const struct event *run_alone(struct tracker *tracker, struct gil_track *gil,
                                     const struct event *take, const struct event *end)
{
	uint32_t thread = take->thread, id = take->resource;
	uint64_t to = tracker->window.to;
	size_t count = tracker->count;

	if (gil->waiters || take->time < tracker->window.from || !thread ||
	    THREAD(thread)->cpu_state > EVENT_RUN)
		return take;
	for (; take + 2 < end && count < BATCH - 1 && take[1].time <= to &&
	       is_plain(take + 1, EVENT_DROP, thread, id) &&
	       is_plain(take + 2, EVENT_TAKE, thread, id);
	     take += 2)
		tracker->spans[count++] = (struct span){ take->time, take[1].time, 0, thread, id, 0,
			                                 SPAN_HOLD,  .flags = 0 };
	tracker->count = count;
	gil->since = take->time;
	return take;
}

void tracker_feed(struct tracker *tracker, const struct event *events, size_t count)
{
	(void)THREAD(0);
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind != EVENT_TAKE && event->kind != EVENT_DROP) {
			on_other(tracker, event);
			continue;
		}
		struct thread_track *thread = THREAD(event->thread);
		struct gil_track *gil = GIL(event->resource);

		if (event->kind == EVENT_DROP) {
			gil->totals.faults +=
				gil->known && (!gil->held || gil->holder != event->thread);
			if (gil->held)
				end_hold(tracker, gil, event->resource, event->time,
				         event->value ? SPAN_REQUESTED : 0);
			continue;
		}
		if (G_UNLIKELY(gil->held)) {
			gil->totals.faults += gil->holder != 0;
			end_hold(tracker, gil, event->resource, event->time, SPAN_CUT);
		}
		if (thread->waits_for)
			end_wait(tracker, event->thread, event->time, 0);
		settle(tracker, gil, event->time);
		start_hold(gil, thread, event,
		           gil->waiters && gil->holder == event->thread ? SPAN_RETAKEN : 0);
		event = run_alone(tracker, gil, event, events + count);
	}
	flush(tracker);
}

void tracker_finish(struct tracker *tracker, uint64_t end)
{
	forget_all(tracker, end);
	flush(tracker);
}

void tracker_peek(const struct tracker *tracker, uint64_t now, span_sink *sink, void *context)
{
	for (uint32_t id = 1; id < tracker->threads->len; id++) {
		const struct thread_track *thread = THREAD(id);
		struct span span = { .end = now, .thread = id, .flags = SPAN_CUT };

		if (!thread->holds && !thread->waits_for)
			continue;
		span.kind = thread->holds ? SPAN_HOLD : SPAN_WAIT;
		span.resource = thread->holds ?: thread->waits_for;
		span.start = thread->holds ? GIL(span.resource)->since : thread->wait_since;
		span.stack = thread->holds ? GIL(span.resource)->stack : 0;
		if (cut(tracker, &span))
			sink(context, &span, 1);
	}
}

uint64_t tracker_open_hold(const struct tracker *tracker, uint32_t thread, uint64_t now)
{
	uint32_t gil = THREAD(thread)->holds;
	return gil ? inside(tracker, now) - inside(tracker, GIL(gil)->since) : 0;
}

bool tracker_expects_more(const struct tracker *tracker)
{
	for (uint32_t id = 1; id < tracker->threads->len; id++)
		if (THREAD(id)->waits_for && THREAD(id)->wait_since < tracker->window.to)
			return true;
	return false;
}

struct gil_totals tracker_totals(const struct tracker *tracker, uint32_t gil)
{
	return GIL(gil)->totals;
}
