/*
 * What a process's mask was before it was bound, so that `pin u` and a second `pin` start from it.
 * As a rule its threads still cover it exactly. When they no longer will, pin leaves a note in the
 * user's runtime folder; `run` leaves one in the program's environment.
 */
#pragma once

#include "topology/cpuset.h"

struct original_mask {
	CpuSet *cpus;
	CpuSet *narrowed; /* the main thread's mask, if treadle has narrowed it; else NULL */
	bool children;    /* were bound too, by --per process */
};

bool original_mask_read(int pid, struct original_mask *original, GError **error);
void original_mask_deinit(struct original_mask *original);
typedef struct original_mask OriginalMask;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OriginalMask, original_mask_deinit)

bool original_mask_save(int pid, const struct original_mask *original, GError **error);
void original_mask_forget(int pid);
