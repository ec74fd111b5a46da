#include "capture/probe/held_locks.h"

/* Blocked threads of processes that list their locks. */
struct held_locks {
	GHashTable *threads; /* of struct blocked_thread, by the catalog's id */
};

struct blocked_thread {
	uint32_t thread, process, resource;
	uint64_t wanted;
	uint64_t held[WAIT_HOLDS + 1]; /* ends with 0 */
};

struct held_locks *held_locks_create(void)
{
	struct held_locks *held = g_new(struct held_locks, 1);

	held->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return held;
}

void held_locks_destroy(struct held_locks *held)
{
	g_hash_table_unref(held->threads);
	g_free(held);
}

static void note_if_owner(const struct blocked_thread *owner, const struct blocked_thread *waiter,
                          uint64_t time, GArray *events)
{
	struct event event = { time, 0, owner->thread, waiter->resource, EVENT_OWNER };

	for (const uint64_t *lock = owner->held; *lock; lock++) {
		if (*lock == waiter->wanted && owner->process == waiter->process) {
			g_array_append_val(events, event);
			return;
		}
	}
}

void held_locks_begin_wait(struct held_locks *held, const struct wait_item *item,
                           const struct event *wait, GArray *events)
{
	if (!item->from->wants_holds || item->record.object || item->record.flags & WAIT_SHARED ||
	    !wait->resource)
		return;

	struct blocked_thread *own = g_new(struct blocked_thread, 1), *other;
	*own = (struct blocked_thread){ .thread = wait->thread,
		                        .process = item->from->process,
		                        .resource = wait->resource,
		                        .wanted = item->record.lock };
	if (item->text)
		memcpy(own->held, item->text, MIN(item->text_size, WAIT_HOLDS * sizeof(uint64_t)));
	g_hash_table_insert(held->threads, GUINT_TO_POINTER(wait->thread), own);

	GHashTableIter each;
	for (g_hash_table_iter_init(&each, held->threads);
	     g_hash_table_iter_next(&each, NULL, (void **)&other);) {
		note_if_owner(other, own, wait->time, events);
		if (other != own)
			note_if_owner(own, other, wait->time, events);
	}
}

void held_locks_end_wait(struct held_locks *held, uint32_t thread)
{
	g_hash_table_remove(held->threads, GUINT_TO_POINTER(thread));
}
