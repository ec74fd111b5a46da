#include "analysis/tracker/chains.h"

/* Longer chains, and cycles, stop at the thread that they have reached. */
enum {
	CHAIN_MAX = 8
};

static struct cause own_cause(struct tracker *tracker, uint32_t thread, uint32_t stack,
                              enum thread_state state, uint64_t ns)
{
	uint32_t site = catalog_site_memo(tracker->catalog, &tracker->sites, stack);

	return (struct cause){ .ns = ns,
		               .thread = thread,
		               .stack = stack,
		               .culprit = thread,
		               .culprit_stack = stack,
		               .state = state,
		               .culprit_state = state,
		               .site = site,
		               .culprit_site = site };
}

/*
 * A run ends where the thread blocks or releases a lock, which is seldom the line that took the
 * time. Most runs are too short to get a sample, so they follow the last sampled one that ended in
 * the same stack.
 */
static uint32_t stack_of_run(struct tracker *tracker, const struct thread_track *thread,
                             uint32_t at_end)
{
	struct stack_memo *memo = &tracker->sampled_before[at_end % STACK_MEMO_SIZE];

	if (thread->sampled_stack && at_end)
		*memo = (struct stack_memo){ at_end, thread->sampled_stack };
	return thread->sampled_stack ?: at_end && memo->stack == at_end ? memo->value : thread->held_stack ?: at_end;
}

static struct cause cause_of_run(struct tracker *tracker, struct thread_track *thread, uint64_t end,
                                 uint32_t at_end)
{
	uint64_t ns = end - MIN(end, thread->remembered_until);
	/* On a crowded machine, long work is mostly spent queueing, and is still the cause. */
	bool queued = thread->time.ns[STATE_RUNNABLE] - thread->runnable_before > ns - ns / 8;

	return own_cause(tracker, thread->now.id, stack_of_run(tracker, thread, at_end),
	                 queued ? STATE_RUNNABLE : STATE_RUNNING, ns);
}

static void remember(struct thread_track *thread, uint64_t end, const struct cause *cause)
{
	history_add(&thread->history, (struct window){ thread->remembered_until, end }, cause);
	thread->remembered_until = MAX(thread->remembered_until, end);
	thread->runnable_before = thread->time.ns[STATE_RUNNABLE];
}

static void remember_run(struct tracker *tracker, struct thread_track *thread, uint64_t end,
                         uint32_t at_end)
{
	struct cause cause = cause_of_run(tracker, thread, end, at_end);

	remember(thread, end, &cause);
}

void chains_sample(struct tracker *tracker, struct thread_track *thread, uint32_t stack)
{
	if (thread->now.wait_count)
		return;
	thread->sampled_stack = stack;
	remember_run(tracker, thread, tracker->now, 0);
}

void chains_run_ends(struct tracker *tracker, struct thread_track *thread, uint32_t stack)
{
	if (thread->now.wait_count)
		return;
	remember_run(tracker, thread, tracker->now, stack);
	thread->sampled_stack = thread->held_stack = 0;
}

void chains_gil_held(struct tracker *tracker, struct thread_track *thread, uint32_t stack,
                     uint64_t ns)
{
	struct resource_track *gil = now_table_find(&tracker->state.resources, thread->last_gil);
	struct cause cause = own_cause(tracker, thread->now.id, stack, STATE_RUNNING, ns);

	/* A holder that is blocked in native code has a longer chain behind it. */
	if (gil && !thread->now.wait_count)
		history_add(&gil->history,
		            (struct window){ tracker->now - MIN(tracker->now, ns), tracker->now },
		            &cause);
}

static struct cause cause_of_wait(struct tracker *tracker, const struct thread_track *thread,
                                  const struct open_wait *wait, const struct cause *explained,
                                  uint64_t ns)
{
	struct cause cause = own_cause(tracker, thread->now.id, wait->stack,
	                               resource_track_of(tracker, wait->resource)->state, ns);

	cause.resource = wait->resource;
	if (explained) {
		cause.culprit = explained->culprit;
		cause.culprit_stack = explained->culprit_stack;
		cause.culprit_state = explained->culprit_state;
		cause.culprit_site = explained->culprit_site;
	}
	return cause;
}

static uint64_t overlap(struct window when, uint64_t from, uint64_t to)
{
	from = MAX(from, when.from);
	to = MIN(to, when.to);
	return to - MIN(to, from);
}

static bool explain(struct tracker *tracker, const struct open_wait *wait, uint32_t waker,
                    struct window when, int depth, struct cause *cause);

/* `ignored` is what the others wait for: waiting for that too is not what its owner did with it. */
static void add_thread_causes(struct tracker *tracker, uint32_t id, struct window when,
                              uint32_t ignored, int depth, struct causes *causes)
{
	struct thread_track *thread = thread_track_find(tracker, id);

	for (int i = 0; id && !thread && i < ENDED_KEPT; i++)
		if (tracker->ended[i].id == id)
			history_causes(&tracker->ended[i].history, when, ignored, causes);
	if (!thread)
		return;
	history_causes(&thread->history, when, ignored, causes);

	const struct open_wait *wait = ruling_wait(tracker, thread);
	uint64_t run_end = wait ? wait->start : tracker->now;
	struct cause cause = cause_of_run(tracker, thread, run_end, wait ? wait->stack : 0),
		     explained;
	/* A wait that was found in progress also stands for the time before. */
	cause.ns = wait && wait->found ? 0 : overlap(when, thread->remembered_until, run_end);
	causes_add(causes, &cause);
	if (!wait || wait->resource == ignored)
		return;

	bool known = depth < CHAIN_MAX && explain(tracker, wait, 0, when, depth + 1, &explained);
	cause = cause_of_wait(
		tracker, thread, wait, known ? &explained : NULL,
		overlap(when, wait->found ? thread->remembered_until : run_end, UINT64_MAX));
	causes_add(causes, &cause);
}

void tracker_causes(struct tracker *tracker, uint32_t thread, struct window when,
                    struct causes *causes)
{
	tracker->now = MAX(tracker->now, when.to);
	add_thread_causes(tracker, thread, when, 0, 0, causes);
}

struct cause chains_owner_ends(struct tracker *tracker, struct resource_track *resource,
                               uint32_t thread)
{
	struct window when = { resource->owner_since, tracker->now };
	struct causes causes;

	causes.count = 0;
	add_thread_causes(tracker, thread, when, resource->now.id, 0, &causes);
	resource->owner_since = tracker->now;
	if (!causes.count)
		return (struct cause){ .thread = thread };
	history_add(&resource->history, when, causes_largest(&causes));
	return *causes_largest(&causes);
}

static bool explain(struct tracker *tracker, const struct open_wait *wait, uint32_t waker,
                    struct window when, int depth, struct cause *cause)
{
	struct resource_track *resource = resource_track_of(tracker, wait->resource);
	bool signalled = resource->traits->shape == SHAPE_SIGNALLED;
	/* The last thread to be woken has a lock until it wakes the next. */
	uint32_t other = (signalled ? waker : 0) ?: present_owner(resource) ?: resource->last_woken;
	struct causes causes;

	when.from = MAX(when.from, wait->start);
	/* A picture of one moment has waits of no length. */
	when.from -= when.from && when.from == when.to;
	causes.count = 0;
	history_causes(&resource->history, when, 0, &causes);
	if (!signalled) {
		uint64_t since =
			resource->now.held ? resource->now.hold_start : resource->owner_since;
		when.from = MAX(when.from, MIN(since, when.to - 1));
	}
	/* The GIL's own history covers a holder that runs. */
	if (!resource->is_gil || !causes.count ||
	    (thread_track_find(tracker, other) &&
	     thread_track_find(tracker, other)->now.wait_count))
		add_thread_causes(tracker, other, when, wait->resource, depth, &causes);

	if (causes.count)
		*cause = *causes_largest(&causes);
	else if (other || waker)
		*cause = own_cause(tracker, other ?: waker, 0, STATE_UNKNOWN, 0);
	return causes.count || other || waker;
}

bool chains_explain(struct tracker *tracker, const struct open_wait *wait, uint32_t waker,
                    struct window when, struct cause *cause)
{
	return resource_track_of(tracker, wait->resource)->traits->shape != SHAPE_OUTSIDE &&
	       explain(tracker, wait, waker, when, 0, cause);
}

void chains_wait_ends(struct tracker *tracker, struct thread_track *thread,
                      const struct open_wait *wait, const struct cause *explained)
{
	if (!wait->found)
		remember_run(tracker, thread, wait->start, wait->stack);

	struct cause cause =
		cause_of_wait(tracker, thread, wait, explained,
	                      tracker->now - MIN(tracker->now, thread->remembered_until));
	remember(thread, tracker->now, &cause);
	/* Waiting for the GIL interrupts a run without ending it. */
	if (!resource_track_of(tracker, wait->resource)->is_gil)
		thread->sampled_stack = thread->held_stack = 0;
}

void chains_thread_starts(struct tracker *tracker, struct thread_track *thread)
{
	/* A picture of one moment starts its threads at that moment, so they get an instant before.
	 */
	if (!thread->remembered_until && tracker->now)
		thread->remembered_until = tracker->now - 1;
}

void chains_thread_ends(struct tracker *tracker, struct thread_track *thread)
{
	struct ended_thread *place = &tracker->ended[tracker->ended_count++ % ENDED_KEPT];

	if (tracker->follows_chains)
		chains_run_ends(tracker, thread, 0);
	history_deinit(&place->history);
	*place = (struct ended_thread){ thread->now.id, thread->history };
}
