#include "analysis/tracker/blocked.h"

#include "analysis/tracker/chains.h"
#include "analysis/tracker/pools.h"

static bool is_in_doubt(const struct tracker *tracker, const struct resource_track *resource)
{
	return pools_is_in_doubt(catalog_resource(tracker->catalog, resource->now.id));
}

/* trio's and gevent's spare threads wait for work by acquiring a plain lock that is already taken.
 */
static bool parks_on_lock(const struct catalog *catalog, uint32_t resource, uint32_t stack)
{
	const struct frame_entry *innermost =
		catalog_frame(catalog, catalog_stack(catalog, stack)->frame);

	return !g_ascii_strcasecmp(catalog_resource(catalog, resource)->type, "lock") &&
	       strstr(innermost->source, "acquire") && !catalog_has_user_code(catalog, stack);
}

void blocked_wait_begins(struct tracker *tracker, struct resource_track *resource,
                         struct thread_track *thread, struct open_wait *wait)
{
	if (resource->now.waiters == 1) {
		resource->owner_since = tracker->now;
		resource->last_woken = 0;
	}
	/* It was woken, but another thread got there first. */
	if (resource->last_woken == thread->now.id)
		resource->last_woken = 0;
	for (int i = 0; i < thread->now.hold_count; i++)
		if (!resource_track_of(tracker, thread->now.holds[i])->is_gil)
			wait->flags |= WAIT_IN_TURN;
	blocked_wait_placed(tracker, resource, thread, wait);
}

void blocked_wait_placed(struct tracker *tracker, struct resource_track *resource,
                         struct thread_track *thread, struct open_wait *wait)
{
	if (is_in_doubt(tracker, resource) && wait->stack)
		pools_wait_begins(tracker, resource, thread, wait->stack);
	if (resource->kind == RESOURCE_LOCK) {
		resource->idle = parks_on_lock(tracker->catalog, resource->now.id, wait->stack);
		resource->state = resource->idle ? STATE_SIGNAL : STATE_LOCK;
	}
	/* A main thread that collects results is as good as joining. */
	if (resource->kind == RESOURCE_FUTURE &&
	    catalog_is_main_thread(tracker->catalog, thread->now.id))
		wait->flags |= SPAN_IDLE;
}

/* Workers often take turns to wait for work, under a lock. Those who queue for that are idle too.
 */
static bool queues_to_wait_for_work(const struct tracker *tracker, const struct span *wait,
                                    const struct cause *owner)
{
	const struct catalog *catalog = tracker->catalog;

	switch (owner->resource ? catalog_resource(catalog, owner->resource)->kind
	                        : RESOURCE_KINDS) {
	case RESOURCE_LISTENER:
		return true;
	case RESOURCE_QUEUE:
	case RESOURCE_POLL:
	case RESOURCE_PIPE:
		return wait->stack && !catalog_has_user_code(catalog, wait->stack) &&
		       !catalog_has_user_code(catalog, owner->stack);
	default:
		return false;
	}
}

static void end_ownership(struct tracker *tracker, struct resource_track *resource, uint32_t owner)
{
	struct span span = { .start = resource->owner_since,
		             .end = tracker->now,
		             .thread = owner,
		             .resource = resource->now.id,
		             .kind = SPAN_OWNED };
	struct cause cause = chains_owner_ends(tracker, resource, owner);

	span.stack = cause.stack;
	span_set_cause(&span, &cause);
	span.flags = queues_to_wait_for_work(tracker, &span, &cause) ? SPAN_IDLE : 0;
	if (resource->now.waiters)
		emit_span(tracker, span);
	/* What it waited for meanwhile looked idle, since nobody knew that it was the owner. */
	struct thread_track *thread = thread_track_find(tracker, owner);
	if (thread && cause.resource && catalog_traits(tracker->catalog, cause.resource)->idle &&
	    !resource->idle && !span.flags)
		thread->time.idle_ns -= MIN(cause.ns, thread->time.idle_ns - thread->given.idle_ns);
}

void blocked_wake(struct tracker *tracker, struct resource_track *resource,
                  const struct event *event)
{
	struct thread_track *waker = event->thread ? thread_track(tracker, event->thread) : NULL;

	resource->last_waker = event->thread;
	resource->last_woken = 0;
	if (!waker)
		return;
	chains_run_ends(tracker, waker, event->value);
	if (resource->traits->shape == SHAPE_OWNED)
		end_ownership(tracker, resource, event->thread);
	else
		resource->owner_since = tracker->now;
	if (is_in_doubt(tracker, resource))
		pools_wake(tracker, resource, waker, event->value);
}

void blocked_owner_seen(struct tracker *tracker, struct resource_track *resource,
                        const struct event *event)
{
	if (resource->now.owned && resource->now.owner == event->thread)
		return;
	if (resource->now.owned)
		end_ownership(tracker, resource, resource->now.owner);
	resource->owner_seen_at = tracker->now;
}

/* `cause` is NULL when nobody is known to be responsible. */
static struct span span_of_wait(struct tracker *tracker, struct thread_track *thread,
                                const struct open_wait *wait, const struct cause *cause)
{
	const struct resource_track *resource = resource_track_of(tracker, wait->resource);
	struct span span = {
		.start = wait->start,
		.end = tracker->now,
		.weight = tracker->now - wait->since,
		.thread = thread->now.id,
		.resource = wait->resource,
		.stack = wait->stack,
		.kind = SPAN_BLOCKED,
		.state = resource->state,
		.flags = (wait->flags & SPAN_DEADLOCKED) |
		         (wait->found ? SPAN_FOUND | SPAN_CUT : 0) |
		         (wait == ruling_wait(tracker, thread) ? 0 : SPAN_INNER) |
		         (resource->now.owned && !resource->now.owner ? SPAN_ORPHANED : 0),
	};

	if (cause)
		span_set_cause(&span, cause);
	if (wait_is_idle(tracker, wait) ||
	    (cause && resource->kind != RESOURCE_POOL && span.state == STATE_LOCK &&
	     queues_to_wait_for_work(tracker, &span, cause)))
		span.flags |= SPAN_IDLE;
	return span;
}

static struct window window_until_now(const struct tracker *tracker, uint64_t start)
{
	return (struct window){ inside(tracker, start), inside(tracker, tracker->now) };
}

struct span blocked_open_wait(struct tracker *tracker, struct thread_track *thread,
                              const struct open_wait *wait)
{
	struct cause cause;
	bool known =
		chains_explain(tracker, wait, 0, window_until_now(tracker, wait->start), &cause);
	struct span span = span_of_wait(tracker, thread, wait, known ? &cause : NULL);

	span.flags |= SPAN_CUT | SPAN_OPEN;
	return span;
}

static uint16_t flags_of_end(const struct tracker *tracker, const struct event *cause)
{
	switch (cause->kind) {
	case EVENT_WOKEN:
	case EVENT_TAKE:
		return 0;
	case EVENT_ABANDON:
		return SPAN_ABANDONED;
	case EVENT_THREAD_END:
	case EVENT_RESOURCE_END:
	case EVENT_RESUME: /* as tracker_finish() sends */
		return SPAN_CUT | (cause->time <= tracker->options.window.to ? SPAN_OPEN : 0);
	default:
		return SPAN_CUT;
	}
}

void blocked_wait_ends(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, const struct open_wait *wait,
                       const struct event *cause)
{
	uint32_t waker = 0;
	struct cause explained;

	if (cause->kind == EVENT_WOKEN)
		waker = cause->value
		                ?: resource->owner_since > wait->start ? resource->last_waker
		                                                       : 0;

	bool known = chains_explain(tracker, wait, waker, window_until_now(tracker, wait->start),
	                            &explained);
	struct span span = span_of_wait(tracker, thread, wait, known ? &explained : NULL);
	span.flags |= flags_of_end(tracker, cause);
	if (!(wait->flags & WAIT_UNCOUNTED))
		emit_span(tracker, span);
	if (!(span.flags & SPAN_INNER))
		chains_wait_ends(tracker, thread, wait, known ? &explained : NULL);
	if (cause->kind == EVENT_WOKEN && resource->traits->shape == SHAPE_OWNED &&
	    !resource->sampled)
		resource->last_woken = thread->now.id;
}

struct span blocked_open_turn(struct tracker *tracker, const struct resource_track *resource)
{
	const struct resource_now *now = &resource->now;
	struct span span = { .start = now->hold_start,
		             .end = tracker->now,
		             .weight = tracker->now - now->held_since,
		             .thread = now->holder,
		             .resource = now->id,
		             .stack = resource->stack,
		             .kind = SPAN_TURN,
		             .flags = SPAN_CUT };
	struct causes causes;

	causes.count = 0;
	tracker_causes(tracker, now->holder, (struct window){ now->hold_start, tracker->now },
	               &causes);
	if (causes.count)
		span_set_cause(&span, causes_largest(&causes));
	return span;
}

void blocked_turn_ends(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *holder, const struct event *cause)
{
	struct span span = blocked_open_turn(tracker, resource);

	span.flags = resource->flags | (cause->kind == EVENT_DROP ? 0 : SPAN_CUT) |
	             (resource->now.waiters ? SPAN_CONTENDED : 0);
	bool stopped = resource->kind == RESOURCE_LOOP && cause->kind == EVENT_DROP &&
	               cause->value == LOOP_STOPPED;
	if (holder->now.id && !stopped)
		emit_span(tracker, span);
	resource->owner_since = resource->now.hold_start;
	if (resource->now.waiters)
		chains_owner_ends(tracker, resource, holder->now.id);
}
