/*
 * What the kernel did with the watched processes and all their descendants, as events: switch
 * records where perf_event_open is allowed, and counters from /proc and the cgroup everywhere.
 * Nothing here fails: what cannot be had is left out, and the catalog's facts say so.
 */
#pragma once

#include "capture/kernel/sampler.h"
#include "capture/task_ids.h"
#include "trace/event.h"

struct kernel_options {
	uint64_t epoch;         /* the CLOCK_MONOTONIC time that events count from */
	uint64_t sample_period; /* of /proc; longer when there are too many threads to afford it */
	uint64_t poll_period;   /* between calls of kernel_poll() */
	struct python_knowledge python;
	bool switches; /* ask for switch records */
	bool native;   /* sample the native code of Python threads, and all else more often */
};

struct kernel;

struct kernel *kernel_create(struct task_ids *task_ids, const struct kernel_options *options);
void kernel_destroy(struct kernel *kernel);

/* `fresh`: a child of ours with one thread, stopped before its exec. A repeated call is cheap. */
void kernel_watch(struct kernel *kernel, int pid, bool fresh);

/*
 * Gathers what is due; call it every 5 to 50 ms. With `last`, reads every counter now, while the
 * program's zombie can still be asked, and completes the facts.
 */
void kernel_poll(struct kernel *kernel, uint64_t now, bool last);
/* Changes `poll_period`, `sample_period` and `native` of its options. */
void kernel_set_pace(struct kernel *kernel, uint64_t poll_period, uint64_t sample_period,
                     bool native);
/* As session_attached() and session_forget(). */
void kernel_attached(struct kernel *kernel, int pid);
void kernel_forget(struct kernel *kernel, uint64_t before);
/* The gathered events up to `until`, in order of time; 0 when there are no more. */
size_t kernel_read(struct kernel *kernel, uint64_t until, struct event *events, size_t max);
