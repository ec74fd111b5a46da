/*
 * The states of threads that no probe covers, by looking at them from outside within a fixed share
 * of a core. A blocked thread is read from /proc and a running one from perf's samples, so none is
 * ever stopped. Of a Python thread, only the waits that its probe cannot see are reported.
 */
#pragma once

#include "capture/kernel/perf.h"
#include "capture/kernel/python_knowledge.h"
#include "capture/kernel/tasks.h"
#include "capture/native/stacks.h"

struct sampler;

/* `perf` may be NULL. */
struct sampler *sampler_create(struct tasks *tasks, struct perf *perf, struct native_stacks *stacks,
                               const struct python_knowledge *python);
void sampler_destroy(struct sampler *sampler);

/* `period` is the time between polls. It may take one part in `share` of a core. */
void sampler_set_pace(struct sampler *sampler, uint64_t period, unsigned share);
/* Before a poll's other events: if treadle was held up, ends the waits that ended meanwhile. */
void sampler_catch_up(struct sampler *sampler, uint64_t now);
void sampler_poll(struct sampler *sampler, uint64_t now);
/* A probe has just entered the process, and takes over the waits of its Python threads. */
void sampler_attached(struct sampler *sampler, int pid);
/* Lets the catalog reuse the ids of locks that ended before then. */
void sampler_forget(struct sampler *sampler, uint64_t before);
