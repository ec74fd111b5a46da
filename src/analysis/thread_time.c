#include "analysis/thread_time.h"

#include <glib.h>

/* Unsigned arithmetic wraps, so a factor of -1 subtracts. */
static void add_times(struct thread_time *sum, const struct thread_time *more, uint64_t factor)
{
	for (int state = 0; state < STATE_COUNT; state++)
		sum->ns[state] += factor * more->ns[state];
	sum->idle_ns += factor * more->idle_ns;
	sum->held_ns += factor * more->held_ns;
	sum->gil_wait_ns += factor * more->gil_wait_ns;
	sum->cpu_ns += factor * more->cpu_ns;
	sum->spin_ns += factor * more->spin_ns;
	sum->runqueue_ns += factor * more->runqueue_ns;
	sum->has_cpu_time |= more->has_cpu_time;
	sum->has_runqueue |= more->has_runqueue;
	sum->sampled |= more->sampled;
}

void thread_time_add(struct thread_time *sum, const struct thread_time *more)
{
	add_times(sum, more, 1);
}

struct thread_time thread_time_since(const struct thread_time *later,
                                     const struct thread_time *earlier)
{
	struct thread_time gain = *later;

	add_times(&gain, earlier, -1);
	return gain;
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
	return amount - MIN(amount, taken);
}

static uint64_t sum_of(const struct thread_time *time, int first, int last)
{
	uint64_t sum = 0;

	for (int state = first; state <= last; state++)
		sum += time->ns[state];
	return sum;
}

/* Shrinks those states in proportion, until together they are at most `most`. */
static void shrink(struct thread_time *time, int first, int last, uint64_t most)
{
	uint64_t sum = sum_of(time, first, last);

	if (sum <= most)
		return;
	for (int state = first; state <= last; state++)
		time->ns[state] = (__uint128_t)time->ns[state] * most / sum;
	time->idle_ns = (__uint128_t)time->idle_ns * most / sum;
}

void thread_time_settle(struct thread_time *time, uint64_t life)
{
	uint64_t *ns = time->ns;
	/* With no counters, holding the GIL is the only sign of work. */
	uint64_t worked = time->has_cpu_time ? time->cpu_ns : time->held_ns;

	/* Without switch records, a spin includes its time in the queue for a CPU. */
	if (time->has_cpu_time)
		ns[STATE_SPINNING] = MIN(ns[STATE_SPINNING], less(worked, ns[STATE_RUNNING]));
	/* A sample stands for the time up to the next one, which the exact counters overrule. */
	if (time->sampled && time->has_cpu_time)
		shrink(time, STATE_LOCK, STATE_UNKNOWN,
		       less(life, worked + time->runqueue_ns + ns[STATE_GIL]));
	shrink(time, STATE_RUNNING, STATE_UNKNOWN, life);

	uint64_t rest = life - sum_of(time, STATE_RUNNING, STATE_UNKNOWN);
	uint64_t running = MIN(rest, less(worked, ns[STATE_RUNNING] + ns[STATE_SPINNING]));
	ns[STATE_RUNNING] += running;
	ns[STATE_UNKNOWN] += rest - running;

	/* Switch records do not show a wake-up, so the queue for a CPU after one looks like sleep.
	 */
	uint64_t queued = MIN(ns[STATE_UNKNOWN], less(time->runqueue_ns, ns[STATE_RUNNABLE]));
	ns[STATE_RUNNABLE] += queued;
	ns[STATE_UNKNOWN] -= queued;

	if (time->spin_ns) {
		uint64_t on_cpu = ns[STATE_RUNNING] + ns[STATE_SPINNING];

		ns[STATE_SPINNING] = MIN(time->spin_ns, on_cpu);
		ns[STATE_RUNNING] = on_cpu - ns[STATE_SPINNING];
	}
}

uint64_t thread_time_occupied(const struct thread_time *time)
{
	return less(sum_of(time, STATE_RUNNING, STATE_SLEEP), time->idle_ns);
}
