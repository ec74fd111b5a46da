/* Perf samples of one running thread, each with its registers and the top of its stack. */
#pragma once

#include "capture/native/unwind.h"

struct stack_sampler;

/* It samples in a quick burst until it is paced. NULL when the kernel refuses. */
struct stack_sampler *stack_sampler_create(int tid);
void stack_sampler_destroy(struct stack_sampler *sampler);

/*
 * A sampled thread pays for a timer at each of its switches, so sampling rests after many.
 * `switches` is their number between the times `from` and `now`. `period` is of its CPU time.
 */
void stack_sampler_pace(struct stack_sampler *sampler, uint64_t period, uint64_t switches,
                        uint64_t from, uint64_t now);

/* The first sample since the last call, if there is one. It lasts until the next call. */
bool stack_sampler_take(struct stack_sampler *sampler, struct unwind_start *start);
