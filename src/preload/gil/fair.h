/*
 * The fair GIL policy: it decides when each wait for the GIL ends, and whom a drop wakes.
 *
 * A thread's *load* says how long it has held the GIL lately. Threads with little load are
 * *prompt*, and interrupt a busy holder at once. The others are *busy*, and take *turns* of one
 * switch interval, least served first. Each kind has a queue, and the *heir* is the first of one of
 * them: the waiter that is to have the GIL next. So that prompt threads cannot starve busy ones,
 * the time for which they keep a busy thread waiting is charged to a *credit* of one interval,
 * which busy holds earn back. fair_cpu.h tells on which CPUs the busy threads run.
 *
 * An example, with threads A and B computing and S serving requests, at an interval of 5 ms:
 *   0.0 ms  A starts a turn. B waits in the busy queue.
 *   2.0 ms  S gets a request, joins the prompt queue and asks A to drop. A's turn is kept for it
 *           (`resuming`), so A rejoins the queue ahead of B.
 *   2.1 ms  S has answered and sleeps, having spent 0.1 ms of the credit. A goes on.
 *   5.0 ms  B has waited an interval and asks A to drop. A's `served` has grown, so it goes behind.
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

#include "preload/gil/fair_cpu.h"

#pragma GCC visibility push(hidden)

/* The parts of CPython's GIL that the policy reads. */
struct fair_gil {
	pthread_mutex_t *mutex;
	const int *locked;
	const unsigned long *interval_us, *switch_number;
};

/* What is remembered of a thread. Times are in nanoseconds, by the monotonic clock. */
struct fair_account {
	int tid;
	int cpu; /* where it last took or dropped the GIL, plus one; 0 for unknown */
	/* Time held while others waited, halved at each drop that nobody asked for. */
	int64_t load;
	/* All its time held, counted on from `fair.served`, so that a newcomer starts level. */
	int64_t served;
	int64_t dropped_at;
	bool returned; /* it wanted the GIL back straight after its last drop */
};

struct fair_queue {
	struct fair_waiter *first, *last;
	int64_t since; /* when its first waiter last got the GIL, or it stopped being empty */
};

/* A thread's place in a queue. It lives on that thread's stack. */
struct fair_waiter {
	struct fair_waiter *previous, *next;
	struct fair_queue *queue;
	struct fair_account account;
	/* Lowest first: `served` for a busy thread, and for a prompt one when its patience ends. */
	int64_t sort_key;
	bool resumes;     /* it was interrupted, and has gone to the front to finish its turn */
	int64_t woken_at; /* when a drop woke it, until it next sleeps; else 0 */
	bool stands_in;   /* it may take the GIL in place of an heir that is slow to get a CPU */
	bool strayed;     /* it is busy, and fell asleep away from the busy threads' CPU */
	int state;        /* the futex that it sleeps on: awake, asleep or woken */
};

#define FAIR_ACCOUNTS 128

struct fair {
	/* Whether holds are being timed: from a first wait to a drop that nobody waits for. */
	bool contended;

	/* The thread that holds the GIL, or held it last. */
	struct fair_account holder;
	bool held;  /* it still does */
	bool busy;  /* it is a busy thread */
	bool asked; /* a waiter has asked it to drop */
	int64_t taken_at, dropped_at;

	/* The credit: how much was spent as of `settled_at`, from 0 to two intervals. */
	int64_t spent, settled_at;
	bool repaying; /* it ran out, and prompt threads wait until a tenth is earned back */

	struct fair_queue prompt_queue, busy_queue;
	int64_t served; /* that of the busy thread whose turn began last */
	/* An interrupted busy thread that is not back in the queue yet, and keeps its turn; or 0.
	 */
	int resuming;
	/*
	 * A copy of the waiter that has just returned to CPython, if its tid is not 0. CPython
	 * keeps the mutex until that thread takes the GIL or waits again, when it gets its old
	 * place back.
	 */
	struct fair_waiter away;

	struct fair_cpu cpu;
	/* A cache by tid. A thread that is not in it counts as new, and so as prompt. */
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
