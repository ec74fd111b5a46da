/* Where the time of a GIL's holder went: for each of its longer holds, and in total. */
#pragma once

#include "analysis/figures.h"
#include "base/units.h"

/* Holds of a GIL that kept somebody waiting this long get an account. */
#define ACCOUNTED_HOLD (10 * NS_PER_MS)

/* Where the time of one hold went, besides running the holder's own code. */
struct hold_account {
	struct span hold;
	uint64_t collect_ns, asleep_ns;
	uint64_t preempted_ns, surely_preempted_ns; /* at most and at least */
	/*
	 * Each account is given when its hold ends. Without switch records it is not `settled`
	 * then, and comes `again` once the next reading of the thread's counters has explained it.
	 */
	bool settled, again;
};

typedef void account_sink(struct analysis *analysis, const struct hold_account *account);

/* What a thread's counters gained since they were last read. */
struct reading {
	uint64_t cpu_ns, runqueue_ns;
};

static inline void reading_add(struct reading *sum, struct reading more)
{
	sum->cpu_ns += more.cpu_ns;
	sum->runqueue_ns += more.runqueue_ns;
}

/* All that is kept about one thread while it lives. */
struct held_time {
	uint32_t thread;
	uint64_t cpu_ns, run_ns;                  /* by counters, and by switch records */
	uint64_t all_preempted_ns, all_asleep_ns; /* in its holds, by switch records */
	/* The parts of the hold in progress, and when one of them last grew. */
	uint64_t collect_ns, asleep_ns, preempted_ns, noted_at;

	/* As of its last reading. */
	bool read;
	uint64_t read_at, throttled_at_read, held_at_read;
	/* The estimate: see estimate_off_cpu(). */
	int64_t unexplained_ns;
	uint64_t off_cpu_ns, queued_ns, held_before_ns;

	struct reading over_hold;    /* the readings that its open hold reaches into */
	struct hold_account pending; /* a hold that the next reading will explain */
	struct reading over_pending;
};

/* What the functions below need to know beyond the thread. */
struct held_context {
	struct analysis *analysis;
	account_sink *sink;
	uint64_t throttled_ns;  /* of its process, so far */
	uint64_t stopped_until; /* the end of its process's latest stop */
	bool crowded;           /* its process has lately queued much for its CPUs */
};

/* Takes SPAN_RUN, and SPAN_HELD_OFF_CPU and SPAN_COLLECT before their hold. */
void held_time_span(struct held_time *time, const struct held_context *context,
                    const struct span *span);
void held_time_hold(struct held_time *time, const struct held_context *context,
                    const struct span *hold);
void held_time_read(struct held_time *time, const struct held_context *context,
                    struct reading reading, uint64_t now);
/* Adds to the thread's figures of time held off the CPU. */
void held_time_finish(struct held_time *time, const struct held_context *context);
