/*
 * The fair GIL policy: it decides when each wait for the GIL ends, and whom a drop wakes.
 *
 * Threads that let go after short holds are "prompt": they interrupt a busy holder at once. The
 * others are "busy": they take turns of one switch interval, least served first. While a busy
 * thread waits, the prompt ones run on a credit that busy holds refill.
 *
 * Invariants, checked on the model in tests/fair.pml:
 *  1. Nothing of CPython's is written. Its mutex and `locked` flag decide who holds the GIL, and
 *     each result of fair_wait() is one that pthread_cond_timedwait() may give.
 *  2. A thread is queued only while it is inside fair_wait(), so one that CPython ends or parks
 *     leaves nothing behind.
 *  3. While the GIL is free and threads are queued, one of them is awake, unless the rest of
 *     a turn is being kept for the busy thread that was interrupted.
 *  4. A hold that lasts a whole interval times every waiter out, as it does without the policy.
 *  5. The first of each queue is due within two intervals, and then asks every holder it meets to
 *     drop. Releasing and retaking the GIL does not put that off.
 *
 * `struct fair` starts as zeroes, and is zeroed again in a fork child. Calls keep errno, and are
 * made under the GIL's mutex.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct fair_gil {
	pthread_mutex_t *mutex;
	const int *locked;
	const unsigned long *interval_us, *switch_number;
};

/* What is remembered of a thread. Times are in nanoseconds. */
struct fair_account {
	int tid;
	int cpu;      /* plus one, or 0 for unknown */
	int64_t load; /* time held, halved at each release of its own accord */
	int64_t rank; /* time held while busy, on a scale that all busy threads share */
	int64_t dropped_at;
	bool returned; /* it came straight back after its last drop */
};

struct fair_queue {
	struct fair_waiter *first, *last;
	int64_t since; /* when it was last served, or stopped being empty */
};

/* A thread's place in a queue. It lives on that thread's stack. */
struct fair_waiter {
	struct fair_waiter *previous, *next;
	struct fair_queue *queue;
	struct fair_account account;
	int64_t rank;     /* queues are sorted by this */
	bool resumes;     /* to finish a turn that was interrupted */
	int64_t woken_at; /* by a drop, until it next sleeps; else 0 */
	bool stands_in;   /* for an heir that is slow to get a CPU */
	int state;        /* a futex */
};

#define FAIR_ACCOUNTS 128

struct fair {
	/* Whether holds are being timed: from a first wait to a drop that nobody waits for. */
	bool contended;
	bool asked;    /* the latest holder was asked to drop */
	bool busy;     /* the latest holder is a busy thread */
	bool held;     /* as of `settled_at` */
	bool repaying; /* the credit ran out, and is not yet worth using again */
	struct fair_account holder;
	int resuming; /* the interrupted thread, while its turn is kept for it */
	int64_t taken_at, dropped_at;
	int64_t spent, settled_at; /* of the credit */
	int64_t rank;              /* of the busy thread that was served last */
	struct fair_queue prompt_queue, busy_queue;
	/* The waiter that has gone back to CPython, which keeps the mutex until it calls again. */
	struct fair_waiter away;
	struct fair_account accounts[FAIR_ACCOUNTS];
};

/* Stands in for pthread_cond_timedwait(cond). */
int fair_wait(struct fair *fair, const struct fair_gil *gil, int tid);
/* Called when a thread has taken the GIL. */
void fair_take(struct fair *fair, const struct fair_gil *gil, int tid);
/* Stands in for pthread_cond_signal(cond), whether or not the caller held the GIL. */
int fair_drop(struct fair *fair, const struct fair_gil *gil, int tid);

/*
 * Whether a holder that was asked to drop has anybody to wait for. Call it under the switch mutex.
 * A daemon thread that ends at finalisation leaves its request standing in 3.9 and early 3.10, and
 * the policy makes far more requests than CPython does.
 */
static inline bool fair_has_successor(const struct fair *fair)
{
	return fair->contended;
}

#pragma GCC visibility pop
