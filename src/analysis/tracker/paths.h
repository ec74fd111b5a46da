/*
 * Replaying a run without its waits for the GIL, for the forecast (analysis/forecast.h). Each
 * thread has a replayed clock. Work and waits on the outside world move it on by as long as they
 * took. A wait that another thread ends moves it to that thread's clock, if that is later.
 */
#pragma once

#include "analysis/tracker/tracks.h"

/* The thread uses this GIL for the first time. `starter` is the thread that had it last. */
void paths_thread_joins(struct tracker *tracker, struct resource_track *gil,
                        struct thread_track *thread, uint32_t starter);
/* Replays what the thread has done since the last call. `stack` may be 0. */
void paths_advance(struct tracker *tracker, struct thread_track *thread, uint32_t stack);
void paths_wait_begins(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, const struct open_wait *wait);
void paths_wake(struct tracker *tracker, struct resource_track *resource,
                struct thread_track *waker);
void paths_wait_ends(struct tracker *tracker, struct resource_track *resource,
                     struct thread_track *thread, const struct open_wait *wait,
                     const struct event *cause);
void paths_thread_ends(struct tracker *tracker, struct thread_track *thread);
/* Fills in the forecast of the GIL's totals. */
void paths_gil_ends(struct tracker *tracker, struct resource_track *gil);
