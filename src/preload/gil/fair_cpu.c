#include "preload/gil/fair_cpu.h"

#include <sched.h>
#include <time.h>

#include "preload/common/libc.h"
#include "wire/busy_threads.h"

#define NS_PER_MS INT64_C(1000000)
#define WANTED_NS (1000 * NS_PER_MS)
/* The CPU is crowded when, in so much holding, its threads ran for less than two thirds of it. */
#define CROWDING_NS (60 * NS_PER_MS)
/* A thread that was asked to drop may need a few ticks to get back into the queue. */
#define RETURN_NS (20 * NS_PER_MS)
#define PAUSE_NS (200 * NS_PER_MS)

#define THREADS (&treadle_busy_threads)

/* The CPU plus one that this thread was confined to until it dropped for another busy one; or 0. */
static int cpu_before_drop(void)
{
	return THREADS ? *THREADS->own_word() : 0;
}

int fair_this_cpu(void)
{
	KEEP_ERRNO;
	return sched_getcpu() + 1;
}

static int64_t cpu_time_ns(void)
{
	KEEP_ERRNO;
	struct timespec time = { 0 };

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

static void give_up_cpu(struct fair_cpu *state)
{
	if (state->cpu)
		THREADS->release_all();
	state->cpu = 0;
}

void fair_cpu_note_prompt_wait(struct fair_cpu *state, int64_t now)
{
	state->wanted_until = now + WANTED_NS;
}

bool fair_cpu_before_sleep(int cpu, int tid)
{
	if (!THREADS)
		return false;
	THREADS->note_busy(tid);
	/* From elsewhere it would have to queue behind the holder just to fall asleep. */
	return cpu && cpu == fair_this_cpu() && THREADS->confine(tid, cpu - 1);
}

void fair_cpu_fetch_sleeper(const struct fair_cpu *state, int tid)
{
	THREADS->confine(tid, state->cpu - 1);
}

void fair_cpu_take(struct fair_cpu *state, int tid, bool busy, bool busy_waiters, int64_t now)
{
	if (!THREADS)
		return;

	bool wanted = busy && now < state->wanted_until;
	THREADS->give_way(wanted);
	if (!busy)
		return;

	THREADS->note_busy(tid);
	if (state->last_was_asked && state->last_tid != tid)
		state->company_until = now + RETURN_NS;
	/* A lone busy thread stays put by itself, and may never come by again to be released. */
	bool has_company = busy_waiters || now < state->company_until;
	bool confines = wanted && now >= state->paused_until;
	if (!confines)
		give_up_cpu(state);
	if (!confines || !has_company) {
		THREADS->release();
	} else {
		state->cpu = state->cpu ?: fair_this_cpu();
		if (state->cpu && THREADS->confine(tid, state->cpu - 1)) {
			state->taken_at = now;
			state->cpu_time_at_take = cpu_time_ns();
		}
	}
}

static void watch_for_crowding(struct fair_cpu *state, int64_t now)
{
	state->held += now - state->taken_at;
	state->ran += cpu_time_ns() - state->cpu_time_at_take;
	state->taken_at = 0;
	if (state->held < CROWDING_NS)
		return;
	if (state->ran < state->held * 2 / 3) {
		state->paused_until = now + PAUSE_NS;
		give_up_cpu(state);
	}
	state->held = state->ran = 0;
}

void fair_cpu_drop(struct fair_cpu *state, int tid, bool busy, enum drop_cause cause, int64_t now)
{
	if (!THREADS)
		return;
	if (state->taken_at)
		watch_for_crowding(state, now);
	if (busy) {
		state->last_tid = tid;
		state->last_was_asked = cause != DROP_UNASKED;
	}
	/* It may go on computing here without the GIL, so the next one must be free to go
	 * elsewhere. */
	if (busy && cause == DROP_UNASKED) {
		give_up_cpu(state);
		state->company_until = 0;
	}
	int cpu = THREADS->release() + 1;
	/* A prompt taker leaves this CPU free, so the kernel will wake the thread here anyway. */
	*THREADS->own_word() = cause == DROP_FOR_BUSY ? cpu : 0;
}

void fair_cpu_begin_switch(int tid)
{
	if (cpu_before_drop())
		THREADS->confine(tid, cpu_before_drop() - 1);
}

void fair_cpu_end_switch(void)
{
	if (cpu_before_drop())
		THREADS->release();
}
