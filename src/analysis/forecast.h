/*
 * How a run would have gone with no GIL. The tracker replays each thread's work on a clock that
 * leaves out its waits for the GIL, as if there were a CPU for every thread (tracker/paths.h). A
 * schedule adds up that work by replayed time, which then says how long fewer CPUs would take.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The chain of work and waits that has decided when a thread gets this far. */
struct path {
	uint64_t length;
	uint64_t outside_ns, polling_ns; /* asleep or in I/O, and the part of that in poll() */
	uint64_t locked_ns;              /* handed on through locks, */
	uint32_t lock;                   /* of which this was the latest */
};

enum forecast_limit {
	LIMIT_THREADS, /* its threads would all work at once */
	LIMIT_LOCK,
	LIMIT_SERIAL,
	LIMIT_OUTSIDE,
};

struct forecast {
	bool known;
	double cpus; /* that it was allowed */
	/* How many times sooner it would end: on those CPUs, and on as many as it can use. */
	double speedup, best_speedup;
	enum forecast_limit limit; /* of the second */
	uint32_t lock;             /* for LIMIT_LOCK */
	uint32_t stack;            /* for LIMIT_SERIAL, if it was sampled */
};

struct schedule;

struct schedule *schedule_create(void);
void schedule_destroy(struct schedule *schedule);
/* One thread works from `from` to `to` on the replayed clock; `stack` may be 0. */
void schedule_add(struct schedule *schedule, uint64_t from, uint64_t to, uint32_t stack);

struct catalog;

/* `path` is the main thread's at its end, which really came after `real_ns`. */
struct forecast schedule_forecast(const struct schedule *schedule, const struct catalog *catalog,
                                  const struct path *path, uint64_t real_ns, double cpus);
