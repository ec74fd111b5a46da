#include "trace/resource.h"

const char *state_name(enum thread_state state)
{
	static const char *const names[STATE_COUNT] = {
		"running", "spinning", "runnable", "gil",   "lock",
		"world",   "signal",   "io",       "sleep", "unknown",
	};
	return names[state];
}

static const struct resource_traits kinds[RESOURCE_KINDS + 1] = {
	[RESOURCE_GIL] = { "gil", "the GIL", SHAPE_HELD, STATE_GIL, false },
	[RESOURCE_LOCK] = { "lock", "a lock", SHAPE_OWNED, STATE_LOCK, false },
	[RESOURCE_OBJECT_LOCK] = { "object-lock", "an object's lock", SHAPE_OWNED, STATE_LOCK,
	                           false },
	[RESOURCE_MUTEX] = { "mutex", "a mutex", SHAPE_OWNED, STATE_LOCK, false },
	[RESOURCE_POOL] = { "pool", "a pool", SHAPE_OWNED, STATE_LOCK, false },
	[RESOURCE_QUEUE] = { "queue", "a queue", SHAPE_SIGNALLED, STATE_SIGNAL, true },
	[RESOURCE_FULL_QUEUE] = { "full-queue", "room in a queue", SHAPE_SIGNALLED, STATE_SIGNAL,
	                          false },
	[RESOURCE_CONDITION] = { "condition", "a condition", SHAPE_SIGNALLED, STATE_SIGNAL, true },
	[RESOURCE_EVENT] = { "event", "an event", SHAPE_SIGNALLED, STATE_SIGNAL, true },
	[RESOURCE_BARRIER] = { "barrier", "a barrier", SHAPE_SIGNALLED, STATE_SIGNAL, false },
	[RESOURCE_FUTURE] = { "future", "a future", SHAPE_SIGNALLED, STATE_SIGNAL, false },
	[RESOURCE_JOIN] = { "join", "a thread or process to end", SHAPE_SIGNALLED, STATE_SIGNAL,
	                    true },
	[RESOURCE_FUTEX] = { "futex", "a futex", SHAPE_SIGNALLED, STATE_SIGNAL, true },
	[RESOURCE_WORLD] = { "world", "a stopped world", SHAPE_HELD, STATE_WORLD, false },
	[RESOURCE_STOP] = { "stop", "a stopped process", SHAPE_OUTSIDE, STATE_WORLD, false },
	[RESOURCE_FILE] = { "file", "a file", SHAPE_OUTSIDE, STATE_IO, false },
	[RESOURCE_SOCKET] = { "socket", "a socket", SHAPE_OUTSIDE, STATE_IO, false },
	[RESOURCE_PIPE] = { "pipe", "a pipe", SHAPE_OUTSIDE, STATE_IO, false },
	[RESOURCE_LISTENER] = { "listener", "a connection", SHAPE_OUTSIDE, STATE_IO, true },
	[RESOURCE_POLL] = { "poll", "any of its descriptors", SHAPE_OUTSIDE, STATE_IO, true },
	[RESOURCE_SLEEP] = { "sleep", "a timer", SHAPE_OUTSIDE, STATE_SLEEP, true },
	[RESOURCE_SPIN] = { "spin", "work", SHAPE_OUTSIDE, STATE_SPINNING, false },
	[RESOURCE_LOOP] = { "loop", "an event loop", SHAPE_HELD, STATE_UNKNOWN, false },
	[RESOURCE_MARK] = { "mark", "a marked span", SHAPE_OUTSIDE, STATE_UNKNOWN, false },
	[RESOURCE_SCHEDULER] = { "scheduler", "a scheduler", SHAPE_HELD, STATE_UNKNOWN, false },
	[RESOURCE_KINDS] = { "unknown", "something unknown", SHAPE_OUTSIDE, STATE_UNKNOWN, false },
};

const struct resource_traits *resource_traits(unsigned kind)
{
	return &kinds[kind < RESOURCE_KINDS ? kind : RESOURCE_KINDS];
}
