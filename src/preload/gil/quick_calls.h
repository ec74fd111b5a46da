/*
 * read() and write() in a tight loop, at no cost in readings of the clock.
 *
 * Python drops the GIL just before such a call and takes it just after, and both are timed anyway.
 * So once a call has returned at once, the thread's next ones from the same place on the same
 * descriptor start at the drop's time and go straight to libc. The GIL's next hook ends them.
 */
#pragma once

#include "preload/gil/gil.h"
#include "preload/waits/lanes.h"

#pragma GCC visibility push(hidden)

/* In the hook of a take that came too soon after the drop for any call to have blocked. */
static inline void quick_call_end(const struct gil *gil)
{
	if (gil->lane && gil->lane->quick_call)
		lane_hide(gil->lane);
}

/* In the hook of any other take, or of a wait. Records the thread's call if it was slow. */
struct wait_lane *quick_call_settle(int tid);

#pragma GCC visibility pop
