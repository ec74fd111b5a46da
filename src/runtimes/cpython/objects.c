#include "runtimes/cpython/objects.h"

enum {
	DICT_ENTRIES_MAX = 1 << 16,
	DRIFT_WORDS_MAX = 8,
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

struct entries cpy_dict_entries(struct memory *memory, uint64_t dict)
{
	if (!dict || !(type_flags(memory, dict) & TYPE_IS_DICT))
		return (struct entries){ 0 };
	uint64_t keys = dict + memory->python.layout->dict_keys;
	return entries_of_keys(memory, peek_word(memory, keys), peek_word(memory, keys + 8));
}

/* From 3.11 an object has no dict until something asks for one: its class has the keys. */
struct entries cpy_attributes(struct memory *memory, uint64_t object)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t type = peek_word(memory, object + layout->object_type);
	uint64_t flags = peek_word(memory, type + layout->type_flags);
	if (!layout->managed_dict || !(flags & TYPE_MANAGED_DICT)) {
		int64_t offset = (int64_t)peek_word(memory, type + layout->type_dictoffset);
		return cpy_dict_entries(memory,
		                        offset > 0 ? peek_word(memory, object + offset) : 0);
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
		return cpy_dict_entries(memory, dict);
	return entries_of_keys(memory, peek_word(memory, type + layout->type_cached_keys), values);
}

bool cpy_text_ends_with(struct memory *memory, uint64_t text, const char *end, size_t length)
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

bool cpy_text_is(struct memory *memory, uint64_t text, const char *word, size_t length)
{
	return type_flags(memory, text) & TYPE_IS_TEXT &&
	       peek_body(memory, text, OBJECT_SIZE) == length &&
	       cpy_text_ends_with(memory, text, word, length);
}

uint64_t cpy_entry(struct memory *memory, struct entries entries, uint64_t index, uint64_t *key)
{
	uint64_t pair = entries.first + (entries.hashed ? 24 * index + 8 : 16 * index);
	*key = peek_word(memory, pair);
	return *key ? peek_word(memory, entries.values ? entries.values + 8 * index : pair + 8) : 0;
}

uint64_t cpy_find_word(struct memory *memory, struct entries entries, const char *word,
                       size_t length)
{
	for (uint64_t i = 0; i < entries.count && !memory->failed; i++) {
		uint64_t key, value = cpy_entry(memory, entries, i, &key);
		if (key && cpy_text_is(memory, key, word, length))
			return value;
	}
	return 0;
}

uint64_t cpy_attribute(struct memory *memory, uint64_t object, const char *word, size_t length)
{
	return object ? cpy_find_word(memory, cpy_attributes(memory, object), word, length) : 0;
}

/* An address is its own hash. */
uint64_t cpy_find_number(struct memory *memory, struct entries entries, uint64_t number)
{
	for (uint64_t i = 0; entries.hashed && i < entries.count && !memory->failed; i++) {
		uint64_t entry = entries.first + 24 * i;
		if (peek_word(memory, entry) == number && peek_word(memory, entry + 8))
			return peek_word(memory, entry + 16);
	}
	return 0;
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

uint64_t cpy_module(struct memory *memory, uint64_t state, uint64_t frame, const char *name,
                    size_t length)
{
	struct entries sys = cpy_dict_entries(memory, sys_dict(memory, state, frame));
	struct entries modules =
		cpy_dict_entries(memory, cpy_find_word(memory, sys, WORD("modules")));
	return cpy_find_word(memory, modules, name, length);
}

uint64_t cpy_first_argument(struct memory *memory, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	if (peek_int(memory, code + layout->code_argument_count) < 1)
		return 0;
	return peek_slot(memory, frame + layout->frame_locals);
}

bool cpy_type_name(struct memory *memory, uint64_t type, char name[CPY_TYPE_MAX])
{
	uint64_t text = peek_body(memory, type, TYPE_NAME);
	size_t used = 0;
	bool is_type = !(type & 7) && type_flags(memory, type) & TYPE_IS_TYPE;
	for (unsigned i = 0; is_type && i < 4 * CPY_TYPE_MAX; i++) {
		char character = (char)peek_byte(memory, text + i);
		if (!character)
			break;
		if (character == '.')
			used = 0;
		else if (used < CPY_TYPE_MAX - 1)
			name[used++] = character;
	}
	name[used] = '\0';
	return used && !memory->failed;
}

bool cpy_type_starts_with(struct memory *memory, uint64_t object, const char *start, size_t length)
{
	struct memory attempt = *memory;
	char name[CPY_TYPE_MAX];

	return object >= 4096 && cpy_type_name(&attempt, type_of(&attempt, object), name) &&
	       !strncmp(name, start, length);
}
