/*
 * Following a wait to the thread and line responsible. When the one responsible was itself waiting,
 * its time is passed on, until somebody was running or waiting on the outside world.
 */
#pragma once

#include "analysis/tracker/tracks.h"

/* A sample found it running in this stack. */
void chains_sample(struct tracker *tracker, struct thread_track *thread, uint32_t stack);
/* It has run until now, and is at this stack. */
void chains_run_ends(struct tracker *tracker, struct thread_track *thread, uint32_t stack);
/* `thread` has had the resource since the last such call, and lets go of it or loses it now. */
struct cause chains_owner_ends(struct tracker *tracker, struct resource_track *resource,
                               uint32_t thread);
/* It held the GIL in this stack for that long while others waited. */
void chains_gil_held(struct tracker *tracker, struct thread_track *thread, uint32_t stack,
                     uint64_t ns);

/* What the others did that kept a wait going inside `when`. False when nobody is known to have. */
bool chains_explain(struct tracker *tracker, const struct open_wait *wait, uint32_t waker,
                    struct window when, struct cause *cause);
/* Adds a wait that ends now to its thread's history. `explained` may be NULL. */
void chains_wait_ends(struct tracker *tracker, struct thread_track *thread,
                      const struct open_wait *wait, const struct cause *explained);
void chains_thread_starts(struct tracker *tracker, struct thread_track *thread);
/* Keeps its history for a little longer. */
void chains_thread_ends(struct tracker *tracker, struct thread_track *thread);
