#include "capture/probe/lateness.h"

#include "base/units.h"

enum {
	TICKS_LEAST = 3
};

void lateness_poll(struct lateness *lateness, uint64_t start, int timeout_ms, bool timed_out)
{
	if (!timeout_ms)
		return;
	if (timeout_ms < 0) {
		*lateness = (struct lateness){ 0 };
		return;
	}
	uint64_t timeout = timeout_ms * NS_PER_MS;
	lateness->deadline = timed_out ? 0 : start + timeout;
	lateness->ticks += timed_out;
	lateness->period = MAX(lateness->period, timeout);
}

uint64_t lateness_after(struct lateness *lateness, uint64_t start, uint64_t end,
                        int next_timeout_ms)
{
	uint64_t due = lateness->deadline > start       ? lateness->deadline
	               : lateness->ticks >= TICKS_LEAST ? start + lateness->period
	                                                : 0;

	*lateness = (struct lateness){ .deadline = lateness->deadline };
	return !next_timeout_ms && due < end ? due : 0;
}
