#include "preload/gil/quick_calls.h"

#include <unistd.h>

#include "preload/waits/calls.h"

/* An address leaves the top bits free. */
static uint64_t call_key(uintptr_t caller, int fd)
{
	return caller ^ (uint64_t)fd << 47;
}

/*
 * The lane of the calling thread, if the main GIL's latest event was this thread's drop. Another
 * thread's take sets `thread` before `lane`, so a lane read first is never that other's.
 */
static inline struct wait_lane *lane_after_drop(const struct gil *gil)
{
	struct wait_lane *lane = gil ? __atomic_load_n(&gil->lane, __ATOMIC_ACQUIRE) : NULL;

	return lane && gil->thread == __builtin_thread_pointer() && !gil->held && gil->quick_limit
	               ? lane
	               : NULL;
}

static inline bool begin_quickly(uintptr_t caller, int fd)
{
	const struct gil *gil = main_slot.gil;
	struct wait_lane *lane = lane_after_drop(gil);

	if (!lane || lane->quick_call != call_key(caller, fd))
		return false;
	/* The rest of the lane's record is still that of the call before. */
	__atomic_store_n(&lane->current.time, gil->quick_at, __ATOMIC_RELEASE);
	return true;
}

/* A library may do other work between its drop and its call, so only the interpreter's count. */
static void end_timed(const struct call *call, bool failed, uintptr_t caller, int fd)
{
	const struct gil *gil = main_slot.gil;

	if (call_end(call, failed) && lane_after_drop(gil) == call->lane &&
	    python_holds(gil->python, caller) && call->start - gil->quick_at < BRIEF_CALL)
		call->lane->quick_call = call_key(caller, fd);
}

static __attribute__((noinline)) ssize_t read_timed(int fd, void *data, size_t size,
                                                    uintptr_t caller)
{
	PASS_UNLESS_RECORDED(read, (fd, data, size));
	struct call call = call_begin(WAIT_DESCRIPTOR, 0, fd);
	ssize_t result = REAL(read)(fd, data, size);

	end_timed(&call, result < 0, caller, fd);
	return result;
}

static __attribute__((noinline)) ssize_t write_timed(int fd, const void *data, size_t size,
                                                     uintptr_t caller)
{
	PASS_UNLESS_RECORDED(write, (fd, data, size));
	struct call call = call_begin(WAIT_DESCRIPTOR, WAIT_OUTPUT, fd);
	ssize_t result = REAL(write)(fd, data, size);

	end_timed(&call, result < 0, caller, fd);
	return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
HOOK ssize_t read(int fd, void *data, size_t size)
{
	return begin_quickly(CALLER, fd) ? REAL(read)(fd, data, size)
	                                 : read_timed(fd, data, size, CALLER);
}

HOOK ssize_t write(int fd, const void *data, size_t size)
{
	return begin_quickly(CALLER, fd) ? REAL(write)(fd, data, size)
	                                 : write_timed(fd, data, size, CALLER);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

struct wait_lane *quick_call_settle(int tid)
{
	struct wait_ring *ring = lanes_ring();
	struct wait_lane *lane = ring ? lane_hinted(ring, tid) : NULL;

	if (!lane || !lane->current.time)
		return lane;
	/* Any other wait that is still shown was left by a jump out of a signal handler. */
	if (!lane->quick_call)
		lane_hide(lane);
	else if (!call_end(&(struct call){ lane->current.time, ring, lane }, false))
		lane->quick_call = 0;
	return lane;
}
