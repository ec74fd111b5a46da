#include "analysis/tracker/deadlocks.h"

#include "base/units.h"

/* Owners are read from outside, one after another. Over this long, they have all held still. */
#define SETTLED (100 * NS_PER_MS)

enum {
	PATH_MAX_THREADS = 256
};

struct step {
	struct thread_track *thread;
	struct open_wait *wait;
	struct resource_track *resource;
};

static bool is_settled(const struct tracker *tracker, const struct step *step, bool moves_on)
{
	const struct resource_now *resource = &step->resource->now;
	bool old_owner = resource->held || tracker->now - step->resource->owner_seen_at >= SETTLED;

	if (!step->wait->found && tracker->now - step->wait->start < SETTLED)
		return false;
	/* A waiter that is seen as the owner has just got it, unless it took it somewhere else. */
	if (present_owner(step->resource) == step->thread->now.id && !old_owner && !moves_on)
		return resource->owner_stack ? resource->owner_stack != step->wait->stack
		                             : step->wait->found;
	return old_owner || !moves_on;
}

/* Any of a pool's owners may give a slot back, so no one of them decides. */
static bool take_step(struct tracker *tracker, struct thread_track *thread, bool moves_on,
                      struct step *step)
{
	if (!thread || !thread->now.wait_count)
		return false;
	step->thread = thread;
	step->wait = &thread->now.waits[thread->now.wait_count - 1];
	step->resource = resource_track_of(tracker, step->wait->resource);
	return step->resource->kind != RESOURCE_POOL && is_settled(tracker, step, moves_on);
}

static void give_cycle(struct tracker *tracker, const struct step *cycle, int length)
{
	uint64_t formed = 0;

	for (int i = 0; i < length; i++)
		formed = MAX(formed, cycle[i].wait->start);
	for (const struct step *step = cycle; step < cycle + length; step++)
		emit_span(tracker,
		          (struct span){ .start = formed,
		                         .end = tracker->now,
		                         .weight = length,
		                         .thread = step->thread->now.id,
		                         .resource = step->wait->resource,
		                         .stack = step->wait->stack,
		                         .kind = SPAN_DEADLOCK,
		                         .state = step->resource->state,
		                         .responsible = present_owner(step->resource),
		                         .responsible_stack =
		                                 step->resource->now.held
		                                         ? 0
		                                         : step->resource->now.owner_stack });
}

void deadlocks_find(struct tracker *tracker, struct thread_track *thread, bool moves_on)
{
	struct step path[PATH_MAX_THREADS];
	int length = 0, first = 0;

	for (;; length++) {
		if (length == PATH_MAX_THREADS ||
		    !take_step(tracker, thread, moves_on, &path[length]))
			return;
		for (first = 0; path[first].thread != thread;)
			first++;
		if (first < length || path[length].wait->flags & SPAN_DEADLOCKED)
			break;
		thread = thread_track_find(tracker, present_owner(path[length].resource));
	}
	if (first < length)
		give_cycle(tracker, path + first, length - first);
	for (int i = 0; i < length; i++)
		path[i].wait->flags |= SPAN_DEADLOCKED;
}

void deadlocks_find_all(struct tracker *tracker)
{
	GPtrArray *threads = tracker->state.threads.live;

	for (guint i = 0; i < threads->len; i++)
		deadlocks_find(tracker, threads->pdata[i], false);
}
