/* What the kernel did with each thread, from switch records where there are any, else counters. */
#pragma once

#include "analysis/cpu/crowds.h"
#include "analysis/cpu/held_time.h"
#include "analysis/tracker.h"

void cpu_create(struct analysis *analysis, account_sink *sink);
void cpu_destroy(struct analysis *analysis);
/* Takes SPAN_RUN and SPAN_RUNNABLE, and SPAN_HELD_OFF_CPU and SPAN_COLLECT before their hold. */
void cpu_span(struct analysis *analysis, const struct span *span);
/* Takes the holds that get an account. */
void cpu_hold(struct analysis *analysis, const struct span *hold);
/*
 * Takes readings of counters, and waits for a RESOURCE_STOP, each after every span that ended
 * before it. Of the readings before the window, it gets only EVENT_AFFINITY. It also takes the
 * EVENT_THREAD_START of a thread that shares the id of an ended one.
 */
void cpu_event(struct analysis *analysis, const struct event *event);
void cpu_seen_on(struct analysis *analysis, uint32_t thread, uint32_t cpu);
/* After the thread's last span: completes its figures, and forgets the rest about it. */
void cpu_thread_end(struct analysis *analysis, uint32_t thread);
void cpu_finish(struct analysis *analysis);

/* How long the quota of its cgroup stopped the thread's process. */
uint64_t cpu_throttled_ns(const struct analysis *analysis, uint32_t thread);
/* Whether a signal or a debugger has stopped its process at any time after `since`. */
bool cpu_was_stopped(const struct analysis *analysis, uint32_t thread, uint64_t since);
const struct crowds *cpu_crowds(const struct analysis *analysis);
