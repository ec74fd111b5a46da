/*
 * Binding threads from outside, by polling /proc: all of `treadle pin`, and those programs of a
 * run that cannot load the bind guest. A new thread runs on its creator's CPUs until it is seen.
 */
#pragma once

#include "placement/slot_table.h"

struct follower;

/*
 * For `pin`. With `children`, for --per process, it is the root's children that get a CPU each.
 * A seating with no seats gives every thread the seating's home.
 */
struct follower *follower_create_for_pin(struct seating *seating, int pid, bool children);
/* For a run. It looks after every descendant that has no guest. */
struct follower *follower_create_for_run(struct seating *seating, int pid, bool has_guest);
void follower_destroy(struct follower *follower);
typedef struct follower Follower;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Follower, follower_destroy)

/* Places the threads that exist now: all of them, or after a refusal none. */
bool follower_pin(struct follower *follower, GError **error);
/* How many threads that call found, and how many it moved. */
int follower_threads_seen(const struct follower *follower);
int follower_threads_moved(const struct follower *follower);

/* Looks for new threads if that is due, and returns the nanoseconds until it next is. */
uint64_t follower_step(struct follower *follower);
