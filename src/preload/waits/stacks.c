#include "preload/waits/stacks.h"

#include <string.h>

struct frame_output {
	struct wait_lane *lane;
	struct cpy_place *place;
};

static bool put_frame(void *context, int line, const char *file, const char *function)
{
	const struct frame_output *output = context;
	struct wait_record record = { .kind = WAIT_FRAME, .number = line };
	/* The function's name moves up to follow the file's, so no more room is needed. */
	char *text = (char *)output->place + offsetof(struct cpy_place, file);

	if (file) {
		size_t file_size = strlen(file) + 1, function_size = strlen(function) + 1;
		memmove(text + file_size, function, function_size);
		record.text_size = file_size + function_size;
	}
	return lane_put(output->lane, &record, text);
}

static bool send_stack(struct wait_lane *lane, const struct cpy *python, struct own_stack *stack,
                       uint64_t key)
{
	const struct wait_record begin = { .kind = WAIT_STACK_BEGIN, .number = stack->deeper };
	const struct wait_record end = { .kind = WAIT_STACK_END, .stack = key };

	return lane_put(lane, &begin, NULL) &&
	       own_stack_describe(stack, python, put_frame,
	                          &(struct frame_output){ lane, &stack->place }) &&
	       lane_put(lane, &end, NULL);
}

/* Only threads that are descheduled while they read can keep all of them taken. */
static struct stack_buffer *take_buffer(unsigned first)
{
	for (unsigned i = 0; i < STACK_BUFFERS; i++) {
		struct stack_buffer *buffer = &waits->stack_buffers[(first + i) % STACK_BUFFERS];
		if (!__atomic_exchange_n(&buffer->taken, true, __ATOMIC_ACQUIRE))
			return buffer;
	}
	return NULL;
}

uint64_t lane_stack(struct wait_lane *lane, uintptr_t state)
{
	const struct wait_ring *ring = lanes_ring();
	const struct python *python = waits->python;
	struct stack_buffer *buffer;

	if (!state || !ring || !python || !python->cpy.layout ||
	    !(buffer = take_buffer(lane - ring->lanes)))
		return 0;
	lane->state = state;
	uint64_t key = own_stack_read(&buffer->stack, &python->cpy, state);
	if (key) {
		key += (uint64_t)ring->era << 1;
		uint64_t *known = &waits->known_stacks[(key >> 20) % KNOWN_STACKS];
		if (__atomic_load_n(known, __ATOMIC_ACQUIRE) != key) {
			if (send_stack(lane, &python->cpy, &buffer->stack, key))
				__atomic_store_n(known, key, __ATOMIC_RELEASE);
			else
				key = 0;
		}
	}
	__atomic_store_n(&buffer->taken, false, __ATOMIC_RELEASE);
	return key;
}
