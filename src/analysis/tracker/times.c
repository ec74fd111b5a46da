#include "analysis/tracker/times.h"

#include "analysis/tracker/tasks.h"

/* STATE_COUNT when only the kernel's counters can tell. */
static enum thread_state state_on_cpu(const struct thread_track *thread)
{
	switch (thread->now.cpu_state) {
	case EVENT_RUN:
		return STATE_RUNNING;
	case EVENT_PREEMPT:
		return STATE_RUNNABLE;
	case EVENT_SLEEP:
		return thread->last_sampled_state ?: STATE_UNKNOWN;
	default:
		return STATE_COUNT;
	}
}

/*
 * A recorded wait lasts until its thread runs again, as the program would measure it. A sampled
 * one says only what the thread waits for: the switch records, where there are any, say when.
 */
static enum thread_state present_state(struct tracker *tracker, struct thread_track *thread,
                                       bool *idle)
{
	const struct open_wait *wait = ruling_wait(tracker, thread);

	/* A stopped process waits for nothing else. */
	for (int i = 1; i < thread->now.wait_count; i++)
		if (resource_track_of(tracker, thread->now.waits[i].resource)->kind ==
		    RESOURCE_STOP)
			wait = &thread->now.waits[i];

	const struct resource_track *resource =
		wait ? resource_track_of(tracker, wait->resource) : NULL;
	enum thread_state on_cpu = state_on_cpu(thread);

	*idle = thread->now.cpu_state == EVENT_SLEEP && thread->last_sampled_idle;
	if (!wait)
		return on_cpu;
	thread->time.sampled |= resource->sampled;
	if (wait->spinning || resource->state == STATE_SPINNING) {
		bool overruled = thread->now.cpu_state == EVENT_PREEMPT ||
		                 (resource->sampled && thread->now.cpu_state == EVENT_SLEEP);
		return overruled ? on_cpu : STATE_SPINNING;
	}
	if (resource->sampled) {
		thread->last_sampled_state = resource->state;
		thread->last_sampled_idle = wait_is_idle(tracker, wait);
		if (on_cpu == STATE_RUNNING || on_cpu == STATE_RUNNABLE)
			return on_cpu;
	}
	*idle = wait_is_idle(tracker, wait);
	return resource->state;
}

void times_count_any(struct tracker *tracker, struct thread_track *thread, uint64_t now)
{
	uint64_t until = inside(tracker, now);
	uint64_t elapsed = thread->counted_until ? until - MIN(until, thread->counted_until) : 0;
	bool idle;
	enum thread_state state = present_state(tracker, thread, &idle);

	if (state != STATE_COUNT) {
		elapsed = until - MIN(until, thread->counted_until);
		thread->time.ns[state] += elapsed;
		thread->time.idle_ns += idle ? elapsed : 0;
	}
	if (state == STATE_RUNNING || state == STATE_COUNT)
		thread->busy_since_sample += elapsed;
	thread->counted_until = MAX(until, thread->counted_until);
}

void times_read_counter(struct tracker *tracker, const struct event *event)
{
	if (inside(tracker, event->time) != event->time)
		return;

	struct thread_track *thread = thread_track(tracker, event->thread);
	struct thread_time *time = &thread->time;
	if (event->kind == EVENT_SPIN_TIME) {
		/* The next sample of work does not stand for this time. */
		times_count(tracker, thread, event->time);
		thread->busy_since_sample = 0;
		time->spin_ns += event->value;
		time->sampled = true;
		return;
	}
	*(event->kind == EVENT_CPU_TIME ? &time->cpu_ns : &time->runqueue_ns) += event->value;
	*(event->kind == EVENT_CPU_TIME ? &time->has_cpu_time : &time->has_runqueue) = true;
}

void times_sample(struct tracker *tracker, struct thread_track *thread, const struct event *event)
{
	times_count(tracker, thread, event->time);

	uint64_t busy = thread->busy_since_sample, end = inside(tracker, event->time);
	thread->busy_since_sample = 0;
	if (busy && tasks_is_chosen(tracker, thread) &&
	    (!tracker->options.passes ||
	     tracker->options.passes(tracker->options.context, event->thread)))
		emit_span(tracker, (struct span){ .start = end - MIN(end, busy),
		                                  .end = end,
		                                  .weight = busy,
		                                  .thread = event->thread,
		                                  .stack = event->value,
		                                  .kind = SPAN_SAMPLE });
}

struct thread_time times_so_far(struct tracker *tracker, struct thread_track *thread, uint64_t now)
{
	times_count(tracker, thread, now);

	struct thread_time time = thread->time;
	time.held_ns += tracker_open_hold(tracker, thread->now.id, now);
	for (const struct open_wait *wait = thread->now.waits;
	     wait < thread->now.waits + thread->now.wait_count; wait++)
		if (resource_track_of(tracker, wait->resource)->is_gil)
			time.gil_wait_ns += inside(tracker, now) - inside(tracker, wait->start);
	return time;
}

void times_give(struct tracker *tracker, struct thread_track *thread, uint64_t now)
{
	if (!tracker->options.times || !thread->now.id)
		return;

	struct thread_time time = times_so_far(tracker, thread, now);
	struct thread_time gain = thread_time_since(&time, &thread->given);
	thread->given = time;
	tracker->options.times(tracker->options.context, thread->now.id, &gain);
}

uint64_t tracker_open_hold(const struct tracker *tracker, uint32_t id, uint64_t now)
{
	const struct thread_track *thread = thread_track_find(tracker, id);

	for (int i = 0; thread && i < thread->now.hold_count; i++) {
		const struct resource_track *resource =
			resource_track_of(tracker, thread->now.holds[i]);
		if (resource->is_gil)
			return inside(tracker, now) - inside(tracker, resource->now.hold_start);
	}
	return 0;
}
