/*
 * The states that a thread can be in, and the kinds of thing that it can wait for. Everything that
 * depends on a kind reads it from one table, so a new kind is a number here and a row there.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Every nanosecond of a thread's life has exactly one. */
enum thread_state {
	STATE_RUNNING,
	STATE_SPINNING, /* on a CPU only to wait */
	STATE_RUNNABLE,
	STATE_GIL,
	STATE_LOCK,
	STATE_WORLD,
	STATE_SIGNAL,
	STATE_IO,
	STATE_SLEEP,
	STATE_UNKNOWN,
	STATE_COUNT,
};

/* As in the report's JSON: "running", "gil", "io". */
const char *state_name(enum thread_state state);

/* The numbers are part of the file format. */
enum resource_kind {
	RESOURCE_GIL = 0,
	RESOURCE_LOCK = 1,        /* Python's: Lock, RLock, an import's */
	RESOURCE_OBJECT_LOCK = 2, /* inside an object of a free-threaded Python */
	RESOURCE_MUTEX = 3,       /* a pthread mutex or rwlock */
	RESOURCE_POOL = 4,        /* a semaphore, or a pool of connections or the like */
	RESOURCE_QUEUE = 5,       /* waited on for an item */
	RESOURCE_FULL_QUEUE = 6,  /* waited on for room */
	RESOURCE_CONDITION = 7,
	RESOURCE_EVENT = 8,
	RESOURCE_BARRIER = 9,
	RESOURCE_FUTURE = 10,
	RESOURCE_JOIN = 11,  /* the end of a thread or a child process */
	RESOURCE_FUTEX = 12, /* of no known kind */
	RESOURCE_WORLD = 13, /* a free-threaded interpreter that one thread has stopped */
	RESOURCE_STOP = 14,  /* a process stopped by a signal or a debugger */
	RESOURCE_FILE = 15,
	RESOURCE_SOCKET = 16,
	RESOURCE_PIPE = 17, /* or a terminal */
	RESOURCE_LISTENER = 18,
	RESOURCE_POLL = 19, /* any of several descriptors */
	RESOURCE_SLEEP = 20,
	RESOURCE_SPIN = 21,      /* work for a runtime's thread that spins meanwhile */
	RESOURCE_LOOP = 22,      /* an event loop, held for each of its turns */
	RESOURCE_MARK = 23,      /* a name that the program gave to pieces of its work */
	RESOURCE_SCHEDULER = 24, /* one of Erlang's, held by a native function */
	RESOURCE_KINDS,
};

/* The type of the RESOURCE_BARRIER at which a thread that stops a world waits for the others. */
#define RESOURCE_TYPE_STOPPING "stop-the-world"
/* The types of a RESOURCE_MUTEX in Erlang's virtual machine. Each stands for all such locks. */
#define RESOURCE_TYPE_ETS "ETS lock"
#define RESOURCE_TYPE_ERTS "ERTS lock"

/* How a trace says who is responsible for a wait. */
enum resource_shape {
	SHAPE_HELD,      /* the holder, whose every take and drop is recorded */
	SHAPE_OWNED,     /* the owner, known only when it wakes a waiter or is seen from outside */
	SHAPE_SIGNALLED, /* whoever ends the wait */
	SHAPE_OUTSIDE,   /* nobody in the trace */
};

struct resource_traits {
	const char *name; /* in JSON and metrics */
	const char *noun; /* completes "waits for ..." */
	enum resource_shape shape;
	enum thread_state state; /* of a thread that waits for it */
	bool idle;               /* waiting for it is what a thread with nothing to do does */
};

/* A kind from a later release reads as something unknown. */
const struct resource_traits *resource_traits(unsigned kind);
