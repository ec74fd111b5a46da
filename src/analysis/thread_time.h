/* Where a thread's time went: the one set of totals behind `report`, `top` and `watch`. */
#pragma once

#include "trace/resource.h"

struct thread_time {
	/*
	 * What the events prove. Time with no wait and no switch record is in none of them until
	 * thread_time_settle(). A GIL wait inside another wait counts as that other.
	 */
	uint64_t ns[STATE_COUNT];
	uint64_t idle_ns; /* the part of its waits with nothing to do */
	uint64_t held_ns, gil_wait_ns;
	uint64_t cpu_ns, runqueue_ns; /* by the kernel's counters */
	uint64_t spin_ns;             /* the part of `cpu_ns` that EVENT_SPIN_TIME told of */
	bool has_cpu_time, has_runqueue;
	bool sampled; /* some of its waits are estimates from samples */
};

void thread_time_add(struct thread_time *sum, const struct thread_time *more);
/* What `later` has gained over `earlier`. */
struct thread_time thread_time_since(const struct thread_time *later,
                                     const struct thread_time *earlier);

/* Divides the rest of `life` by the kernel's counters, so that the states add up to it. */
void thread_time_settle(struct thread_time *time, uint64_t life);
/* Of a settled time: what is known not to be idle. */
uint64_t thread_time_occupied(const struct thread_time *time);
