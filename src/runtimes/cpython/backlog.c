#include "runtimes/cpython/backlog.h"

#include "runtimes/cpython/objects.h"

enum {
	/* From the end of an object's header. */
	BOOL_DIGIT = 8,
	DEQUE_LEFT_BLOCK = 8,
	DEQUE_LEFT_INDEX = 24,
	HANDLE_CANCELLED = 16, /* __slots__ are laid out in the order of their names */

	BLOCK_ITEMS = 8,
	BLOCK_LENGTH = 64,

	/* In libuv's uv_loop_t and uv_timer_t, which no 1.x release may change. */
	UV_LOOP_TIMER_HEAP = 520,
	UV_TIMER_LOOP = 8,
	UV_TIMER_HEAP_NODE = 104,
	UV_TIMER_DUE_MS = 128,

	/* How far the searches go. */
	HANDLES_MAX = 16,
	HANDLE_WORDS = 8,
	LOOP_WORDS = 32,
	FRAME_WORDS = 48,
	OUTER_FRAMES = 24,
};

/* The object that a bound method belongs to, or else the object itself. */
static uint64_t unbound(struct memory *memory, uint64_t object)
{
	bool bound = cpy_type_starts_with(memory, object, WORD("method")) ||
	             cpy_type_starts_with(memory, object, WORD("builtin_"));

	return bound ? peek_body(memory, object, METHOD_SELF) : object;
}

/* Other callbacks may be the running task's own loose ends. */
static bool resumes_a_task(struct memory *memory, uint64_t handle)
{
	for (int word = 0; word < HANDLE_WORDS; word++)
		if (cpy_type_starts_with(memory,
		                         unbound(memory, peek_body(memory, handle, 8 * word)),
		                         WORD("Task")))
			return true;
	return false;
}

static bool is_live_timer(struct memory *memory, uint64_t handle)
{
	uint64_t cancelled = peek_body(memory, handle, HANDLE_CANCELLED);

	return cpy_type_starts_with(memory, handle, WORD("TimerHandle")) &&
	       cpy_type_starts_with(memory, cancelled, WORD("bool")) &&
	       !(uint32_t)peek_body(memory, cancelled, BOOL_DIGIT);
}

static bool has_work(struct memory *memory, uint64_t deque)
{
	uint64_t block = peek_body(memory, deque, DEQUE_LEFT_BLOCK);
	uint64_t first = peek_body(memory, deque, DEQUE_LEFT_INDEX);
	uint64_t length = peek_body(memory, deque, OBJECT_SIZE);

	for (uint64_t i = 0; i < length && i < HANDLES_MAX && first + i < BLOCK_LENGTH; i++) {
		uint64_t handle = peek_word(memory, block + BLOCK_ITEMS + 8 * (first + i));
		if (is_live_timer(memory, handle) || resumes_a_task(memory, handle))
			return true;
	}
	return length > HANDLES_MAX;
}

/* The list is a heap in which cancelled timers stay, so the earliest live one is near its top. */
static uint64_t earliest_timer(struct memory *memory, uint64_t list)
{
	uint64_t items = peek_body(memory, list, LIST_ITEMS), earliest = 0;
	uint64_t length = peek_body(memory, list, OBJECT_SIZE);

	for (uint64_t i = 0; i < length && i < HANDLES_MAX; i++) {
		uint64_t handle = peek_word(memory, items + 8 * i);
		uint64_t size = peek_word(memory, type_of(memory, handle) +
		                                          memory->python.layout->type_basicsize);
		uint64_t when = peek_word(memory, handle + size - 8); /* the last slot */
		if (!is_live_timer(memory, handle) ||
		    !cpy_type_starts_with(memory, when, WORD("float")))
			continue;
		union {
			uint64_t bits;
			double seconds;
		} due = { peek_body(memory, when, 0) };
		if (due.seconds > 0 && due.seconds < 1e10 &&
		    (!earliest || due.seconds * 1e9 < (double)earliest))
			earliest = (uint64_t)(due.seconds * 1e9);
	}
	return earliest;
}

bool cpy_asyncio_backlog(const struct cpy *python, uint64_t state, struct cpy_backlog *backlog)
{
	struct memory memory = { .python = *python };
	uint64_t frame = innermost_frame(&memory, state), loop = 0;

	for (int i = 0; frame && !loop && i < CPY_FRAMES_MAX; i++) {
		uint64_t code = peek_reference(&memory, frame + python->layout->frame_code);
		if (cpy_text_is(&memory, peek_word(&memory, code + python->layout->code_name),
		                WORD("_run_once")))
			loop = cpy_first_argument(&memory, frame);
		frame = calling_frame(&memory, frame);
	}
	uint64_t ready = cpy_attribute(&memory, loop, WORD("_ready"));
	uint64_t timers = cpy_attribute(&memory, loop, WORD("_scheduled"));
	if (!cpy_type_starts_with(&memory, ready, WORD("deque")) ||
	    !cpy_type_starts_with(&memory, timers, WORD("list")))
		return false;
	*backlog =
		(struct cpy_backlog){ has_work(&memory, ready), earliest_timer(&memory, timers) };
	return !memory.failed;
}

/* uvloop's Loop points to a uv_loop_t whose first word points back, and to its ready queue. */
static bool read_uvloop(const struct cpy *python, uint64_t loop, struct cpy_backlog *backlog)
{
	struct memory memory = { .python = *python };
	uint64_t uv_loop = 0, ready = 0;

	if (!cpy_type_starts_with(&memory, loop, WORD("Loop")))
		return false;
	for (int word = 0; word < LOOP_WORDS && !(uv_loop && ready); word++) {
		uint64_t field = peek_body(&memory, loop, 8 * word);
		struct memory attempt = memory;
		if (!uv_loop && field >= 4096 && peek_word(&attempt, field) == loop)
			uv_loop = field;
		else if (!ready && cpy_type_starts_with(&memory, field, WORD("deque")))
			ready = field;
	}
	if (!uv_loop || !ready)
		return false;
	*backlog = (struct cpy_backlog){ .task_ready = has_work(&memory, ready) };

	uint64_t node = peek_word(&memory, uv_loop + UV_LOOP_TIMER_HEAP);
	uint64_t timer = node - UV_TIMER_HEAP_NODE;
	if (node)
		backlog->timer_at = peek_word(&memory, timer + UV_TIMER_DUE_MS) * 1000000;
	return (!node || peek_word(&memory, timer + UV_TIMER_LOOP) == uv_loop) && !memory.failed;
}

/* It has no frame of its own, but the frame that started it holds it or one of its methods. */
bool cpy_uvloop_backlog(const struct cpy *python, uint64_t state, struct cpy_backlog *backlog)
{
	struct memory memory = { .python = *python };
	uint64_t outer[OUTER_FRAMES];
	int depth = 0;

	for (uint64_t frame = innermost_frame(&memory, state); frame && depth < CPY_FRAMES_MAX;
	     frame = calling_frame(&memory, frame))
		outer[depth++ % OUTER_FRAMES] = frame;
	for (int i = 1; i <= depth && i <= OUTER_FRAMES; i++) {
		uint64_t slots = outer[(depth - i) % OUTER_FRAMES] + python->layout->frame_locals;
		for (int slot = 0; slot < FRAME_WORDS; slot++) {
			memory.failed = false;
			if (read_uvloop(python,
			                unbound(&memory, peek_slot(&memory, slots + 8 * slot)),
			                backlog))
				return true;
		}
	}
	return false;
}
