#include "analysis/tracker/paths.h"

#include "analysis/tracker/times.h"
#include "topology/cpuset.h"

/* A program that spends more of its path than this in poll() goes at the pace of its clients. */
#define POLLING_SHARE 0.05

/* NULL for a thread that is not being replayed. */
static struct replayed_gil *replay_of(const struct tracker *tracker,
                                      const struct thread_track *thread)
{
	struct resource_track *gil =
		thread->replayed.gil
			? now_table_find(&tracker->state.resources, thread->replayed.gil)
			: NULL;

	return gil && gil->is_gil && !gil->replayed.hopeless ? &gil->replayed : NULL;
}

/* All that the thread has been seen to do that is not work. */
static uint64_t waited_ns(const struct thread_time *time)
{
	uint64_t sum = 0;

	for (int state = STATE_RUNNING + 1; state < STATE_COUNT; state++)
		sum += time->ns[state];
	return sum;
}

static void mark_time(struct tracker *tracker, struct thread_track *thread)
{
	struct thread_time time = times_so_far(tracker, thread, tracker->now);

	thread->replayed.until = tracker->now;
	thread->replayed.waited_ns = waited_ns(&time);
	thread->replayed.held_ns = time.held_ns;
	thread->replayed.unknown_ns = time.ns[STATE_UNKNOWN];
}

void paths_advance(struct tracker *tracker, struct thread_track *thread, uint32_t stack)
{
	struct replayed_gil *gil = replay_of(tracker, thread);
	struct replayed_thread *now = &thread->replayed, before = *now;

	if (!gil)
		return;
	mark_time(tracker, thread);

	uint64_t elapsed = now->until - before.until;
	/* A hold counts whole: a neighbour that slowed it down would slow the replay too. */
	uint64_t work = MAX(elapsed - MIN(elapsed, now->waited_ns - before.waited_ns),
	                    now->held_ns - before.held_ns);
	gil->schedule = gil->schedule ?: schedule_create();
	schedule_add(gil->schedule, now->path.length, now->path.length + work, stack);
	now->path.length += work;
	now->worked_ns += work;
	gil->unknown_ns += now->unknown_ns - before.unknown_ns;
}

void paths_thread_joins(struct tracker *tracker, struct resource_track *gil,
                        struct thread_track *thread, uint32_t starter)
{
	struct thread_track *parent = thread_track_find(tracker, starter);

	if (!gil->replayed.main_thread) {
		gil->replayed.main_thread = thread->now.id;
		gil->replayed.start = tracker->now;
	}
	thread->replayed.gil = gil->now.id;
	thread->replayed.path = gil->replayed.ended;
	if (parent && parent != thread) {
		paths_advance(tracker, parent, 0);
		thread->replayed.path = parent->replayed.path;
	}
	mark_time(tracker, thread);
}

static void catch_up(struct path *path, const struct path *other)
{
	if (other->length > path->length)
		*path = *other;
}

void paths_wait_begins(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, const struct open_wait *wait)
{
	struct replayed_gil *gil = replay_of(tracker, thread);

	if (!gil)
		return;
	gil->hopeless |= wait->found || resource->kind == RESOURCE_LISTENER;
	paths_advance(tracker, thread, 0);
	if (resource->kind == RESOURCE_BARRIER)
		catch_up(&resource->replayed_wake.path, &thread->replayed.path);
}

void paths_wake(struct tracker *tracker, struct resource_track *resource,
                struct thread_track *waker)
{
	struct replayed_thread *thread = &waker->replayed;
	struct replayed_wake *wake = &resource->replayed_wake;

	paths_advance(tracker, waker, 0);
	/* The last to reach a barrier need not be the last in the replay. */
	if (resource->kind == RESOURCE_BARRIER)
		catch_up(&thread->path, &wake->path);
	*wake = (struct replayed_wake){ thread->path, thread->gil, tracker->now };
	if (resource->state == STATE_LOCK) {
		wake->path.locked_ns += thread->worked_ns;
		wake->path.lock = resource->now.id;
	}
}

void paths_wait_ends(struct tracker *tracker, struct resource_track *resource,
                     struct thread_track *thread, const struct open_wait *wait,
                     const struct event *cause)
{
	struct replayed_gil *gil = replay_of(tracker, thread);
	struct replayed_thread *replayed = &thread->replayed;
	const struct replayed_wake *wake = &resource->replayed_wake;
	uint64_t length = tracker->now - wait->start;

	if (!gil)
		return;
	mark_time(tracker, thread);
	replayed->worked_ns = 0;
	if (replayed->timed_out_on != resource->now.id)
		replayed->timed_out_ns = 0;
	replayed->timed_out_on = resource->now.id;

	bool is_threads_end = resource->kind == RESOURCE_JOIN && gil->ended_at >= wait->start;
	if (cause->kind == EVENT_WOKEN &&
	    (is_threads_end || (wake->time >= wait->start && wake->gil == replayed->gil))) {
		/* Time-outs on the way to being woken were one wait, which the replay may cut
		 * short. */
		replayed->path.length -= replayed->timed_out_ns;
		replayed->path.outside_ns -= MIN(replayed->timed_out_ns, replayed->path.outside_ns);
		replayed->timed_out_ns = 0;
		if (wake->time >= wait->start)
			catch_up(&replayed->path, &wake->path);
		/* Joining a thread that has ended leaves no wait, so any join stands for those. */
		if (resource->kind == RESOURCE_JOIN)
			catch_up(&replayed->path, &gil->ended);
		return;
	}
	replayed->path.length += length;
	replayed->path.outside_ns += length;
	replayed->path.polling_ns += resource->kind == RESOURCE_POLL ? length : 0;
	replayed->timed_out_ns += length;
}

static double cpus_allowed(const struct tracker *tracker, const struct thread_track *thread)
{
	g_autoptr(CpuSet) cpus =
		cpuset_parse(catalog_text(tracker->catalog, thread->now.affinity)->text, NULL);
	double quota =
		json_number_value(json_object_get(catalog_facts(tracker->catalog), "cpu_quota"));
	double count = cpus ? hwloc_bitmap_weight(cpus) : 0;

	return quota > 0 ? MIN(quota, count) : count;
}

void paths_thread_ends(struct tracker *tracker, struct thread_track *thread)
{
	struct replayed_gil *gil = replay_of(tracker, thread);

	if (!gil)
		return;
	paths_advance(tracker, thread, 0);
	if (thread->now.id != gil->main_thread) {
		catch_up(&gil->ended, &thread->replayed.path);
		gil->ended_at = tracker->now;
	} else if (!gil->end) {
		gil->whole = thread->replayed.path;
		gil->end = tracker->now;
		gil->cpus = cpus_allowed(tracker, thread);
	}
}

void paths_gil_ends(struct tracker *tracker, struct resource_track *resource)
{
	struct replayed_gil *gil = &resource->replayed;
	struct thread_track *main_thread = thread_track_find(tracker, gil->main_thread);

	if (main_thread)
		paths_thread_ends(tracker, main_thread);

	uint64_t real = gil->end - gil->start;
	/* Time that nothing explains may hide a wait for another thread. */
	if (gil->schedule && !gil->hopeless && gil->whole.length && gil->cpus > 0 &&
	    gil->unknown_ns < real / 4 && gil->whole.polling_ns < POLLING_SHARE * gil->whole.length)
		resource->totals.forecast = schedule_forecast(gil->schedule, tracker->catalog,
		                                              &gil->whole, real, gil->cpus);
	g_clear_pointer(&gil->schedule, schedule_destroy);
}
