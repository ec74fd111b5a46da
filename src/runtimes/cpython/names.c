/* Thread names, which only `threading.Thread` objects hold. */
#include "runtimes/cpython/memory.h"

enum {
	DICT_ENTRIES_MAX = 1 << 16,
	/* Past this, looking the thread up costs less than walking on. */
	FRAMES_MAX = 1024,
	DRIFT_WORDS_MAX = 8,
};

/* A dict's entries, in order of insertion. String hashes are salted, so look-ups scan them. */
struct entries {
	uint64_t first, count;
	bool hashed;     /* each is a hash, key and value, not only the last two */
	uint64_t values; /* where a split dict keeps them instead, or 0 */
};

static struct entries entries_of_keys(struct memory *memory, uint64_t keys, uint64_t values)
{
	unsigned minor = memory->python.layout->minor;
	struct entries entries = { .values =
		                           values && minor >= 13 ? values + VALUES_ITEMS : values };
	if (minor <= 10) {
		uint64_t size = peek_word(memory, keys + OLD_KEYS_SIZE);
		unsigned index_width = size <= 0xff ? 1 : size <= 0xffff ? 2 : 4;
		entries.first = keys + OLD_KEYS_INDICES + size * index_width;
		entries.count = peek_word(memory, keys + OLD_KEYS_COUNT);
		entries.hashed = true;
	} else {
		unsigned log2_bytes = peek_byte(memory, keys + KEYS_LOG2_INDEX_BYTES) & 63;
		entries.first = keys + KEYS_INDICES + (UINT64_C(1) << log2_bytes);
		entries.count = peek_word(memory, keys + KEYS_COUNT);
		entries.hashed = !peek_byte(memory, keys + KEYS_KIND);
	}
	if (entries.count > DICT_ENTRIES_MAX)
		entries.count = 0;
	return entries;
}

static struct entries entries_of_dict(struct memory *memory, uint64_t dict)
{
	if (!dict || !(type_flags(memory, dict) & TYPE_IS_DICT))
		return (struct entries){ 0 };
	uint64_t keys = dict + memory->python.layout->dict_keys;
	return entries_of_keys(memory, peek_word(memory, keys), peek_word(memory, keys + 8));
}

/* From 3.11 an object has no dict until something asks for one: its class has the keys. */
static struct entries attributes_of(struct memory *memory, uint64_t object)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t type = peek_word(memory, object + layout->object_type);
	uint64_t flags = peek_word(memory, type + layout->type_flags);
	if (!layout->managed_dict || !(flags & TYPE_MANAGED_DICT)) {
		int64_t offset = (int64_t)peek_word(memory, type + layout->type_dictoffset);
		return entries_of_dict(memory, offset > 0 ? peek_word(memory, object + offset) : 0);
	}

	uint64_t dict = peek_word(memory, object + layout->managed_dict), values = 0;
	if (layout->minor == 11) {
		values = peek_word(memory, object + layout->managed_dict - 8);
	} else if (layout->minor == 12) {
		values = dict & 1 ? dict + 1 : 0;
	} else if (flags & TYPE_INLINE_VALUES) {
		values = object + peek_word(memory, type + layout->type_basicsize);
		values = peek_byte(memory, values + VALUES_VALID) ? values : 0;
	}
	if (!values)
		return entries_of_dict(memory, dict);
	return entries_of_keys(memory, peek_word(memory, type + layout->type_cached_keys), values);
}

static bool text_ends_with(struct memory *memory, uint64_t text, const char *end, size_t length)
{
	if (!(type_flags(memory, text) & TYPE_IS_TEXT))
		return false;
	struct characters characters = characters_of(memory, text);
	if (characters.length < length)
		return false;
	uint64_t at = characters.data + (characters.length - length) * characters.width;
	for (size_t i = 0; i < length; i++, at += characters.width) {
		if (peek_byte(memory, at) != (uint8_t)end[i])
			return false;
	}
	return true;
}

/* A literal and its length. */
#define WORD(literal) literal, sizeof(literal) - 1

static bool text_is(struct memory *memory, uint64_t text, const char *word, size_t length)
{
	return type_flags(memory, text) & TYPE_IS_TEXT &&
	       peek_body(memory, text, OBJECT_SIZE) == length &&
	       text_ends_with(memory, text, word, length);
}

static uint64_t find_word(struct memory *memory, struct entries entries, const char *word,
                          size_t length)
{
	for (uint64_t i = 0; i < entries.count && !memory->failed; i++) {
		uint64_t pair =
			entries.hashed ? entries.first + 24 * i + 8 : entries.first + 16 * i;
		uint64_t key = peek_word(memory, pair);
		if (key && text_is(memory, key, word, length))
			return peek_word(memory,
			                 entries.values ? entries.values + 8 * i : pair + 8);
	}
	return 0;
}

/* An address is its own hash. */
static uint64_t find_number(struct memory *memory, struct entries entries, uint64_t number)
{
	for (uint64_t i = 0; entries.hashed && i < entries.count && !memory->failed; i++) {
		uint64_t entry = entries.first + 24 * i;
		if (peek_word(memory, entry) == number && peek_word(memory, entry + 8))
			return peek_word(memory, entry + 16);
	}
	return 0;
}

/* `self`, if the frame is running the named method of threading.py. */
static uint64_t thread_in_frame(struct memory *memory, uint64_t frame, const char *method,
                                size_t length)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	if (!text_is(memory, peek_word(memory, code + layout->code_name), method, length) ||
	    !text_ends_with(memory, peek_word(memory, code + layout->code_file),
	                    WORD("/threading.py")))
		return 0;
	/* A program may have its own threading.py, whose function of that name has no locals. */
	if (peek_int(memory, code + layout->code_argument_count) < 1)
		return 0;
	uint64_t self = peek_word(memory, frame + layout->frame_locals);
	bool tagged_number = (self & REFERENCE_TAG_BITS) == REFERENCE_TAG_BITS;
	return tagged_number ? 0 : self & ~(uint64_t)REFERENCE_TAG_BITS;
}

/* Patch releases move the interpreter's fields, so the frame shows where `builtins` is now. */
static uint64_t sys_dict(struct memory *memory, uint64_t state, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t usual = peek_word(memory, state + layout->state_interp) + layout->interp_builtins;
	uint64_t builtins = peek_word(memory, frame + layout->frame_builtins);
	for (int step = 0; builtins && step <= 2 * DRIFT_WORDS_MAX; step++) {
		uint64_t at = usual + 8 * (step % 2 ? -(step + 1) / 2 : step / 2);
		if (peek_word(memory, at) == builtins)
			return peek_word(memory, at - 8);
	}
	return 0;
}

/* sys.modules["threading"]._active[get_ident()] */
static uint64_t thread_in_registry(struct memory *memory, uint64_t state, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	struct entries sys = entries_of_dict(memory, sys_dict(memory, state, frame));
	struct entries modules = entries_of_dict(memory, find_word(memory, sys, WORD("modules")));
	uint64_t threading = find_word(memory, modules, WORD("threading"));
	if (!threading)
		return 0;
	uint64_t active = find_word(memory, attributes_of(memory, threading), WORD("_active"));
	return find_number(memory, entries_of_dict(memory, active),
	                   peek_word(memory, state + layout->state_thread_id));
}

static bool name_of(struct memory *memory, uint64_t thread, char name[CPY_NAME_MAX])
{
	uint64_t text =
		thread ? find_word(memory, attributes_of(memory, thread), WORD("_name")) : 0;
	return text && cpy_text(memory, text, name, CPY_NAME_MAX) && *name;
}

/* The last frame with code among the first `limit`, or 0. */
static uint64_t outermost_frame(struct memory *memory, uint64_t state, int limit)
{
	uint64_t found = 0;
	for (uint64_t frame = top_frame(memory, state); frame && limit--;
	     frame = peek_word(memory, frame + memory->python.layout->frame_back)) {
		if (frame_owner(memory, frame) < OWNER_FIRST_INTERNAL)
			found = frame;
	}
	return found;
}

bool cpy_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX])
{
	struct memory memory = { .python = *python };
	uint64_t frame = outermost_frame(&memory, state, FRAMES_MAX);
	if (!frame)
		return false;
	uint64_t thread = thread_in_frame(&memory, frame, WORD("_bootstrap"));
	return name_of(&memory, thread ? thread : thread_in_registry(&memory, state, frame), name);
}

bool cpy_starting_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX])
{
	struct memory memory = { .python = *python };
	uint64_t frame = outermost_frame(&memory, state, 1);
	return frame && name_of(&memory, thread_in_frame(&memory, frame, WORD("start")), name);
}
