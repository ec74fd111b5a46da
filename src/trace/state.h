/*
 * Who holds, waits and runs, as of the latest event. This is the one place that says what an event
 * changes, the implied changes too: a lost stretch ends every wait for its resource, and a thread's
 * end ends all that it had open.
 *
 * A user that wants to hear of each change passes an observer. One that keeps more about a thread
 * or resource makes these structs the first member of its own, and gives their sizes.
 */
#pragma once

#include <glib.h>

#include "trace/event.h"

enum {
	/* For each thread. One more pushes out the oldest. */
	STATE_HOLDS_MAX = 4,
	STATE_WAITS_MAX = 4,
	STATE_MARKS_MAX = 1 << 17, /* in all; further ones are ignored */
};

struct open_wait {
	uint32_t resource, stack;
	uint64_t start; /* its first event */
	uint64_t since; /* earlier than `start` for a wait found in progress, if that is known */
	bool found, spinning;
	uint16_t flags; /* the observer's, as is `mark` */
	uint64_t mark;
};

struct thread_now {
	uint32_t id, index; /* `index` is its place among the live ones */
	bool started;
	uint8_t cpu_state; /* EVENT_RUN, EVENT_PREEMPT or EVENT_SLEEP; 0 when unknown */
	uint8_t hold_count, wait_count;
	uint16_t cpu;
	uint32_t affinity;
	uint64_t cpu_since;
	uint32_t mark_count;
	uint64_t followed_since; /* its state on the CPU has been known since then */
	uint32_t holds[STATE_HOLDS_MAX];
	struct open_wait waits[STATE_WAITS_MAX]; /* outermost first */
};

struct resource_now {
	uint32_t id, index;
	bool known; /* whether it is held: not before its first event, nor after a gap */
	bool held, in_gap, has_interval;
	bool owned;      /* `owner` was seen from outside */
	uint32_t holder; /* the latest; 0 for somebody unknown */
	uint32_t waiters, owner, owner_stack;
	uint64_t hold_start, held_since; /* as a wait's `start` and `since` */
	uint64_t gap_start, interval, ticks;
};

struct mark_now {
	uint64_t value, start;
	uint32_t thread, resource;
};

/* Entries by id, which exist only from their first change to their end. */
struct now_table {
	void **by_id;
	uint32_t capacity;
	size_t entry_size;
	GPtrArray *live;
};

struct state {
	struct now_table threads, resources;
	GHashTable *marks; /* the open spans, by value */
	size_t mark_size;  /* may be raised after state_init() */
	void *context;     /* for the observer */
};

/*
 * Any member may be NULL. One for an end is called before the change and one for a beginning after
 * it. `cause` is the event being applied, which may be about something else.
 */
struct state_observer {
	void (*hold_begins)(void *context, struct resource_now *resource, struct thread_now *holder,
	                    uint32_t previous_holder, const struct event *cause);
	/* Before `holder` takes the place of somebody unknown. */
	void (*holder_found)(void *context, struct resource_now *resource,
	                     struct thread_now *holder, const struct event *cause);
	void (*hold_ends)(void *context, struct resource_now *resource, struct thread_now *holder,
	                  const struct event *cause);
	void (*wait_begins)(void *context, struct resource_now *resource, struct thread_now *thread,
	                    struct open_wait *wait, const struct event *cause);
	void (*wait_ends)(void *context, struct resource_now *resource, struct thread_now *thread,
	                  struct open_wait *wait, const struct event *cause);
	/* Before any change to the thread's waits or to its state on the CPU. */
	void (*thread_changes)(void *context, struct thread_now *thread, const struct event *cause);
	void (*cpu_state_ends)(void *context, struct thread_now *thread, const struct event *cause);
	void (*gap_ends)(void *context, struct resource_now *resource, const struct event *cause);
	/* Once it has nothing open, and before it is freed. */
	void (*thread_ends)(void *context, struct thread_now *thread, const struct event *cause);
	void (*resource_ends)(void *context, struct resource_now *resource,
	                      const struct event *cause);
	void (*mark_begins)(void *context, struct mark_now *mark, const struct event *cause);
	void (*mark_ends)(void *context, struct mark_now *mark, const struct event *cause);
};

void state_init(struct state *state, size_t thread_size, size_t resource_size, void *context);
void state_deinit(struct state *state);

/* Gives the events from which a reader that joins at `now` comes to the same state. */
void state_restate(const struct state *state, uint64_t now, event_sink *sink, void *context);

/* For a table whose keys are the values of marks. */
guint hash_mark_value(gconstpointer value);

void *now_table_add(struct now_table *table, uint32_t id);

/* NULL for an id that has no entry. */
static inline void *now_table_find(const struct now_table *table, uint32_t id)
{
	return id < table->capacity ? table->by_id[id] : NULL;
}

/* Both make the entry if need be. It stays in place until its end. */
static inline struct thread_now *state_thread(struct state *state, uint32_t id)
{
	void *entry = now_table_find(&state->threads, id);
	return G_LIKELY(entry) ? entry : now_table_add(&state->threads, id);
}

static inline struct resource_now *state_resource(struct state *state, uint32_t id)
{
	void *entry = now_table_find(&state->resources, id);
	return G_LIKELY(entry) ? entry : now_table_add(&state->resources, id);
}

static inline struct open_wait *thread_wait_for(struct thread_now *thread, uint32_t resource)
{
	for (int i = thread->wait_count; i--;)
		if (thread->waits[i].resource == resource)
			return &thread->waits[i];
	return NULL;
}

#include "trace/state_changes.h"
