#include "analysis/tracker/pools.h"

#include <string.h>

bool pools_is_in_doubt(const struct resource_entry *entry)
{
	return entry->kind == RESOURCE_QUEUE ||
	       (entry->kind == RESOURCE_POOL && g_str_equal(entry->type, "Semaphore"));
}

static const struct frame_entry *site_at(const struct tracker *tracker, uint32_t stack)
{
	return catalog_frame(tracker->catalog, catalog_site(tracker->catalog, stack));
}

/* Whether a thread that wakes others in one stack and waits in another uses the queue as a pool. */
static bool takes_and_gives_back(const struct tracker *tracker, uint32_t waiting, uint32_t waking)
{
	const struct frame_entry *taking = site_at(tracker, waiting),
				 *giving = site_at(tracker, waking);
	const char *equals = strstr(taking->source, " = ");

	/*
	 * A library's workers submit work to themselves, and wake each other to shut down. The
	 * readers of a multiprocessing queue wake each other inside get(), which they take turns
	 * at.
	 */
	if (!(taking->flags & FRAME_USER) || taking == giving ||
	    g_str_has_prefix(taking->source, "while ") || g_str_has_prefix(taking->source, "for "))
		return false;
	if (!equals || !*giving->source)
		return true;

	/*
	 * A crawler's workers feed their own queue too, but with new things. After `conn =
	 * pool.get()`, a line that gives it back mentions `conn`.
	 */
	g_autofree char *taken = g_strndup(taking->source, equals - taking->source);
	return strstr(giving->source, taken);
}

static void judge(struct resource_track *resource)
{
	resource->idle = resource->returns <= resource->feeds / 2;
	resource->state = resource->idle ? STATE_SIGNAL : STATE_LOCK;
}

void pools_wait_begins(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, uint32_t stack)
{
	bool is_queue = resource->kind == RESOURCE_QUEUE;

	if (!is_queue && g_str_has_prefix(site_at(tracker, stack)->source, "with ")) {
		resource->returns++;
	} else if (thread->woke == resource->now.id && thread->wakes) {
		if (!is_queue || takes_and_gives_back(tracker, stack, thread->woke_stack)) {
			resource->feeds -= MIN(resource->feeds, thread->wakes);
			resource->returns += thread->wakes;
		}
		thread->wakes = 0;
	}
	thread->waited_on = resource->now.id;
	judge(resource);
}

void pools_wake(struct tracker *tracker, struct resource_track *resource,
                struct thread_track *waker, uint32_t stack)
{
	if (resource->kind == RESOURCE_POOL && waker->waited_on == resource->now.id) {
		resource->returns++;
	} else {
		/* This counts as a feed unless the waker comes to wait here too. */
		waker->wakes = waker->woke == resource->now.id ? waker->wakes + 1 : 1;
		waker->woke = resource->now.id;
		waker->woke_stack = stack;
		resource->feeds++;
	}
	judge(resource);
}
