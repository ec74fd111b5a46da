/*
 * A thread's own stack, for the record of a wait. It needs no GIL: only the thread itself changes
 * its frames, and they keep their code alive.
 */
#pragma once

#include "preload/waits/lanes.h"

#pragma GCC visibility push(hidden)

/*
 * The key of the stack of `state`, which is lanes_own_state(), or 0. A stack that is new to the
 * recorder is first written to the lane. The thread must not be in the middle of a Python call or
 * return, as it may be in a signal handler.
 */
uint64_t lane_stack(struct wait_lane *lane, uintptr_t state);

#pragma GCC visibility pop
