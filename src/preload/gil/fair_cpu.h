/*
 * Where the fair policy's busy threads run.
 *
 * The kernel wakes a prompt thread on the CPU where it last ran, and may leave it queued there for
 * a whole tick behind a busy one. Busy threads that take turns hop from CPU to CPU, so that happens
 * often. While there are prompt threads, the busy ones therefore share one CPU, which costs them
 * nothing as only one runs at a time, and give way to any thread that wakes on it.
 *
 * A thread is confined only while it holds the GIL or waits for it. Whatever it does after a drop,
 * it does with its own mask. Calls keep errno, and all but the last three are made under the GIL's
 * mutex. Without the bind library they do nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* All zeroes at first. Times are in nanoseconds. */
struct fair_cpu {
	int cpu;               /* the busy threads' CPU plus one, or 0 while they have none */
	int64_t wanted_until;  /* a prompt thread has waited lately, so up to then it is worth it */
	int64_t paused_until;  /* another program crowded that CPU: the kernel may find a better one
	                        */
	int last_tid;          /* the last busy holder */
	bool last_was_asked;   /* and whether it dropped on request, so that it will be back */
	int64_t company_until; /* up to then, another busy thread is on its way to the queue */
	/* To see crowding: how long confined threads held the GIL lately, and ran meanwhile. */
	int64_t held, ran;
	int64_t taken_at, cpu_time_at_take; /* of a confined holder; else 0 */
};

/* The caller's CPU plus one, or 0 where the call is refused. */
int fair_this_cpu(void);

enum drop_cause {
	DROP_UNASKED,
	DROP_FOR_PROMPT,
	DROP_FOR_BUSY,
};

void fair_cpu_note_prompt_wait(struct fair_cpu *state, int64_t now);
/* `busy_waiters` tells whether other busy threads are queued. */
void fair_cpu_take(struct fair_cpu *state, int tid, bool busy, bool busy_waiters, int64_t now);
/* By a confined holder, for a busy waiter that fell asleep on another CPU. */
void fair_cpu_fetch_sleeper(const struct fair_cpu *state, int tid);
void fair_cpu_drop(struct fair_cpu *state, int tid, bool busy, enum drop_cause cause, int64_t now);

/*
 * By a busy waiter, so that it wakes on `cpu`, the state's. True if it is confined there. A move
 * takes too long for the mutex.
 */
bool fair_cpu_before_sleep(int cpu, int tid);
/* Around the wait in which a holder that was asked to drop lets another thread take the GIL. */
void fair_cpu_begin_switch(int tid);
void fair_cpu_end_switch(void);

#pragma GCC visibility pop
