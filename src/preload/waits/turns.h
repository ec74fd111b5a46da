/*
 * The turns of event loops. One lasts from the return of epoll_wait() to its next call. Every such
 * call is reported with its stack, and the recorder tells which of them are a loop's.
 */
#pragma once

#include <sys/epoll.h>

#include "preload/waits/lanes.h"

#pragma GCC visibility push(hidden)

/* Turns that follow at once share a record for this long: a quarter to half a millisecond. */
#define SHARED_TURNS (UINT64_C(1) << (settings.cycles ? 20 : 18))

/* As lane_put(), for a mark or a turn, whose beginning and end the recorder has to pair. */
static inline bool lane_put_paired(struct wait_lane *lane, struct wait_record *record,
                                   const void *text)
{
	record->flags = lane->turns.lost ? WAIT_AFTER_LOSS : 0;
	lane->turns.lost = !lane_put(lane, record, text);
	return !lane->turns.lost;
}

bool turn_record_end(struct wait_lane *lane, uint64_t now, int fd, int timeout, uintptr_t caller);

/* Before the call. True when turn_begins() has to follow it. */
static inline bool turn_ends(int fd, int timeout, uintptr_t caller)
{
	struct wait_lane *lane = lane_of_caller();
	if (!lane)
		return false;

	struct lane_turns *turns = &lane->turns;
	uint64_t now = ring_clock(settings.cycles);
	if (timeout || fd != turns->fd || now - turns->recorded_at >= SHARED_TURNS ||
	    turns->looks_left)
		return turn_record_end(lane, now, fd, timeout, caller);
	turns->unrecorded++;
	return false;
}

/* `ready` is what the call returned. */
void turn_begins(const struct epoll_event *events, int ready);

#pragma GCC visibility pop
