/* Hands each change of the state machine to the part of the tracker that it concerns. */
#include "analysis/tracker/blocked.h"
#include "analysis/tracker/deadlocks.h"
#include "analysis/tracker/gil.h"
#include "analysis/tracker/paths.h"
#include "analysis/tracker/pools.h"
#include "analysis/tracker/tasks.h"
#include "analysis/tracker/times.h"
#include "base/array.h"

#define TRACK(type, entry) ((struct type##_track *)(entry))
#define INLINE static inline __attribute__((always_inline))

static void classify(struct tracker *tracker, struct resource_track *resource)
{
	const struct resource_entry *entry = catalog_resource(tracker->catalog, resource->now.id);
	bool in_doubt = pools_is_in_doubt(entry);

	resource->traits = resource_traits(entry->kind);
	resource->kind = MIN(entry->kind, RESOURCE_KINDS);
	resource->is_gil = entry->kind == RESOURCE_GIL;
	resource->sampled = entry->flags & RESOURCE_SAMPLED;
	resource->idle = in_doubt || resource->traits->idle;
	resource->state = in_doubt ? STATE_SIGNAL : resource->traits->state;
	tracker->follows_chains |= !resource->is_gil;
}

INLINE struct resource_track *classified(struct tracker *tracker, struct resource_now *entry)
{
	if (G_UNLIKELY(!TRACK(resource, entry)->traits))
		classify(tracker, TRACK(resource, entry));
	return TRACK(resource, entry);
}

INLINE struct resource_track *resource_of(struct tracker *tracker, const struct event *event)
{
	return classified(tracker, state_resource(&tracker->state, event->resource));
}

/* A thread's first hold or wait tells which GIL is its own. */
INLINE void meet_gil(struct tracker *tracker, struct resource_track *gil, struct thread_now *thread,
                     uint32_t last_holder, const struct event *cause)
{
	if (G_LIKELY(TRACK(thread, thread)->last_gil) || !gil->is_gil)
		return;
	gil->replayed.hopeless |=
		!thread->id || cause->kind == EVENT_WAITING || tracker->options.window.from;
	paths_thread_joins(tracker, gil, TRACK(thread, thread), last_holder);
	TRACK(thread, thread)->last_gil = gil->now.id;
}

INLINE void hold_begins(void *tracker, struct resource_now *entry, struct thread_now *holder,
                        uint32_t previous_holder, const struct event *cause)
{
	struct resource_track *resource = classified(tracker, entry);

	meet_gil(tracker, resource, holder, previous_holder, cause);
	resource->stack = 0;
	resource->flags = cause->kind == EVENT_TAKE ? 0 : SPAN_CUT;
	if (G_LIKELY(resource->is_gil))
		gil_hold_begins(tracker, resource, TRACK(thread, holder), previous_holder, cause);
	else
		chains_run_ends(tracker, TRACK(thread, holder), 0);
	if (G_UNLIKELY(resource->kind == RESOURCE_LOOP))
		tasks_turn_begins(tracker, TRACK(thread, holder));
}

static void holder_found(void *tracker, struct resource_now *entry, struct thread_now *holder,
                         const struct event *cause)
{
	if (TRACK(resource, entry)->is_gil)
		gil_holder_found(tracker, TRACK(resource, entry), TRACK(thread, holder));
}

INLINE void hold_ends(void *tracker, struct resource_now *entry, struct thread_now *holder,
                      const struct event *cause)
{
	if (G_LIKELY(TRACK(resource, entry)->is_gil))
		gil_hold_ends(tracker, TRACK(resource, entry), TRACK(thread, holder), cause);
	else
		blocked_turn_ends(tracker, TRACK(resource, entry), TRACK(thread, holder), cause);
	if (G_UNLIKELY(TRACK(resource, entry)->kind == RESOURCE_LOOP)) {
		gil_collection_ends(tracker, TRACK(resource, entry));
		tasks_turn_ends(tracker, TRACK(resource, entry), TRACK(thread, holder), cause);
	}
}

INLINE void wait_begins(void *context, struct resource_now *entry, struct thread_now *thread,
                        struct open_wait *wait, const struct event *cause)
{
	struct tracker *tracker = context;
	struct resource_track *resource = classified(tracker, entry);

	if (!tasks_is_chosen(tracker, TRACK(thread, thread)) ||
	    (tracker->options.passes &&
	     !tracker->options.passes(tracker->options.context, thread->id)))
		wait->flags |= WAIT_UNCOUNTED;
	meet_gil(tracker, resource, thread, entry->holder, cause);
	if (resource->is_gil) {
		gil_wait_begins(tracker, resource, TRACK(thread, thread), wait);
	} else {
		blocked_wait_begins(tracker, resource, TRACK(thread, thread), wait);
		paths_wait_begins(tracker, resource, TRACK(thread, thread), wait);
	}
}

INLINE void wait_ends(void *tracker, struct resource_now *entry, struct thread_now *thread,
                      struct open_wait *wait, const struct event *cause)
{
	struct resource_track *resource = TRACK(resource, entry);

	if (resource->is_gil) {
		gil_wait_ends(tracker, resource, TRACK(thread, thread), wait, cause);
	} else {
		blocked_wait_ends(tracker, resource, TRACK(thread, thread), wait, cause);
		paths_wait_ends(tracker, resource, TRACK(thread, thread), wait, cause);
	}
}

INLINE void thread_changes(void *tracker, struct thread_now *thread, const struct event *cause)
{
	times_count(tracker, TRACK(thread, thread), cause->time);
}

static void cpu_state_ends(void *tracker, struct thread_now *thread, const struct event *cause)
{
	for (int i = 0; i < thread->hold_count; i++)
		if (resource_track_of(tracker, thread->holds[i])->is_gil)
			gil_off_cpu_ends(tracker, resource_track_of(tracker, thread->holds[i]),
			                 thread);
	if (thread->cpu_state != EVENT_SLEEP)
		emit_span(tracker,
		          (struct span){
				  .start = thread->cpu_since,
				  .end = cause->time,
				  .thread = thread->id,
				  .kind = thread->cpu_state == EVENT_RUN ? SPAN_RUN : SPAN_RUNNABLE,
				  .state = thread->cpu_state == EVENT_RUN ? STATE_RUNNING
		                                                          : STATE_RUNNABLE,
				  .flags = (event_traits[cause->kind].is_switch ? 0 : SPAN_CUT) |
		                           (tasks_is_chosen(tracker, TRACK(thread, thread))
		                                    ? 0
		                                    : SPAN_UNCHOSEN),
				  .cpu = thread->cpu });
}

static void gap_ends(void *tracker, struct resource_now *resource, const struct event *cause)
{
	emit_span(tracker, (struct span){ .start = resource->gap_start,
	                                  .end = cause->time,
	                                  .resource = resource->id,
	                                  .kind = SPAN_GAP });
}

static void thread_ends(void *tracker, struct thread_now *thread, const struct event *cause)
{
	gil_thread_ends(tracker, TRACK(thread, thread));
	tasks_thread_ends(tracker, TRACK(thread, thread));
	paths_thread_ends(tracker, TRACK(thread, thread));
	times_give(tracker, TRACK(thread, thread), cause->time);
	chains_thread_ends(tracker, TRACK(thread, thread));
}

static void resource_ends(void *context, struct resource_now *entry, const struct event *cause)
{
	struct tracker *tracker = context;
	struct resource_track *resource = TRACK(resource, entry);

	history_deinit(&resource->history);
	if (!resource->is_gil)
		return;

	struct gil_totals *totals = id_array_at(tracker->gil_totals, struct gil_totals, entry->id);
	paths_gil_ends(tracker, resource);
	totals->forecast = resource->totals.forecast;
	totals->handover_ns += resource->totals.handover_ns;
	totals->idle_ns += resource->totals.idle_ns;
	totals->faults += resource->totals.faults;
}

static const struct state_observer observer = {
	hold_begins, holder_found,   hold_ends,         wait_begins,
	wait_ends,   thread_changes, cpu_state_ends,    gap_ends,
	thread_ends, resource_ends,  tasks_mark_begins, tasks_mark_ends,
};

struct tracker *tracker_create(const struct catalog *catalog, const struct tracker_options *options)
{
	struct tracker *tracker = g_new0(struct tracker, 1);

	tracker->catalog = catalog;
	tracker->options = *options;
	tracker->gil_totals = id_array_new(struct gil_totals);
	state_init(&tracker->state, sizeof(struct thread_track), sizeof(struct resource_track),
	           tracker);
	tracker->state.mark_size = sizeof(struct mark_track);
	return tracker;
}

void tracker_destroy(struct tracker *tracker)
{
	GPtrArray *threads = tracker->state.threads.live,
		  *resources = tracker->state.resources.live;

	for (guint i = 0; i < threads->len; i++) {
		history_deinit(&TRACK(thread, threads->pdata[i])->history);
		tasks_thread_deinit(threads->pdata[i]);
	}
	for (guint i = 0; i < resources->len; i++)
		resource_ends(tracker, resources->pdata[i], NULL);
	for (int i = 0; i < ENDED_KEPT; i++)
		history_deinit(&tracker->ended[i].history);
	state_deinit(&tracker->state);
	g_array_unref(tracker->gil_totals);
	g_free(tracker);
}

static void note_break(struct tracker *tracker, const struct event *event)
{
	if (tracker->broken)
		emit_span(tracker, (struct span){ .start = tracker->broken_since,
		                                  .end = event->time,
		                                  .kind = SPAN_GAP });
	tracker->broken = event->kind == EVENT_BREAK;
	tracker->broken_since = event->time;
}

/* What the state machine does not follow, or is about to forget. */
static void look_at_rare(struct tracker *tracker, const struct event *event)
{
	switch (event->kind) {
	case EVENT_TASK:
	case EVENT_LATE:
		tasks_event(tracker, event);
		break;
	case EVENT_COLLECTING:
		/* A loop is sampled for this in case its GIL is off. */
		if (!resource_of(tracker, event)->is_gil &&
		    tracker_open_hold(tracker, event->thread, event->time))
			break;
		if (event->value)
			tasks_collecting(tracker, resource_of(tracker, event));
		gil_collecting(tracker, resource_of(tracker, event), event->value);
		break;
	case EVENT_WAKE:
		blocked_wake(tracker, resource_of(tracker, event), event);
		if (!resource_of(tracker, event)->is_gil)
			paths_wake(tracker, resource_of(tracker, event),
			           thread_track(tracker, event->thread));
		break;
	case EVENT_OWNER:
		blocked_owner_seen(tracker, resource_of(tracker, event), event);
		break;
	case EVENT_SAMPLE:
		tracker->follows_chains = true;
		times_sample(tracker, thread_track(tracker, event->thread), event);
		paths_advance(tracker, thread_track(tracker, event->thread), event->value);
		chains_sample(tracker, thread_track(tracker, event->thread), event->value);
		break;
	case EVENT_THREAD_START:
		times_count(tracker, thread_track(tracker, event->thread), event->time);
		chains_thread_starts(tracker, thread_track(tracker, event->thread));
		break;
	case EVENT_CPU_TIME:
	case EVENT_RUNQUEUE_TIME:
	case EVENT_SPIN_TIME:
		times_read_counter(tracker, event);
		break;
	case EVENT_WOKEN:
	case EVENT_ABANDON:
	case EVENT_THREAD_END:
		deadlocks_find(tracker, thread_track_find(tracker, event->thread),
		               event->kind == EVENT_WOKEN);
		break;
	case EVENT_LOST:
		if (resource_of(tracker, event)->is_gil)
			resource_of(tracker, event)->replayed.hopeless = true;
		break;
	case EVENT_RESOURCE_END:
		if (resource_of(tracker, event)->now.waiters)
			deadlocks_find_all(tracker);
		break;
	case EVENT_BREAK:
	case EVENT_RESUME:
		deadlocks_find_all(tracker);
		note_break(tracker, event);
		break;
	default:
		break;
	}
}

INLINE void note_hold_stack(struct tracker *tracker, const struct event *event)
{
	struct resource_track *resource = resource_of(tracker, event);
	struct thread_track *thread = thread_track(tracker, event->thread);

	thread->held_stack = event->value;
	if (resource->is_gil)
		gil_hold_stack(tracker, resource, thread, event->value);
	else
		resource->stack = event->value;
}

static void note_wait_stack(struct tracker *tracker, const struct event *event)
{
	struct thread_track *thread = thread_track(tracker, event->thread);
	struct open_wait *wait = thread_wait_for(&thread->now, event->resource);

	if (wait && !resource_track_of(tracker, wait->resource)->is_gil)
		blocked_wait_placed(tracker, resource_track_of(tracker, wait->resource), thread,
		                    wait);
}

void tracker_feed(struct tracker *tracker, const struct event *events, size_t count)
{
	for (const struct event *event = events, *end = events + count; event < end; event++) {
		tracker->now = event->time;
		if (event->kind == EVENT_DROP) {
			struct resource_track *resource = resource_of(tracker, event);
			resource->totals.faults +=
				resource->now.known &&
				(!resource->now.held || resource->now.holder != event->thread);
			state_apply(&tracker->state, event, &observer);
		} else if (event->kind == EVENT_TAKE) {
			state_apply(&tracker->state, event, &observer);
			struct resource_track *resource =
				resource_track_of(tracker, event->resource);
			if (!resource->counted_waiters && resource->is_gil)
				event = gil_run_alone(tracker, resource, event, end);
		} else if (event->kind == EVENT_HOLD_STACK) {
			note_hold_stack(tracker, event);
		} else if (event->kind == EVENT_WAIT_STACK) {
			state_apply(&tracker->state, event, &observer);
			if (tracker->follows_chains)
				note_wait_stack(tracker, event);
		} else {
			if (event->kind != EVENT_WAIT)
				look_at_rare(tracker, event);
			state_apply(&tracker->state, event, &observer);
		}
	}
	flush_spans(tracker);
}

void tracker_finish(struct tracker *tracker, uint64_t end)
{
	tracker_feed(tracker,
	             &(struct event){ .time = MAX(end, tracker->now), .kind = EVENT_RESUME }, 1);
}

static struct span open_hold(struct tracker *tracker, const struct resource_track *resource)
{
	if (!resource->is_gil)
		return blocked_open_turn(tracker, resource);
	return (struct span){ .start = resource->now.hold_start,
		              .end = tracker->now,
		              .thread = resource->now.holder,
		              .resource = resource->now.id,
		              .stack = resource->stack,
		              .kind = SPAN_HOLD,
		              .flags = SPAN_CUT };
}

static struct span open_wait(struct tracker *tracker, struct thread_track *thread,
                             const struct open_wait *wait)
{
	if (!resource_track_of(tracker, wait->resource)->is_gil)
		return blocked_open_wait(tracker, thread, wait);
	return (struct span){ .start = wait->start,
		              .end = tracker->now,
		              .thread = thread->now.id,
		              .resource = wait->resource,
		              .stack = wait->stack,
		              .kind = SPAN_WAIT,
		              .state = STATE_GIL,
		              .flags = SPAN_CUT | (wait->flags & SPAN_DEADLOCKED) |
		                       (thread->now.wait_count > 1 ? SPAN_INNER : 0) };
}

void tracker_peek(struct tracker *tracker, uint64_t now, span_sink *sink, void *context)
{
	GPtrArray *threads = tracker->state.threads.live;

	tracker->now = MAX(tracker->now, now);
	deadlocks_find_all(tracker);
	flush_spans(tracker);
	for (guint i = 0; i < threads->len; i++) {
		struct thread_track *thread = threads->pdata[i];
		struct span spans[STATE_HOLDS_MAX + STATE_WAITS_MAX];
		size_t count = 0;

		for (int hold = 0; hold < thread->now.hold_count; hold++) {
			spans[count] = open_hold(
				tracker, resource_track_of(tracker, thread->now.holds[hold]));
			count += cut_span(tracker, &spans[count]);
		}
		for (const struct open_wait *wait = thread->now.waits;
		     wait < thread->now.waits + thread->now.wait_count; wait++) {
			spans[count] = open_wait(tracker, thread, wait);
			spans[count].flags |= wait->flags & WAIT_UNCOUNTED ? SPAN_UNCHOSEN : 0;
			count += cut_span(tracker, &spans[count]);
		}
		if (count)
			sink(context, spans, count);
	}
}

void tracker_give_times(struct tracker *tracker, uint64_t now)
{
	GPtrArray *threads = tracker->state.threads.live;

	for (guint i = 0; i < threads->len; i++)
		times_give(tracker, threads->pdata[i], now);
}

struct thread_time tracker_time(struct tracker *tracker, uint32_t id, uint64_t now)
{
	struct thread_track *thread = thread_track_find(tracker, id);

	return thread ? times_so_far(tracker, thread, now) : (struct thread_time){ 0 };
}

uint32_t tracker_owner(const struct tracker *tracker, uint32_t id)
{
	const struct resource_track *resource = now_table_find(&tracker->state.resources, id);

	return resource ? present_owner(resource) ?: resource->last_woken : 0;
}

bool tracker_expects_more(const struct tracker *tracker)
{
	GPtrArray *threads = tracker->state.threads.live;

	for (guint i = 0; i < threads->len; i++) {
		const struct thread_now *thread = threads->pdata[i];
		for (const struct open_wait *wait = thread->waits;
		     wait < thread->waits + thread->wait_count; wait++)
			if (wait->start < tracker->options.window.to &&
			    !(wait->flags & WAIT_UNCOUNTED) &&
			    (!wait->stack || !wait_is_idle(tracker, wait)))
				return true;
	}
	return false;
}

struct gil_totals tracker_totals(const struct tracker *tracker, uint32_t gil)
{
	return *id_array_at(tracker->gil_totals, struct gil_totals, gil);
}
