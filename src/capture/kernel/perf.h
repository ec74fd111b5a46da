/* perf_event_open: its rings, and the two kinds of event that treadle opens. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum perf_kind {
	PERF_IN,
	PERF_PREEMPTED,
	PERF_ASLEEP,
	PERF_BORN,   /* value: the thread that made it */
	PERF_EXITED, /* also sent when a set-user-ID program sheds the events */
	PERF_RENAMED,
	PERF_SAMPLE, /* value: the address */
	PERF_FULL, /* a ring has no room from now on; value: the switches a second that filled it */
	PERF_LOST, /* value: how many, once it has room again */
};

struct perf_record {
	uint64_t time, value;
	enum perf_kind kind;
	int pid, tid, cpu;
	char name[16];
};

struct perf_event_attr;

/* Opens a software event, whose records have a thread's id and the time; or -1. */
int perf_open_event(struct perf_event_attr attr, int tid, int cpu);

/* 0 when this process may use perf_event_open, else the errno. It never waits. */
int perf_refusal(void);
/* Why the kernel gave that errno, and the remedy. The caller frees it. */
char *perf_explain(int code);

struct perf;

struct perf *perf_create(uint64_t epoch);
void perf_destroy(struct perf *perf);

/*
 * On a machine where nobody uses perf, the first event waits for an RCU grace period. A process
 * of its own sits that out, so that neither the program nor treadle's exit does. True once events
 * open promptly; waits for that for at most `patience` nanoseconds.
 */
bool perf_is_ready(struct perf *perf, uint64_t patience);

/*
 * Whether a followed thread passes that on to all that it starts. That takes an event for each CPU,
 * which the kernel copies for each new thread and visits at each switch. So on a large machine
 * each thread gets one event of its own instead, once the record of its birth has been read.
 */
bool perf_inherits(const struct perf *perf);
/* Asks for the switches of a thread; 0 or an errno. */
int perf_follow(struct perf *perf, int tid);
/* Closes the event of its own that any thread has, unless it is `wanted`. */
void perf_prune(struct perf *perf, bool (*wanted)(void *context, int tid), void *context);
void perf_unfollow_all(struct perf *perf);

enum {
	PERF_SAMPLERS_MAX = 16
};

/* Samples one thread's place in user space; false when the kernel refuses. */
bool perf_sample(struct perf *perf, int tid);
void perf_stop_sampling(struct perf *perf, int tid);

/* The records up to `until`, in order of time. The array lasts until the next call. */
const GArray *perf_drain(struct perf *perf, uint64_t until);
