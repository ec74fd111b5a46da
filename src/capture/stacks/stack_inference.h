/*
 * A thread that lets go of the GIL by itself is at a system call or a sleep, which is seldom the
 * line that took the time. Samples from outside find that line, but most holds are too short to
 * get one. So a hold follows the latest sampled hold that ended in the same stack and was about as
 * long. Samples fall evenly in time, so over many holds each line gets its share.
 */
#pragma once

#include <stdint.h>

/* Zeroed at first. A newcomer evicts whatever had its place. */
struct stack_inference {
	struct sampled_hold {
		uint64_t key;
		uint32_t stack;
	} known[1 << 12];
};

/* The stack to charge for a hold that ended unasked in `at_drop`. `sampled` may be 0. */
uint32_t stack_inference_charge(struct stack_inference *stack_inference, uint32_t at_drop,
                                uint64_t length, uint32_t sampled);
