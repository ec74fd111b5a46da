/*
 * Samples of where long-running Python threads are in native code. A sampled thread pays for a
 * timer at each of its switches, so only those that run long and switch seldom are sampled.
 */
#pragma once

#include "capture/kernel/perf.h"
#include "capture/kernel/tasks.h"
#include "capture/native/stacks.h"

struct native;

struct native *native_create(struct tasks *tasks, struct perf *perf, struct native_stacks *stacks);
void native_destroy(struct native *native);

/* Chooses whom to sample, by the counters that were read at `now`; nobody unless `wanted`. */
void native_poll(struct native *native, uint64_t now, bool wanted);
void native_note(struct native *native, const struct task *task, uint64_t time, uint64_t address);
