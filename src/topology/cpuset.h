/* Sets of CPUs, as hwloc bitmaps, and threads' affinity masks. */
#pragma once

#include <glib.h>
#include <hwloc.h>
#include <stdbool.h>

typedef struct hwloc_bitmap_s CpuSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuSet, hwloc_bitmap_free)

/* Reads "0-3,8" as taskset does, strides ("0-14:2") included, or returns NULL. */
CpuSet *cpuset_parse(const char *text, GError **error);
/* "0-3,8" */
char *cpuset_text(const CpuSet *set);
/* The set's one CPU, or -1 when it has more or none. */
int cpuset_only(const CpuSet *set);

/* Both leave errno set when they fail. A `tid` of 0 is the caller. */
CpuSet *affinity_get(int tid);
bool affinity_set(int tid, const CpuSet *set);
