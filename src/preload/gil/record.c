#include "preload/gil/record.h"

#include <limits.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "preload/gil/inspect.h"
#include "preload/gil/patches.h"
#include "preload/gil/ticks.h"

#define RETRY_PERIOD (UINT64_C(1) << 20)

static void sync_with_python(struct gil *gil)
{
	gil->state = gil->lock->last_holder;
	gil->switch_number = gil->lock->switch_number;
}

static void put_interval(struct gil *gil, uint64_t now)
{
	gil->interval = gil->lock->interval;
	ring_put(&gil->ring, RECORD_INTERVAL, 0, now, gil->interval);
}

static void note_whether_off(struct gil *gil)
{
	if (gil->python->free_threaded)
		gil->ring.header->off = !python_gil_enabled(gil->lock);
}

static void forget_interpreter(struct gil *gil)
{
	sync_with_python(gil);
	gil->quick_limit = 0;
	gil->holder = gil->resuming.tid = gil->collector = 0;
	gil->held = gil->requested = gil->enabling = false;
	gil->collecting = NULL;
	gil->lane = NULL;
	memset(gil->notes, 0, sizeof(gil->notes));
	if (settings.ticks)
		ticks_prepare(gil->python);
}

void record_start(struct gil *gil)
{
	const struct python *python = gil->python;
	struct ring_header header = {
		.version = RING_VERSION,
		.pid = getpid(),
		.major = python->major,
		.minor = python->minor,
		.subinterpreter = !python_holds(python, (uintptr_t)gil->lock),
		.free_threaded = python->free_threaded,
		.has_stacks = python->cpy.layout != NULL,
		.runtime = python->runtime,
		.gil = (uintptr_t)gil->lock,
	};

	memcpy(header.python, python->version, sizeof(python->version));
	/* A ring that has been opened before belonged to another recorder. */
	if (gil->ring.header)
		memset(gil->stacks, 0, sizeof(gil->stacks));
	forget_interpreter(gil);
	gil->in_gap = false;
	gil->lost = 0;
	/* The first hook then records the count of zero that the others rise from. */
	gil->ticks_recorded = settings.ticks ? UINT64_MAX : 0;
	gil->gaps++;
	if (!ring_open(&gil->ring, &header))
		return;
	note_whether_off(gil);
	put_interval(gil, ring_clock(settings.cycles));
}

static void end_gap(struct gil *gil, uint64_t now)
{
	gil->in_gap = false;
	ring_put(&gil->ring, RECORD_FOUND, 0, now, gil->lost);
	if (gil->held)
		ring_put(&gil->ring, RECORD_HOLDING, gil->holder, now, 0);
}

/* Returns the time, or 0 when this hook's event cannot be recorded. */
static uint64_t begin(struct gil *gil)
{
	struct ring_writer *ring = &gil->ring;

	gil->quick_limit = 0;
	if (ring->open && __atomic_load_n(&ring->header->stop, __ATOMIC_RELAXED))
		ring_close(ring);
	if (ring->head >= ring->limit && gil == main_slot.gil)
		patches_review(gil);
	if (!ring->open)
		return 0;
	if (!ring_has_room(ring)) {
		if (!gil->in_gap) {
			ring_put(ring, RECORD_LOST, 0, ring_clock(settings.cycles), 0);
			gil->in_gap = true;
			gil->gaps++;
		}
		ring->header->lost = ++gil->lost;
		return 0;
	}

	uint64_t now = ring_clock(settings.cycles);
	if (gil->in_gap)
		end_gap(gil, now);
	if (gil->interval != gil->lock->interval)
		put_interval(gil, now);
	uint64_t ticks = __atomic_load_n(&ring->header->ticks, __ATOMIC_RELAXED);
	if (ticks != gil->ticks_recorded)
		ring_put(ring, RECORD_TICKS, 0, now, gil->ticks_recorded = ticks);
	note_whether_off(gil);
	if (gil->enabling && python_gil_enabled(gil->lock) == INT_MAX) {
		ring_put(ring, RECORD_ENABLED, 0, now, 0);
		gil->enabling = false;
	}
	return now;
}

void record_restart(struct gil *gil)
{
	uint64_t now = begin(gil);

	forget_interpreter(gil);
	if (now) {
		ring_put(&gil->ring, RECORD_RESTART, 0, now, 0);
		put_interval(gil, now);
	}
}

/* A waiter that CPython ended or parked is known only by the next hook being another thread's. */
static void settle_resuming(struct gil *gil, int continuing_tid, uint64_t now)
{
	if (now && gil->resuming.tid && gil->resuming.tid != continuing_tid)
		ring_put(&gil->ring, RECORD_ABANDON, gil->resuming.tid, now, 0);
	gil->resuming.tid = 0;
}

static void allow_quick(struct gil *gil, uint64_t now)
{
	/* While the GIL can be turned off, a thread may signal a drop without having held it. */
	bool certain = !gil->python->free_threaded || python_gil_enabled(gil->lock) == INT_MAX;

	if (!certain || gil->requested || settings.ticks)
		return;
	gil->quick_limit = gil->ring.limit;
	gil->quick_span =
		gil->waiters ? inspect_stack_due_in(gil, now - gil->contended_since) : QUICK_SPAN;
}

static void put_retries(struct gil *gil, struct waiter *waiter, uint64_t now)
{
	if (waiter->retries)
		ring_put(&gil->ring, RECORD_RETRY, waiter->tid, now, waiter->retries - 1);
	waiter->retries = 0;
}

void record_take(struct gil *gil, int tid)
{
	bool was_off = gil->ring.open && gil->ring.header->off;
	uint64_t now = begin(gil);
	struct waiter waiter = gil->resuming;
	bool switched = gil->state != gil->lock->last_holder;
	uint32_t counted = gil->lock->switch_number - gil->switch_number;
	int previous = gil->holder;

	settle_resuming(gil, tid, now);
	sync_with_python(gil);
	gil->holder = tid;
	gil->thread = __builtin_thread_pointer();
	gil->held = true;
	gil->requested = gil->seen_collecting = false;
	if (previous != tid || waiter.tid || !gil->contended_since)
		gil->contended_since = now;
	if (settings.ticks && gil->ring.open)
		ticks_take(gil);
	if (!now)
		return;

	int cpu = -1;
	if (waiter.tid == tid) {
		cpu = sched_getcpu();
		put_retries(gil, &waiter, now);
		inspect_after_wait(gil, now, waiter.since ? now - waiter.since : 0);
	}
	ring_put(&gil->ring, RECORD_TAKE, tid, now,
	         (uint64_t)counted << TAKE_COUNTED_SHIFT | (cpu + 1) << TAKE_CPU_SHIFT | switched);
	inspect_new_holder(gil, previous, now);
	if (was_off && python_gil_enabled(gil->lock))
		inspect_import(gil);
	if (!inspect_wants_name(gil, now))
		allow_quick(gil, now);
}

void record_drop(struct gil *gil, int tid)
{
	uint64_t now = begin(gil);

	settle_resuming(gil, 0, now);
	/* When a free-threaded build turns its GIL off, each waiter signals as it leaves. */
	if (gil->python->free_threaded && gil->holder && !(gil->held && gil->holder == tid))
		return;
	if (!gil->holder) {
		/* The recording began during this hold. */
		gil->holder = tid;
		if (now)
			ring_put(&gil->ring, RECORD_HOLDING, tid, now, 0);
	}
	sync_with_python(gil);
	if (settings.ticks && gil->ring.open)
		ticks_drop(gil);
	if (now) {
		inspect_before_drop(gil, now, gil->waiters ? now - gil->contended_since : 0);
		ring_put(&gil->ring, RECORD_DROP, gil->holder, now, gil->requested);
	}
	gil->held = gil->requested = false;
	gil->contended_since = gil->quick_at = now;
	if (now)
		allow_quick(gil, now);
}

/* The recorder forgets every wait at a gap. */
static void restate_wait(struct gil *gil, struct waiter *waiter, uint64_t now)
{
	if (waiter->gaps != gil->gaps)
		ring_put(&gil->ring, RECORD_WAITING, waiter->tid, now, 0);
	waiter->gaps = gil->gaps;
}

void record_wait(struct gil *gil, struct waiter *waiter, bool first_slice)
{
	gil->waiters++;
	if (!first_slice) {
		*waiter = gil->resuming;
		gil->resuming.tid = 0;
		return;
	}

	uint64_t now = begin(gil);
	settle_resuming(gil, 0, now);
	waiter->since = waiter->recorded_at = now;
	waiter->gaps = gil->gaps - !now;
	if (!now)
		return;
	if (gil->waiters == 1)
		gil->contended_since = now;
	if (!gil->holder && !gil->held) {
		gil->held = true;
		ring_put(&gil->ring, RECORD_HOLDING, 0, now, 0);
	}
	ring_put(&gil->ring, RECORD_WAIT, waiter->tid, now, 0);
	inspect_collector(gil, now);
}

void record_wake(struct gil *gil, struct waiter *waiter, bool requests_drop)
{
	bool waits_on = gil->lock->locked;

	gil->waiters--;
	/*
	 * Each brief release wakes a waiter in vain. Writing a record for each would drag the ring
	 * from CPU to CPU, so those that come close together are only counted.
	 */
	bool repeats = waits_on && !requests_drop && waiter->gaps == gil->gaps &&
	               ring_clock(settings.cycles) - waiter->recorded_at < RETRY_PERIOD;
	if (repeats && !gil->resuming.tid) {
		waiter->retries++;
		gil->resuming = *waiter;
		return;
	}

	gil->quick_limit = 0;
	gil->requested |= requests_drop;
	/* A waiter that finds the GIL free takes it at once, and that is the event. */
	if (waits_on || gil->resuming.tid || waiter->gaps != gil->gaps) {
		uint64_t now = waiter->recorded_at = begin(gil);
		settle_resuming(gil, 0, now);
		if (now)
			restate_wait(gil, waiter, now);
		if (now && waits_on) {
			waiter->retries += !requests_drop;
			put_retries(gil, waiter, now);
			if (requests_drop)
				ring_put(&gil->ring, RECORD_REQUEST, waiter->tid, now, 0);
			inspect_collector(gil, now);
		}
	}
	gil->resuming = *waiter;
}
