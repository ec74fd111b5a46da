/* Perf samples of one running thread, each with its registers and the top of its stack. */
#pragma once

#include "capture/native/unwind.h"

struct stack_sampler;

/* `period` is of the thread's CPU time. NULL when the kernel refuses. */
struct stack_sampler *stack_sampler_create(int tid, uint64_t period);
void stack_sampler_destroy(struct stack_sampler *sampler);

/* While it is on, the thread pays for a timer at each of its switches. It starts on. */
void stack_sampler_switch(struct stack_sampler *sampler, bool on);

/* The first sample since the last call, if there is one. It lasts until the next call. */
bool stack_sampler_take(struct stack_sampler *sampler, struct unwind_start *start);
