#include "analysis/cpu/held_time.h"

#include "analysis/tracker.h"

/* The kernel adds to a running thread's CPU time at each timer tick, at worst this far apart. */
#define TICK ((int64_t)(10 * NS_PER_MS))
/* Counters are too coarse to explain a shorter hold. */
#define EXPLAINABLE (2 * TICK)

static struct thread_figures *figures_of(const struct held_time *time,
                                         const struct held_context *context)
{
	return id_array_at(context->analysis->threads, struct thread_figures, time->thread);
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
	return amount - MIN(amount, taken);
}

void held_time_span(struct held_time *time, const struct held_context *context,
                    const struct span *span)
{
	struct thread_figures *thread = figures_of(time, context);
	uint64_t length = span->end - span->start;

	if (span->kind == SPAN_RUN) {
		time->run_ns += length;
		return;
	}
	/* What earlier holds left behind is cleared by its age. */
	if (time->noted_at <= thread->last_drop)
		time->collect_ns = time->asleep_ns = time->preempted_ns = 0;
	time->noted_at = MAX(time->noted_at, span->end);
	if (span->kind == SPAN_COLLECT) {
		time->collect_ns += length;
	} else if (context->stopped_until > span->start) {
		return;
	} else if (!(span->flags & SPAN_ASLEEP)) {
		time->preempted_ns += length;
		time->all_preempted_ns += length;
	} else {
		time->asleep_ns += length;
		time->all_asleep_ns += length;
	}
}

/* Counters cannot say just when a thread queued, so all of that time is held in its favour. */
static void explain_pending(struct held_time *time, const struct held_context *context)
{
	struct hold_account account = time->pending;
	uint64_t length = account.hold.end - account.hold.start;
	uint64_t off_cpu_ns = less(length, time->over_pending.cpu_ns);

	if (!account.hold.weight)
		return;
	time->pending.hold.weight = 0;
	account.preempted_ns = MIN(length, time->over_pending.runqueue_ns);
	account.surely_preempted_ns = MIN(account.preempted_ns, off_cpu_ns);
	account.asleep_ns = less(off_cpu_ns, account.preempted_ns + TICK);
	account.settled = account.again = true;
	context->sink(context->analysis, &account);
}

/*
 * For a hold that no reading will cover, as when its thread ends first. The part that was not read
 * is taken to have queued as much as the thread's other holds did. A few brief ones say little of
 * a long one, so it is excused no more than they queued in all. On crowded CPUs any stretch may
 * have been one wait for a CPU, so there all of it is excused.
 */
static void guess_pending(struct held_time *time, const struct held_context *context)
{
	struct reading *read = &time->over_pending;
	uint64_t length = time->pending.hold.end - time->pending.hold.start;
	uint64_t unread = less(length, read->cpu_ns + read->runqueue_ns);
	uint64_t other_holds = MAX(less(figures_of(time, context)->holds.sum, unread), 1);
	uint64_t queued = MIN(time->queued_ns, other_holds);
	uint64_t guess = context->crowded
	                         ? unread
	                         : MIN((uint64_t)((double)unread * queued / other_holds), queued);

	/* Its cgroup's count outlives the thread. */
	read->runqueue_ns += MAX(guess, context->throttled_ns - time->throttled_at_read);
	/* A guess only excuses the hold, and proves no time off the CPU. */
	read->cpu_ns = length;
	explain_pending(time, context);
}

void held_time_hold(struct held_time *time, const struct held_context *context,
                    const struct span *hold)
{
	if (context->stopped_until > hold->start)
		return;
	if (time->noted_at <= hold->start)
		time->collect_ns = time->asleep_ns = time->preempted_ns = 0;

	struct hold_account account = {
		.hold = *hold,
		.collect_ns = time->collect_ns,
		.asleep_ns = time->asleep_ns,
		.preempted_ns = time->preempted_ns,
		.surely_preempted_ns = time->preempted_ns,
		.settled = hold->flags & SPAN_FOLLOWED || hold->weight < EXPLAINABLE ||
		           (!time->read && !context->crowded),
	};
	if (!account.settled) {
		guess_pending(time, context);
		time->pending = account;
		time->over_pending =
			hold->start < time->read_at ? time->over_hold : (struct reading){ 0 };
	}
	context->sink(context->analysis, &account);
}

/*
 * Without switch records, time held off the CPU is estimated from two amounts that are known for
 * the stretch between two readings: how long the thread held the GIL, and how long it ran. One that
 * held for 20 ms and ran for 5 was off the CPU for at least 15 ms of those holds.
 *
 * The kernel may book up to a tick of CPU time late, so the first tick of any such difference stays
 * in `unexplained_ns`, where the next reading can cancel it. Only what exceeds that is proven, and
 * goes to `off_cpu_ns`. With a tick of 10 ms:
 *
 *	held	ran	unexplained_ns	off_cpu_ns
 *	20	12	8		0
 *	20	28	0		0		the 8 ms had only been booked late
 *	20	5	10		5
 *
 * `queued_ns` says how much of that can have been pre-emption: the run-queue time of each stretch,
 * up to the time held. The kernel books a wait for a CPU only when it ends, so holds since the
 * thread last ran (`held_before_ns`) count too. The rest of `off_cpu_ns` was spent asleep.
 */
static void estimate_off_cpu(struct held_time *time, struct reading reading, uint64_t held)
{
	time->unexplained_ns = MAX(time->unexplained_ns + (int64_t)(held - reading.cpu_ns), 0);
	if (time->unexplained_ns > TICK) {
		time->off_cpu_ns += time->unexplained_ns - TICK;
		time->unexplained_ns = TICK;
	}
	time->queued_ns += MIN(reading.runqueue_ns, held + time->held_before_ns);
	time->held_before_ns = held + (reading.cpu_ns ? 0 : time->held_before_ns);
}

void held_time_read(struct held_time *time, const struct held_context *context,
                    struct reading reading, uint64_t now)
{
	uint64_t open = tracker_open_hold(context->analysis->tracker, time->thread, now);
	uint64_t held = figures_of(time, context)->holds.sum + open;

	/* The first reading of a thread that was already running is only a base line. */
	if ((time->read || reading.cpu_ns) && context->stopped_until <= time->read_at)
		estimate_off_cpu(time, reading, less(held, time->held_at_read));
	if (open < now - time->read_at)
		time->over_hold = (struct reading){ 0 };
	reading_add(&time->over_hold, reading);
	time->cpu_ns += reading.cpu_ns;
	time->read = true;
	time->read_at = now;
	time->throttled_at_read = context->throttled_ns;
	time->held_at_read = held;
	reading_add(&time->over_pending, reading);
	explain_pending(time, context);
}

void held_time_finish(struct held_time *time, const struct held_context *context)
{
	guess_pending(time, context);

	struct thread_figures *thread = figures_of(time, context);
	/* Switch records can start late, pause or be lost; then they miss some of its CPU time. */
	bool followed = thread->has_switches && time->run_ns >= time->cpu_ns - time->cpu_ns / 10;
	uint64_t missed =
		followed ? 0 : less(time->off_cpu_ns, time->all_preempted_ns + time->all_asleep_ns);
	uint64_t queued = MIN(missed, less(time->queued_ns, time->all_preempted_ns));

	thread->held_preempted_ns += time->all_preempted_ns + queued;
	thread->held_blocked_ns += time->all_asleep_ns + missed - queued;
	thread->held_off_cpu_ns = thread->held_preempted_ns + thread->held_blocked_ns;
}
