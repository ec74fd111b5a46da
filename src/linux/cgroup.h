/* A process's CPU quota, and the time that it has cost, in cgroup v1 and v2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cgroups;
/* One group together with its ancestors, whose limits bind it too. */
struct cgroup;

/* `proc` is "/proc", or a copy of it. */
struct cgroups *cgroups_create(const char *proc);
void cgroups_destroy(struct cgroups *cgroups);

/*
 * The nearest group with a quota that the process is in, else its own; so the processes under one
 * quota share one. NULL when that is out of sight. Release it with cgroup_put().
 */
struct cgroup *cgroup_get(struct cgroups *cgroups, int pid);
void cgroup_put(struct cgroups *cgroups, struct cgroup *cgroup);

/* Whether any group could be in sight: a file system with the CPU controller is mounted. */
bool cgroups_are_mounted(const struct cgroups *cgroups);

/* The tightest quota, in CPUs; 0 for none. `now` is any clock: readings are reused briefly. */
double cgroup_quota(struct cgroup *cgroup, uint64_t now);
/* Nanoseconds stopped since the group was first asked about, summed over CPUs by the kernel. */
uint64_t cgroup_throttled(struct cgroup *cgroup, uint64_t now);
/* The part of that which this function has not given to anybody yet. */
uint64_t cgroup_claim_throttled(struct cgroup *cgroup, uint64_t now);
