/* No header describes a task, so its fields are found by the types of what they point to. */
#include "runtimes/cpython/tasks.h"

#include <stdio.h>

#include "runtimes/cpython/locks.h"

enum {
	TASK_BYTES_MAX = 256,
	SET_SLOTS_MAX = 1 << 22,
	/* The words before a task's context, in every version. */
	TASK_NAME = -8,
	TASK_COROUTINE = -16,
	TASK_AWAITED = -24,
};

static bool has_type(const struct memory *memory, uint64_t object, const char *wanted)
{
	struct memory own = { .python = memory->python };
	char type[CPY_TYPE_MAX];
	return object && cpy_type_name(&own, type_of(&own, object), type) && !strcmp(type, wanted);
}

/* The links lie inside the task, and its type is the nearest before them. */
static uint64_t task_around(const struct memory *memory, uint64_t link)
{
	for (uint64_t at = link - 8; link - at < TASK_BYTES_MAX; at -= 8) {
		struct memory own = { .python = memory->python };
		char type[CPY_TYPE_MAX];
		if (cpy_type_name(&own, peek_word(&own, at), type))
			return at - own.python.layout->object_type;
	}
	return 0;
}

/* The set inside a WeakSet of asyncio's. */
static uint64_t registry(struct memory *memory, uint64_t state)
{
	uint64_t frame = innermost_frame(memory, state);
	uint64_t module = frame ? cpy_module(memory, state, frame, WORD("asyncio.tasks")) : 0;
	uint64_t tasks = memory->python.layout->minor >= 12
	                         ? cpy_attribute(memory, module, WORD("_scheduled_tasks"))
	                         : cpy_attribute(memory, module, WORD("_all_tasks"));
	uint64_t set = cpy_attribute(memory, tasks, WORD("data"));
	return has_type(memory, set, "set") ? set : 0;
}

void cpy_each_task(const struct cpy *python, uint64_t state, unsigned max,
                   void (*found)(void *context, uint64_t task), void *context)
{
	struct memory memory = { .python = *python };
	if (python->layout->state_tasks) {
		uint64_t head = state + python->layout->state_tasks, before = head;
		/* Each link also points back, which tells a list from other memory. */
		for (uint64_t link = peek_word(&memory, head);
		     link != head && peek_word(&memory, link + 8) == before && max--;
		     before = link, link = peek_word(&memory, link))
			found(context, task_around(&memory, link));
		return;
	}

	uint64_t set = registry(&memory, state);
	uint64_t last = set ? peek_body(&memory, set, SET_MASK) : 0;
	uint64_t table = set ? peek_body(&memory, set, SET_TABLE) : 0;
	for (uint64_t i = 0; set && i <= last && i < SET_SLOTS_MAX && max && !memory.failed; i++) {
		uint64_t reference = peek_word(&memory, table + 16 * i);
		/* A removed entry has the hash -1. */
		if (reference && peek_word(&memory, table + 16 * i + 8) != UINT64_MAX) {
			found(context, peek_body(&memory, reference, WEAK_REFERENT));
			max--;
		}
	}
}

/* The address of a task's last field that holds a Context; 0 for a mere future. */
static uint64_t context_field(struct memory *memory, uint64_t object)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t size = peek_word(memory, type_of(memory, object) + layout->type_basicsize);
	/* A future's own Context, that of its first callback, comes sooner than this. */
	uint64_t first = object + layout->object_type + 8 * sizeof(uint64_t);
	for (uint64_t at = object + (size < TASK_BYTES_MAX ? size : TASK_BYTES_MAX) - 8;
	     at > first && !memory->failed; at -= 8) {
		if (has_type(memory, peek_word(memory, at), "Context"))
			return at;
	}
	return 0;
}

/* From 3.12 a task keeps only its number until somebody asks for its name. */
static void read_name(struct memory *memory, uint64_t context, char name[CPY_NAME_MAX])
{
	uint64_t value = peek_word(memory, context + TASK_NAME);
	if (has_type(memory, value, "int"))
		snprintf(name, CPY_NAME_MAX, "Task-%u", (uint32_t)peek_body(memory, value, 8));
	else
		cpy_text(memory, value, name, CPY_NAME_MAX);
}

/* A coroutine or generator, or the one inside a wrapper that `await` makes; else 0. */
static uint64_t as_coroutine(struct memory *memory, uint64_t object)
{
	if (has_type(memory, object, "coroutine_wrapper") ||
	    has_type(memory, object, "async_generator_asend") ||
	    has_type(memory, object, "async_generator_athrow"))
		return peek_body(memory, object, 0);
	return has_type(memory, object, "coroutine") || has_type(memory, object, "generator")
	               ? object
	               : 0;
}

/* Returns its frame, or 0 once it has finished. `*top` is past its last value, or 0 as it runs. */
static uint64_t frame_of(struct memory *memory, uint64_t coroutine, uint64_t *top)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t frame = coroutine + layout->generator_frame;
	int progress = 0;
	if (layout->minor <= 10)
		frame = peek_word(memory, frame);
	else
		progress = (int8_t)peek_byte(memory, coroutine + layout->generator_state) -
		           layout->generator_executing;
	if (!frame || progress > 0)
		return 0;

	int64_t count = peek_int(memory, frame + layout->frame_top);
	if (layout->minor <= 9 || layout->minor >= 14)
		*top = peek_word(memory, frame + layout->frame_top);
	else if (layout->minor == 10)
		*top = count < 0 ? 0 : cpy_value_stack(memory, frame) + 8 * count;
	else
		*top = frame + layout->frame_locals + 8 * count;
	if (layout->minor >= 11 && !progress)
		*top = 0;
	return frame;
}

/* What a suspended coroutine awaits is its last value, or from 3.15 the one before. */
static uint64_t awaited_by(struct memory *memory, uint64_t frame, uint64_t top)
{
	uint64_t bottom = cpy_value_stack(memory, frame), value = 0;
	for (uint64_t at = top - 8; at >= bottom && at + 16 >= top && !value; at -= 8)
		value = peek_slot(memory, at);
	return as_coroutine(memory, value);
}

static bool read_frames(struct memory *memory, uint64_t coroutine, struct cpy_task *task)
{
	struct cpy_frame outermost_first[CPY_TASK_FRAMES_MAX];
	int count = 0;
	for (uint64_t top = 0; coroutine && count < CPY_TASK_FRAMES_MAX;) {
		uint64_t frame = frame_of(memory, coroutine, &top);
		if (!frame || !cpy_read_frame(memory, frame, &outermost_first[count]))
			break;
		task->running = !top;
		coroutine = top ? awaited_by(memory, frame, top) : 0;
		count++;
	}
	for (task->frame_count = 0; task->frame_count < count; task->frame_count++)
		task->frames[task->frame_count] = outermost_first[count - 1 - task->frame_count];
	return count;
}

bool cpy_read_task(const struct cpy *python, uint64_t address, struct cpy_task *task)
{
	struct memory memory = { .python = *python };
	uint64_t context = address ? context_field(&memory, address) : 0;
	if (!context)
		return false;
	task->running = task->awaits_task = false;
	task->awaits[0] = '\0';
	read_name(&memory, context, task->name);

	uint64_t coroutine = as_coroutine(&memory, peek_word(&memory, context + TASK_COROUTINE));
	uint64_t future = peek_word(&memory, context + TASK_AWAITED);
	/* A compiled coroutine has no frames, but it is unfinished while it awaits something. */
	if (!read_frames(&memory, coroutine, task) && !future)
		return false;
	uint64_t other = future ? context_field(&memory, future) : 0;
	task->awaits_task = other;
	if (other)
		read_name(&memory, other, task->awaits);
	else if (future)
		cpy_type_name(&memory, type_of(&memory, future), task->awaits);
	return !memory.failed;
}
