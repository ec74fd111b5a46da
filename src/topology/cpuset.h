/* Sets of CPUs, as hwloc bitmaps, and threads' affinity masks. */
#pragma once

#include <glib.h>
#include <hwloc.h>
#include <stdbool.h>

typedef struct hwloc_bitmap_s CpuSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuSet, hwloc_bitmap_free)

/* Reads "0-3,8" as taskset does, strides ("0-14:2") included, or returns NULL. */
CpuSet *cpuset_parse(const char *text, GError **error);
/* The same as an array of int in the order written, each CPU once, or NULL. */
GArray *cpu_list_parse(const char *text);
/* The CPUs in an array of int. */
CpuSet *cpuset_of_order(const GArray *order);
/* "0-3,8" */
char *cpuset_text(const CpuSet *set);
/* The set's one CPU, or -1 when it has more or none. */
int cpuset_only(const CpuSet *set);
/* The CPUs that this kernel was told to keep programs off, with isolcpus. */
CpuSet *cpuset_isolated(void);

/* Both leave errno set when they fail. A `tid` of 0 is the caller. */
CpuSet *affinity_get(int tid);
bool affinity_set(int tid, const CpuSet *set);
/*
 * The CPUs of `set` that the caller's cpuset allows, which may be more than its mask has. Only
 * trying tells, so the caller moves for a moment. Empty when the kernel refuses them all.
 */
CpuSet *affinity_try(const CpuSet *set);
