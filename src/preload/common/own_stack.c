#include "preload/common/own_stack.h"

uint64_t own_stack_read(struct own_stack *stack, const struct cpy *python, uintptr_t state)
{
	stack->count =
		state ? cpy_walk(python, state, stack->frames, CPY_FRAMES_MAX, &stack->deeper) : 0;
	if (stack->count <= 0)
		return 0;
	return cpy_fingerprint(python, stack->frames, stack->count) + stack->deeper;
}

bool own_stack_describe(struct own_stack *stack, const struct cpy *python, frame_writer *write,
                        void *context)
{
	struct cpy_place *place = &stack->place;
	bool written = true;

	for (int i = stack->count - 1; written && i >= 0; i--) {
		const struct cpy_frame *frame = &stack->frames[i];
		if (i + 1 < stack->count && frame->code == frame[1].code &&
		    frame->offset == frame[1].offset)
			written = write(context, 0, NULL, NULL);
		else
			written = cpy_describe(python, *frame, place) &&
			          write(context, place->line, place->file, place->function);
	}
	return written;
}
