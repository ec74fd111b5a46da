/* What the kernel did with each thread, from switch records where there are any, else counters. */
#pragma once

#include "analysis/figures.h"
#include "analysis/tracker.h"
#include "base/units.h"

/* Holds of a GIL that kept somebody waiting this long get an account. */
#define ACCOUNTED_HOLD (10 * NS_PER_MS)

/* Where the time of one hold went, besides running the holder's own code. */
struct hold_account {
	struct span hold;
	uint64_t collect_ns, preempted_ns, asleep_ns;
	/*
	 * Each account is given when its hold ends. Without switch records it is not `settled`
	 * then, and comes `again` once the next reading of the thread's counters has explained it.
	 */
	bool settled, again;
};

typedef void account_sink(struct analysis *analysis, const struct hold_account *account);

void cpu_create(struct analysis *analysis, const struct tracker *tracker, account_sink *sink);
void cpu_destroy(struct analysis *analysis);
/* Takes SPAN_RUN and SPAN_RUNNABLE, and SPAN_HELD_OFF_CPU and SPAN_COLLECT before their hold. */
void cpu_span(struct analysis *analysis, const struct span *span);
/* Takes the holds that get an account. */
void cpu_hold(struct analysis *analysis, const struct span *hold);
/*
 * Takes the events from EVENT_CPU_TIME to EVENT_THROTTLED, each after every span that ended before
 * it. Of those before the window, it gets only EVENT_AFFINITY.
 */
void cpu_event(struct analysis *analysis, const struct event *event);
void cpu_seen_on(struct analysis *analysis, uint32_t thread, uint32_t cpu);
void cpu_finish(struct analysis *analysis);

struct preemption {
	uint64_t ns;
	struct window hold;
};

/* The contended hold in which the thread was pre-empted for longest. */
struct preemption cpu_worst_preemption(const struct analysis *analysis, uint32_t thread);
/* How long the quota of its cgroup stopped the thread's process. */
uint64_t cpu_throttled_ns(const struct analysis *analysis, uint32_t thread);

/* The threads that are allowed exactly the same CPUs. */
struct crowd_demand {
	uint32_t width;     /* how many CPUs; 0 until known */
	uint64_t excess_ns; /* wanted beyond what those CPUs can give */
};

/* `affinity` is the text that lists the CPUs. */
struct crowd_demand cpu_crowd_demand(const struct analysis *analysis, uint32_t affinity);
