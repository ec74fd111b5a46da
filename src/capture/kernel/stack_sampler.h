/* Perf samples of one running thread, each with its registers and the top of its stack. */
#pragma once

#include "capture/native/unwind.h"

struct stack_sampler;

/* It samples every millisecond until it is paced. NULL when the kernel refuses. */
struct stack_sampler *stack_sampler_create(int tid);
void stack_sampler_destroy(struct stack_sampler *sampler);

/*
 * A sampled thread pays for a timer at each of its switches, so one that switches often is sampled
 * in short bursts with rests between. `gain` is what its counters rose by in the time `elapsed`,
 * and `period` the CPU time between samples when it needs no rests.
 */
void stack_sampler_pace(struct stack_sampler *sampler, uint64_t period,
                        const struct task_schedstat *gain, uint64_t elapsed, uint64_t now);
/* Call it at every poll. */
void stack_sampler_end_burst(struct stack_sampler *sampler, uint64_t now);

/* The first sample since the last call, if there is one. It lasts until the next call. */
bool stack_sampler_take(struct stack_sampler *sampler, struct unwind_start *start);
