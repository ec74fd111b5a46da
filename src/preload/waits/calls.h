/*
 * Timing a system call that may block. It is shown in the thread's lane while it lasts, and leaves
 * a record only if it proves slow. Nothing that it reads or writes is looked at.
 */
#pragma once

#include "preload/waits/lanes.h"

#pragma GCC visibility push(hidden)

/* Lives on the hook's stack. */
struct call {
	uint64_t start; /* 0 when the call is not being timed */
	struct wait_ring *ring;
	struct wait_lane *lane;
};

/* For a call that often returns at once. `fd` is -1 for one that has none. */
static inline struct call call_begin(enum wait_record_kind kind, enum wait_flag flags, int fd)
{
	struct call call = { .ring = lanes_ring(), .lane = lane_of_caller() };

	/* A lane that shows a wait already belongs to the call that a signal interrupted. */
	if (call.lane && !call.lane->current.time) {
		call.start = ring_clock(settings.cycles);
		lane_show(call.lane,
		          &(struct wait_record){
				  .kind = kind, .flags = flags, .number = fd, .time = call.start });
	}
	return call;
}

/*
 * For one that is expected to block. Its stack is read now, so a recorder that may not read the
 * process's memory has it too. `subject` names what it is for, or is NULL.
 */
struct call call_begin_blocking(enum wait_record_kind kind, int fd, const char *subject);

void call_record(struct wait_lane *lane, uint64_t end, bool gave_up);

/* `gave_up`: it timed out, was interrupted or failed. Returns whether it was timed, and brief. */
static inline bool call_end(const struct call *call, bool gave_up)
{
	if (!call->start || lanes_ring() != call->ring || call->lane->current.time != call->start)
		return false;
	uint64_t end = ring_clock(settings.cycles);
	bool brief = end - call->start <
	             (call->lane->current.flags & WAIT_OUTPUT ? BRIEF_OUTPUT : BRIEF_CALL);
	if (!brief)
		call_record(call->lane, end, gave_up);
	lane_hide(call->lane);
	return brief;
}

/* Tells the recorder a socket's peer, which it may no longer be able to ask about when it looks. */
void call_note_connecting(int fd, const void *peer, size_t size);
void call_note_accepted(int fd);

#pragma GCC visibility pop
