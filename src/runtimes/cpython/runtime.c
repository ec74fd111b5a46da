#include "runtimes/cpython/runtime.h"

#include "runtimes/cpython/objects.h"

static uint64_t find_gil(struct memory *memory, uint64_t runtime, uint64_t interpreter)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t gil = layout->runtime_gil ? runtime + layout->runtime_gil
	                                   : peek_word(memory, interpreter + layout->interp_gil);
	if (!gil)
		return 0;
	gil += layout->gil_interval;
	/* `locked` is -1 before the GIL is created. Whoever creates it takes it at once. */
	uint32_t locked = peek_int(memory, gil + GIL_LOCKED);
	bool taken = layout->free_threaded || peek_word(memory, gil + GIL_LAST_HOLDER);
	return locked <= 1 && taken ? gil : 0;
}

int cpy_interpreters(const struct cpy *python, uint64_t runtime,
                     struct cpy_interpreter *interpreters, int max)
{
	struct memory memory = { .python = *python };
	const struct cpy_layout *layout = python->layout;
	uint64_t at = peek_word(&memory, runtime + layout->runtime_interpreters);
	int count = 0;
	for (; at && count < max; at = peek_word(&memory, at + layout->interp_next)) {
		interpreters[count++] = (struct cpy_interpreter){
			.address = at,
			.gil = find_gil(&memory, runtime, at),
			.collecting = (layout->minor == 8 ? runtime : at) + layout->gc_collecting,
		};
	}
	return at || memory.failed ? -1 : count;
}

int cpy_threads(const struct cpy *python, uint64_t interpreter, struct cpy_thread *threads, int max)
{
	struct memory memory = { .python = *python };
	const struct cpy_layout *layout = python->layout;
	int count = 0;
	uint64_t at = peek_word(&memory, interpreter + layout->interp_threads);
	while (at && count < max) {
		struct cpy_thread *thread = &threads[count++];
		/* A running thread's frames may go at any moment, which is no fault in the list. */
		struct memory frames = { .python = *python };
		thread->state = at;
		thread->pthread = peek_word(&memory, at + layout->state_thread_id);
		thread->has_frames = top_frame(&frames, at);
		at = peek_word(&memory, at + STATE_NEXT);
		thread->last = !at && !memory.failed;
	}
	return count;
}

bool cpy_parked_on(const struct cpy *python, uint64_t semaphore, uint64_t *address)
{
	struct memory memory = { .python = *python };
	*address = peek_word(&memory, semaphore - 8);
	return python->layout->minor >= 13 && *address;
}

uint64_t cpy_gil_holder(const struct cpy *python, uint64_t gil)
{
	struct memory memory = { .python = *python };
	return peek_int(&memory, gil + GIL_LOCKED) == 1 ? peek_word(&memory, gil + GIL_LAST_HOLDER)
	                                                : 0;
}

bool cpy_gil_is_unasked(const struct cpy *python, uint64_t gil, uint64_t state)
{
	struct memory memory = { .python = *python };
	uint64_t frame = innermost_frame(&memory, state);
	if (!frame || peek_int(&memory, gil - python->layout->gil_interval) != INT32_MAX)
		return false;
	uint64_t flags = cpy_attribute(&memory, cpy_module(&memory, state, frame, WORD("sys")),
	                               WORD("flags"));
	char type[CPY_TYPE_MAX];
	return cpy_type_name(&memory, type_of(&memory, tuple_item(&memory, flags, SYS_FLAGS_GIL)),
	                     type) &&
	       !strcmp(type, "NoneType");
}

bool cpy_is_attached(const struct cpy *python, uint64_t state)
{
	struct memory memory = { .python = *python };
	return peek_int(&memory, state + python->layout->state_status) == STATUS_ATTACHED;
}
