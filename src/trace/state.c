#include "trace/state.h"

#include <string.h>

/* What the entries of both tables start with. */
struct entry_head {
	uint32_t id, index;
};

G_STATIC_ASSERT(offsetof(struct thread_now, index) == offsetof(struct entry_head, index));
G_STATIC_ASSERT(offsetof(struct resource_now, index) == offsetof(struct entry_head, index));

static void now_table_init(struct now_table *table, size_t entry_size)
{
	*table = (struct now_table){ .entry_size = entry_size,
		                     .live = g_ptr_array_new_with_free_func(g_free) };
}

static void now_table_deinit(struct now_table *table)
{
	g_ptr_array_unref(table->live);
	g_free(table->by_id);
}

void *now_table_add(struct now_table *table, uint32_t id)
{
	if (id >= table->capacity) {
		uint32_t capacity = id + id / 2 + 16;

		table->by_id = g_renew(void *, table->by_id, capacity);
		memset(table->by_id + table->capacity, 0,
		       (capacity - table->capacity) * sizeof(void *));
		table->capacity = capacity;
	}
	struct entry_head *entry = table->by_id[id] = g_malloc0(table->entry_size);
	*entry = (struct entry_head){ id, table->live->len };
	g_ptr_array_add(table->live, entry);
	return entry;
}

static void now_table_remove(struct now_table *table, uint32_t id)
{
	const struct entry_head *entry = table->by_id[id];
	struct entry_head *last = table->live->pdata[table->live->len - 1];

	last->index = entry->index;
	table->by_id[id] = NULL;
	g_ptr_array_remove_index_fast(table->live, entry->index);
}

guint hash_mark_value(gconstpointer value)
{
	return GPOINTER_TO_SIZE(value) ^ GPOINTER_TO_SIZE(value) >> 32;
}

void state_init(struct state *state, size_t thread_size, size_t resource_size, void *context)
{
	now_table_init(&state->threads, MAX(thread_size, sizeof(struct thread_now)));
	now_table_init(&state->resources, MAX(resource_size, sizeof(struct resource_now)));
	state->marks = g_hash_table_new_full(hash_mark_value, NULL, NULL, g_free);
	state->mark_size = sizeof(struct mark_now);
	state->context = context;
}

void state_deinit(struct state *state)
{
	now_table_deinit(&state->threads);
	now_table_deinit(&state->resources);
	g_hash_table_unref(state->marks);
}

static void begin_mark(struct state *state, const struct event *event,
                       const struct state_observer *observer)
{
	void *key = GSIZE_TO_POINTER(event->value);

	if (!event->thread || g_hash_table_size(state->marks) == STATE_MARKS_MAX ||
	    g_hash_table_contains(state->marks, key))
		return;
	struct mark_now *mark = g_malloc0(state->mark_size);
	*mark = (struct mark_now){ event->value, event->time, event->thread, event->resource };
	g_hash_table_insert(state->marks, key, mark);
	state_thread(state, event->thread)->mark_count++;
	OBSERVE(mark_begins, mark, event);
}

/* The caller then takes it out of the table. */
static void end_mark(struct state *state, struct mark_now *mark, const struct event *cause,
                     const struct state_observer *observer)
{
	OBSERVE(mark_ends, mark, cause);
	state_thread(state, mark->thread)->mark_count--;
}

/* Those of one thread, or of all for 0. */
static void end_marks(struct state *state, uint32_t thread, const struct event *cause,
                      const struct state_observer *observer)
{
	GHashTableIter each;
	struct mark_now *mark;

	for (g_hash_table_iter_init(&each, state->marks);
	     g_hash_table_iter_next(&each, NULL, (void **)&mark);) {
		if (thread && mark->thread != thread)
			continue;
		end_mark(state, mark, cause, observer);
		g_hash_table_iter_remove(&each);
	}
}

static void end_cpu_state(struct state *state, struct thread_now *thread, const struct event *cause,
                          const struct state_observer *observer)
{
	OBSERVE(thread_changes, thread, cause);
	if (thread->cpu_state)
		OBSERVE(cpu_state_ends, thread, cause);
	thread->cpu_state = 0;
}

static void end_thread(struct state *state, struct thread_now *thread, const struct event *cause,
                       const struct state_observer *observer)
{
	if (thread->mark_count)
		end_marks(state, thread->id, cause, observer);
	while (thread->hold_count) {
		struct resource_now *resource = state_resource(state, thread->holds[0]);

		state_end_hold(state, resource, cause, observer);
		resource->known = false;
	}
	while (thread->wait_count)
		state_end_wait(state, thread, &thread->waits[thread->wait_count - 1], cause,
		               observer);
	end_cpu_state(state, thread, cause, observer);
	OBSERVE(thread_ends, thread, cause);
	now_table_remove(&state->threads, thread->id);
}

static void end_gap(struct state *state, struct resource_now *resource, const struct event *cause,
                    const struct state_observer *observer)
{
	if (resource->in_gap)
		OBSERVE(gap_ends, resource, cause);
	resource->in_gap = false;
}

static void end_hold_and_waits(struct state *state, struct resource_now *resource,
                               const struct event *cause, const struct state_observer *observer)
{
	GPtrArray *threads = state->threads.live;

	if (resource->held)
		state_end_hold(state, resource, cause, observer);
	for (guint i = 0; resource->waiters && i < threads->len; i++) {
		struct open_wait *wait = thread_wait_for(threads->pdata[i], resource->id);
		if (wait)
			state_end_wait(state, threads->pdata[i], wait, cause, observer);
	}
	end_gap(state, resource, cause, observer);
	resource->known = resource->owned = false;
	resource->holder = 0;
}

static void end_resource(struct state *state, struct resource_now *resource,
                         const struct event *cause, const struct state_observer *observer)
{
	end_hold_and_waits(state, resource, cause, observer);
	OBSERVE(resource_ends, resource, cause);
	now_table_remove(&state->resources, resource->id);
}

static void end_all(struct state *state, const struct event *cause,
                    const struct state_observer *observer)
{
	GPtrArray *resources = state->resources.live, *threads = state->threads.live;

	end_marks(state, 0, cause, observer);
	/* Nothing is freed until every wait has ended, since waits are explained by each other. */
	for (guint i = 0; i < resources->len; i++)
		end_hold_and_waits(state, resources->pdata[i], cause, observer);
	while (threads->len)
		end_thread(state, threads->pdata[threads->len - 1], cause, observer);
	while (resources->len)
		end_resource(state, resources->pdata[resources->len - 1], cause, observer);
}

static void find_holder(struct state *state, const struct event *event,
                        const struct state_observer *observer)
{
	struct resource_now *resource = state_resource(state, event->resource);
	struct thread_now *thread = state_thread(state, event->thread);
	struct open_wait *wait = thread_wait_for(thread, event->resource);

	if (resource->held && resource->holder == thread->id)
		return;
	if (wait)
		state_end_wait(state, thread, wait, event, observer);
	if (resource->held && !resource->holder && thread->hold_count < STATE_HOLDS_MAX) {
		OBSERVE(holder_found, resource, thread, event);
		resource->holder = thread->id;
		thread->holds[thread->hold_count++] = resource->id;
		return;
	}
	if (resource->held)
		state_end_hold(state, resource, event, observer);
	state_begin_hold(state, resource, thread, event, observer);
	resource->held_since = MIN(event->value, event->time);
}

static void apply_to_resource(struct state *state, const struct event *event,
                              const struct state_observer *observer)
{
	struct resource_now *resource = state_resource(state, event->resource);

	switch (event->kind) {
	case EVENT_OWNER:
	case EVENT_WAKE:
		resource->owned = event->kind == EVENT_OWNER;
		resource->owner = event->thread;
		resource->owner_stack = event->value;
		break;
	case EVENT_INTERVAL:
		resource->has_interval = true;
		resource->interval = event->value;
		break;
	case EVENT_TICKS:
		resource->ticks = event->value;
		break;
	case EVENT_LOST:
		end_hold_and_waits(state, resource, event, observer);
		resource->in_gap = true;
		resource->gap_start = event->time;
		break;
	case EVENT_FOUND:
		end_gap(state, resource, event, observer);
		break;
	default:
		end_resource(state, resource, event, observer);
	}
}

static void switch_cpu_state(struct state *state, const struct event *event,
                             const struct state_observer *observer)
{
	struct thread_now *thread = state_thread(state, event->thread);

	if (!thread->cpu_state)
		thread->followed_since = event->time;
	end_cpu_state(state, thread, event, observer);
	thread->cpu_state = event->kind;
	thread->cpu_since = event->time;
	thread->cpu = event->kind == EVENT_RUN ? event->value : thread->cpu;
}

void state_apply_rare(struct state *state, const struct event *event,
                      const struct state_observer *observer)
{
	struct thread_now *thread = now_table_find(&state->threads, event->thread);
	struct open_wait *wait;
	struct mark_now *mark;

	switch (event->kind) {
	case EVENT_MARK_BEGIN:
	case EVENT_MARK_OPEN:
		begin_mark(state, event, observer);
		break;
	case EVENT_MARK_END:
		if ((mark = g_hash_table_lookup(state->marks, GSIZE_TO_POINTER(event->value))))
			end_mark(state, mark, event, observer);
		g_hash_table_remove(state->marks, GSIZE_TO_POINTER(event->value));
		break;
	case EVENT_WAITING:
	case EVENT_SPIN:
		if (event->thread && event->resource)
			state_begin_wait(state, event, observer);
		break;
	case EVENT_ABANDON:
	case EVENT_WOKEN:
		if (thread && (wait = thread_wait_for(thread, event->resource)))
			state_end_wait(state, thread, wait, event, observer);
		break;
	case EVENT_HOLDING:
		find_holder(state, event, observer);
		break;
	case EVENT_OWNER:
	case EVENT_WAKE:
	case EVENT_INTERVAL:
	case EVENT_TICKS:
	case EVENT_LOST:
	case EVENT_FOUND:
	case EVENT_RESOURCE_END:
		apply_to_resource(state, event, observer);
		break;
	case EVENT_RUN:
	case EVENT_PREEMPT:
	case EVENT_SLEEP:
		switch_cpu_state(state, event, observer);
		break;
	case EVENT_THREAD_START:
		state_thread(state, event->thread)->started = true;
		break;
	case EVENT_AFFINITY:
		state_thread(state, event->thread)->affinity = event->value;
		break;
	case EVENT_THREAD_END:
		if (thread)
			end_thread(state, thread, event, observer);
		break;
	case EVENT_SWITCHES_LOST:
		if (event->thread && thread)
			end_cpu_state(state, thread, event, observer);
		for (guint i = 0; !event->thread && i < state->threads.live->len; i++)
			end_cpu_state(state, state->threads.live->pdata[i], event, observer);
		break;
	case EVENT_BREAK:
	case EVENT_RESUME:
		end_all(state, event, observer);
		break;
	default:
		break;
	}
}

void state_follow(struct state *state, const struct event *events, size_t count)
{
	static const struct state_observer nobody;

	for (const struct event *event = events, *end = events + count; event < end; event++) {
		/* Of one thread's run of takes and drops, only the ends change anything. */
		bool passing = event > events && event + 2 < end && event->kind == EVENT_DROP &&
		               event[-1].kind == EVENT_TAKE && event[1].kind == EVENT_TAKE &&
		               event[2].kind == EVENT_DROP && event[-1].thread == event[1].thread &&
		               event[-1].resource == event->resource &&
		               event[1].resource == event->resource &&
		               event[2].resource == event->resource;
		if (passing)
			event++;
		else
			state_apply(state, event, &nobody);
	}
}

#define RESTATE(kind, thread, resource, value)                                                     \
	sink(context, &(struct event){ now, value, thread, resource, kind }, 1)

static void restate_thread(const struct thread_now *thread, uint64_t now, event_sink *sink,
                           void *context)
{
	if (thread->started)
		RESTATE(EVENT_THREAD_START, thread->id, 0, 0);
	if (thread->affinity)
		RESTATE(EVENT_AFFINITY, thread->id, 0, thread->affinity);
	if (thread->cpu_state)
		RESTATE(thread->cpu_state, thread->id, 0,
		        thread->cpu_state == EVENT_RUN ? thread->cpu : 0);
	for (const struct open_wait *wait = thread->waits;
	     wait < thread->waits + thread->wait_count; wait++) {
		RESTATE(EVENT_WAITING, thread->id, wait->resource, wait->since);
		if (wait->stack)
			RESTATE(EVENT_WAIT_STACK, thread->id, wait->resource, wait->stack);
		if (wait->spinning)
			RESTATE(EVENT_SPIN, thread->id, wait->resource, 0);
	}
}

static void restate_resource(const struct resource_now *resource, uint64_t now, event_sink *sink,
                             void *context)
{
	if (resource->has_interval)
		RESTATE(EVENT_INTERVAL, 0, resource->id, resource->interval);
	if (resource->ticks)
		RESTATE(EVENT_TICKS, 0, resource->id, resource->ticks);
	if (resource->held)
		RESTATE(EVENT_HOLDING, resource->holder, resource->id, resource->held_since);
	if (resource->owned)
		RESTATE(EVENT_OWNER, resource->owner, resource->id, resource->owner_stack);
	if (resource->in_gap)
		RESTATE(EVENT_LOST, 0, resource->id, 0);
}

void state_restate(const struct state *state, uint64_t now, event_sink *sink, void *context)
{
	for (guint i = 0; i < state->threads.live->len; i++)
		restate_thread(state->threads.live->pdata[i], now, sink, context);
	for (guint i = 0; i < state->resources.live->len; i++)
		restate_resource(state->resources.live->pdata[i], now, sink, context);

	GHashTableIter each;
	const struct mark_now *mark;
	for (g_hash_table_iter_init(&each, state->marks);
	     g_hash_table_iter_next(&each, NULL, (void **)&mark);)
		RESTATE(EVENT_MARK_OPEN, mark->thread, mark->resource, mark->value);
}
