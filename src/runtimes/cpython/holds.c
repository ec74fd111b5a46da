#include "runtimes/cpython/holds.h"

#include "runtimes/cpython/awaited.h"
#include "runtimes/cpython/locks.h"

enum {
	NESTING_MAX = 64,
	BYTECODE_MAX = 1 << 20,

	/* Up to 3.10. */
	OPCODE_SETUP_WITH = 143,
	OPCODE_EXTENDED_ARG = 144,
	BLOCKS_MAX = 20,

	/* In the exception table's numbers, which have six bits a byte, highest first. */
	NUMBER_GOES_ON = 64,
	ENTRY_BYTES_MAX = 20,
};

struct listing {
	struct memory memory;
	struct cpy_hold *holds;
	int count, max, depth;
	uint64_t released;
};

/* Adds the subject of the `with` whose `__exit__` is at the top of `height` values. */
static void add_hold(struct listing *listing, uint64_t frame, uint64_t height, struct cpy_frame at)
{
	struct memory *memory = &listing->memory;
	if (!height || listing->count == listing->max)
		return;
	uint64_t slot = cpy_value_stack(memory, frame) + 8 * (height - 1);
	/* From 3.14 a method and its `self` lie side by side, unless it was bound already. */
	uint64_t subject = cpy_slot_subject(memory, slot);
	if (!subject && memory->python.layout->minor >= 14 && height > 1)
		subject = cpy_slot_subject(memory, slot - 8);

	struct cpy_hold hold = { .depth = listing->depth, .at = at };
	hold.object = cpy_unwrap(memory, subject, &hold.form);
	if (!hold.object || hold.object == listing->released)
		return;
	hold.lock = cpy_lock_address(memory, hold.object, hold.form);
	listing->holds[listing->count++] = hold;
}

/* The SETUP_WITH that jumps to `handler`, or -1 for a block of another kind. */
static int32_t find_setup(struct memory *memory, uint64_t code, int32_t handler)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t bytecode = peek_word(memory, code + layout->code_bytecode) + layout->bytes_data;
	int64_t unit = layout->minor == 10 ? 2 : 1, target = unit * handler;
	uint32_t argument = 0;
	for (int32_t at = 0; at < target && at < BYTECODE_MAX && !memory->failed; at += 2) {
		uint8_t instruction[2];
		peek(memory, bytecode + at, instruction, sizeof(instruction));
		argument = argument << 8 | instruction[1];
		if (instruction[0] == OPCODE_SETUP_WITH && at + 2 + unit * argument == target)
			return at;
		if (instruction[0] != OPCODE_EXTENDED_ARG)
			argument = 0;
	}
	return -1;
}

/* Up to 3.10 a frame lists the blocks that it is in. */
static void list_blocks(struct listing *listing, uint64_t frame, struct cpy_frame at)
{
	struct memory *memory = &listing->memory;
	const struct cpy_layout *layout = memory->python.layout;
	uint32_t count = peek_int(memory, frame + layout->frame_block_count);
	for (uint32_t i = count <= BLOCKS_MAX ? count : 0; i--;) {
		struct {
			int32_t type, handler, height;
		} block;
		peek(memory, frame + layout->frame_blocks + i * sizeof(block), &block,
		     sizeof(block));
		at.offset = find_setup(memory, at.code, block.handler);
		if (at.offset >= 0)
			add_hold(listing, frame, (uint32_t)block.height, at);
	}
}

/* From 3.11: an entry of the exception table. Its positions count instructions. */
struct handler {
	uint32_t start, length, target, height;
	bool keeps_position; /* as that of a `with` does, and not that of a `try` */
};

static uint32_t next_number(struct memory *memory, uint64_t *at)
{
	uint32_t number = 0;
	uint8_t byte = NUMBER_GOES_ON;
	for (int i = 0; i < ENTRY_BYTES_MAX / 4 && byte & NUMBER_GOES_ON; i++) {
		byte = peek_byte(memory, (*at)++);
		number = number << 6 | (byte & 63);
	}
	return number;
}

/* The first entry that covers an instruction or, with `by_target`, that jumps to it. */
static bool find_handler(struct memory *memory, uint64_t code, uint32_t position, bool by_target,
                         struct handler *handler)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t table = peek_word(memory, code + layout->code_handlers);
	uint64_t at = table + layout->bytes_data, size = peek_body(memory, table, OBJECT_SIZE);
	for (uint64_t end = at + (size < BYTECODE_MAX ? size : 0); at < end && !memory->failed;) {
		handler->start = next_number(memory, &at);
		handler->length = next_number(memory, &at);
		handler->target = next_number(memory, &at);
		uint32_t last = next_number(memory, &at);
		handler->height = last >> 1;
		handler->keeps_position = last & 1;
		if (by_target ? handler->target == position
		              : position - handler->start < handler->length)
			return true;
	}
	return false;
}

/*
 * A handler's own code is covered by the next handler out, so following targets lists the blocks.
 * One that tidies up after another handler keeps more values than are there now, and is passed.
 */
static void list_handlers(struct listing *listing, uint64_t frame, struct cpy_frame at)
{
	struct memory *memory = &listing->memory;
	struct handler handler = { .target = at.offset / 2 }, first = { 0 };
	uint32_t live = UINT32_MAX;
	for (int i = 0;
	     i < NESTING_MAX && find_handler(memory, at.code, handler.target, false, &handler);
	     i++) {
		if (handler.height > live)
			continue;
		live = handler.height;
		if (!handler.keeps_position || !live)
			continue;
		/* The instruction before the block is the one that entered it. */
		find_handler(memory, at.code, handler.target, true, &first);
		at.offset = 2 * ((int32_t)first.start - 1);
		add_hold(listing, frame, live--, at);
	}
}

/* Condition.wait() is the innermost frame, or is taking its lock back one frame further in. */
static uint64_t released_lock(struct memory *memory, uint64_t frame)
{
	for (int i = 0; frame && i < 2; i++, frame = calling_frame(memory, frame)) {
		const struct cpy_wait_step *step = cpy_frame_step(memory, CPY_AWAITS_UNSEEN, frame);
		enum cpy_lock_form form;
		if (step && step->outer == CPY_AWAITS_CONDITION)
			return cpy_unwrap(memory, cpy_first_argument(memory, frame), &form);
	}
	return 0;
}

int cpy_holds(const struct cpy *python, uint64_t state, struct cpy_hold *holds, int max)
{
	struct listing listing = { .memory.python = *python, .holds = holds, .max = max };
	struct memory *memory = &listing.memory;
	uint64_t frame = innermost_frame(memory, state);
	listing.released = released_lock(memory, frame);
	if (listing.released && !python->read)
		return 0;
	for (int i = 0; frame && i < CPY_FRAMES_MAX; i++, frame = calling_frame(memory, frame)) {
		struct cpy_frame at;
		if (!cpy_read_frame(memory, frame, &at))
			continue;
		(python->layout->minor <= 10 ? list_blocks : list_handlers)(&listing, frame, at);
		listing.depth++;
	}
	return memory->failed ? 0 : listing.count;
}

uint64_t cpy_rlock_owner(const struct cpy *python, uint64_t rlock)
{
	struct memory memory = { .python = *python };
	char type[CPY_TYPE_MAX];
	if (!cpy_type_name(&memory, type_of(&memory, rlock), type) || strcmp(type, "RLock") != 0)
		return 0;
	return peek_body(&memory, rlock, RLOCK_OWNER);
}

uint64_t cpy_thread_ident(const struct cpy *python, uint64_t thread)
{
	struct memory memory = { .python = *python };
	/* An int has digits of 30 bits, and an address takes two. From 3.12 flags follow the size.
	 */
	uint64_t number = cpy_attribute(&memory, thread, WORD("_ident"));
	uint64_t size = peek_body(&memory, number, OBJECT_SIZE),
		 digits = peek_body(&memory, number, 8);
	if (memory.failed || size >> (python->layout->minor >= 12 ? 3 : 0) != 2)
		return 0;
	return (digits >> 32) << 30 | (uint32_t)digits;
}

bool cpy_may_hold_unseen(const struct cpy *python, uint64_t state)
{
	struct memory memory = { .python = *python };
	const struct cpy_layout *layout = python->layout;
	uint64_t frame = innermost_frame(&memory, state);
	for (int i = 0; frame && i < CPY_FRAMES_MAX; i++, frame = calling_frame(&memory, frame)) {
		uint64_t code = peek_reference(&memory, frame + layout->frame_code);
		uint64_t names = peek_word(&memory, code + layout->code_names);
		for (uint64_t each = tuple_length(&memory, names); each--;) {
			if (cpy_text_is(&memory, tuple_item(&memory, names, each), WORD("acquire")))
				return true;
		}
	}
	return memory.failed;
}
