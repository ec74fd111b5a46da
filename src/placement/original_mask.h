/*
 * What a process's mask was before it was bound, so that `pin u` and a second `pin` start from it.
 * As a rule its threads still cover it. When pin binds the main one too, it leaves a note in the
 * user's runtime folder; `run` leaves one in the program's environment.
 */
#pragma once

#include "topology/cpuset.h"

struct origin {
	CpuSet *mask;
	bool children; /* were bound too, by --per process */
};

bool origin_read(int pid, struct origin *origin, GError **error);
void origin_deinit(struct origin *origin);
typedef struct origin OriginalMask;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OriginalMask, origin_deinit)

bool origin_save(int pid, const struct origin *origin, GError **error);
void origin_forget(int pid);
