/* Cycles of threads that each wait for what the next one has. */
#pragma once

#include "analysis/tracker/tracks.h"

/*
 * Gives out the cycle that the thread's wait leads to, once, and marks the waits on the way.
 * `moves_on`: the thread is about to get what it wanted, so an owner seen just now is its own.
 */
void deadlocks_find(struct tracker *tracker, struct thread_track *thread, bool moves_on);
void deadlocks_find_all(struct tracker *tracker);
