#include "capture/probe/world.h"

static void add(const struct world *world, GArray *events, enum event_kind kind, uint64_t time,
                uint32_t thread, uint64_t value)
{
	struct event event = { time, value, thread, world->resource, kind };

	g_array_append_val(events, event);
}

void world_wait_begins(struct world *world, struct event wait, GArray *events)
{
	world->resource = wait.resource;
	world->waiters++;
	if (!world->stopped)
		add(world, events, EVENT_HOLDING, wait.time, 0, wait.time);
	world->stopped = true;
}

/* A thread that parks just as the world starts again is not seen to be woken. */
void world_wait_ends(struct world *world, uint64_t time, GArray *events)
{
	if (--world->waiters || !world->stopped)
		return;
	add(world, events, EVENT_DROP, time, 0, 0);
	world->stopped = false;
}

void world_requested(struct world *world, struct event wait, GArray *events)
{
	if (!world->stopped)
		return;
	add(world, events, EVENT_HOLDING, wait.time, wait.thread, wait.time);
	add(world, events, EVENT_HOLD_STACK, wait.time, wait.thread, wait.value);
}

void world_wake(struct world *world, struct event wake, bool collecting, GArray *events)
{
	if (!world->stopped)
		return;
	world_requested(world, wake, events);
	add(world, events, EVENT_COLLECTING, wake.time, wake.thread, collecting);
	g_array_append_val(events, wake);
	add(world, events, EVENT_DROP, wake.time, wake.thread, 0);
	world->stopped = false;
}
