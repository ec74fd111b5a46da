/* Waits for, and holds of, anything but a GIL. */
#pragma once

#include "analysis/tracker/tracks.h"

void blocked_wait_begins(struct tracker *tracker, struct resource_track *resource,
                         struct thread_track *thread, struct open_wait *wait);
/* Its stack has come, which for a wait found in progress is after its beginning. */
void blocked_wait_placed(struct tracker *tracker, struct resource_track *resource,
                         struct thread_track *thread, struct open_wait *wait);
void blocked_wait_ends(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *thread, const struct open_wait *wait,
                       const struct event *cause);
/* Both come before the state machine has the event. */
void blocked_wake(struct tracker *tracker, struct resource_track *resource,
                  const struct event *event);
void blocked_owner_seen(struct tracker *tracker, struct resource_track *resource,
                        const struct event *event);
void blocked_turn_ends(struct tracker *tracker, struct resource_track *resource,
                       struct thread_track *holder, const struct event *cause);

/* Each as if it ended now. */
struct span blocked_open_wait(struct tracker *tracker, struct thread_track *thread,
                              const struct open_wait *wait);
struct span blocked_open_turn(struct tracker *tracker, const struct resource_track *resource);
