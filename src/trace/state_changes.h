/*
 * The end of state.h: state_apply(). Takes, drops and waits are nearly all of a trace, so they are
 * inline, where a constant observer costs no indirect call. The rest is in state.c.
 */
#pragma once

#define STATE_INLINE static inline __attribute__((always_inline))
#define OBSERVE(member, ...)                                                                       \
	(observer->member ? observer->member(state->context, __VA_ARGS__) : (void)0)

void state_apply_rare(struct state *state, const struct event *event,
                      const struct state_observer *observer);

STATE_INLINE void state_end_hold(struct state *state, struct resource_now *resource,
                                 const struct event *cause, const struct state_observer *observer)
{
	struct thread_now *holder = state_thread(state, resource->holder);

	OBSERVE(hold_ends, resource, holder, cause);
	resource->held = false;
	for (int i = holder->hold_count; i--;)
		if (holder->holds[i] == resource->id)
			holder->holds[i] = holder->holds[--holder->hold_count];
}

STATE_INLINE void state_begin_hold(struct state *state, struct resource_now *resource,
                                   struct thread_now *thread, const struct event *cause,
                                   const struct state_observer *observer)
{
	uint32_t previous = resource->holder;

	if (G_UNLIKELY(thread->hold_count == STATE_HOLDS_MAX))
		state_end_hold(state, state_resource(state, thread->holds[0]), cause, observer);
	if (G_LIKELY(thread->id))
		thread->holds[thread->hold_count++] = resource->id;
	resource->known = resource->held = true;
	resource->holder = thread->id;
	resource->hold_start = resource->held_since = cause->time;
	OBSERVE(hold_begins, resource, thread, previous, cause);
}

STATE_INLINE void state_end_wait(struct state *state, struct thread_now *thread,
                                 struct open_wait *wait, const struct event *cause,
                                 const struct state_observer *observer)
{
	struct resource_now *resource = state_resource(state, wait->resource);

	OBSERVE(thread_changes, thread, cause);
	OBSERVE(wait_ends, resource, thread, wait, cause);
	/* With nobody waiting, a release leaves no event, so the owner can no longer be known. */
	if (!--resource->waiters)
		resource->owned = false;
	for (thread->wait_count--; wait < thread->waits + thread->wait_count; wait++)
		wait[0] = wait[1];
}

STATE_INLINE void state_begin_wait(struct state *state, const struct event *event,
                                   const struct state_observer *observer)
{
	struct thread_now *thread = state_thread(state, event->thread);
	struct open_wait *wait = thread_wait_for(thread, event->resource);
	bool found = event->kind == EVENT_WAITING;

	OBSERVE(thread_changes, thread, event);
	if (G_UNLIKELY(wait && (found || wait->spinning || event->kind == EVENT_SPIN))) {
		wait->spinning = found ? wait->spinning : event->kind == EVENT_SPIN;
		wait->stack = found || !event->value ? wait->stack : event->value;
		return;
	}
	if (G_UNLIKELY(wait || thread->wait_count == STATE_WAITS_MAX))
		state_end_wait(state, thread, wait ?: thread->waits, event, observer);

	struct resource_now *resource = state_resource(state, event->resource);
	wait = &thread->waits[thread->wait_count++];
	*wait = (struct open_wait){
		.resource = event->resource,
		.stack = found ? 0 : event->value,
		.start = event->time,
		.since = found && event->value ? MIN(event->value, event->time) : event->time,
		.found = found,
		.spinning = event->kind == EVENT_SPIN,
	};
	resource->waiters++;
	OBSERVE(wait_begins, resource, thread, wait, event);
}

STATE_INLINE void state_apply(struct state *state, const struct event *event,
                              const struct state_observer *observer)
{
	if (event->kind == EVENT_DROP) {
		struct resource_now *resource = state_resource(state, event->resource);

		if (resource->held)
			state_end_hold(state, resource, event, observer);
	} else if (event->kind == EVENT_TAKE) {
		struct resource_now *resource = state_resource(state, event->resource);
		struct thread_now *thread = state_thread(state, event->thread);
		struct open_wait *wait = thread_wait_for(thread, event->resource);

		if (G_UNLIKELY(resource->held))
			state_end_hold(state, resource, event, observer);
		if (wait)
			state_end_wait(state, thread, wait, event, observer);
		state_begin_hold(state, resource, thread, event, observer);
	} else if (event->kind == EVENT_WAIT && event->thread && event->resource) {
		state_begin_wait(state, event, observer);
	} else if (event->kind == EVENT_WAIT_STACK) {
		struct open_wait *wait =
			thread_wait_for(state_thread(state, event->thread), event->resource);

		if (wait)
			wait->stack = event->value;
	} else if (event->kind != EVENT_HOLD_STACK) {
		state_apply_rare(state, event, observer);
	}
}

/* For a user with no observer. */
void state_follow(struct state *state, const struct event *events, size_t count);
