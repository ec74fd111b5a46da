/*
 * A free-threaded build spins on a busy lock, calling sched_yield() up to 40 times, before it
 * parks. Most of a brief contention goes there.
 */
#pragma once

#include "preload/waits/lanes.h"

#pragma GCC visibility push(hidden)

/* The thread is about to park in `wait`, which goes on with its spin if that was for the same lock.
 */
void spin_before_park(struct wait_lane *lane, const struct wait_record *wait);

#pragma GCC visibility pop
