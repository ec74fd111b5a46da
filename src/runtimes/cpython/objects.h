/* Reading dicts, attributes, types and modules. For the files of this folder. */
#pragma once

#include "runtimes/cpython/memory.h"

/* A literal and its length. */
#define WORD(literal) literal, sizeof(literal) - 1

bool cpy_text_is(struct memory *memory, uint64_t text, const char *word, size_t length);
bool cpy_text_ends_with(struct memory *memory, uint64_t text, const char *end, size_t length);

/* A dict's entries, in order of insertion. String hashes are salted, so look-ups scan them. */
struct entries {
	uint64_t first, count;
	bool hashed;     /* each is a hash, key and value, not only the last two */
	uint64_t values; /* where a split dict keeps them instead, or 0 */
};

/* Both are empty for an object that has none. */
struct entries cpy_dict_entries(struct memory *memory, uint64_t dict);
struct entries cpy_attributes(struct memory *memory, uint64_t object);

/* These return a value, or 0 where there is none. */
uint64_t cpy_entry(struct memory *memory, struct entries entries, uint64_t index, uint64_t *key);
uint64_t cpy_find_word(struct memory *memory, struct entries entries, const char *word,
                       size_t length);
uint64_t cpy_find_number(struct memory *memory, struct entries entries, uint64_t number);
uint64_t cpy_attribute(struct memory *memory, uint64_t object, const char *word, size_t length);

/* sys.modules[name], by way of any frame of the thread state. */
uint64_t cpy_module(struct memory *memory, uint64_t state, uint64_t frame, const char *name,
                    size_t length);

/* A method's `self`. */
uint64_t cpy_first_argument(struct memory *memory, uint64_t frame);

/* Without its module. False when the address holds no type. */
bool cpy_type_name(struct memory *memory, uint64_t type, char name[CPY_TYPE_MAX]);
/* The address may be anything, so a failed read here is only a "no". */
bool cpy_type_starts_with(struct memory *memory, uint64_t object, const char *start, size_t length);

INLINE uint64_t tuple_length(struct memory *memory, uint64_t tuple)
{
	enum {
		TUPLE_LENGTH_MAX = 1 << 16
	};
	uint64_t length = peek_body(memory, tuple, OBJECT_SIZE);
	return type_flags(memory, tuple) & TYPE_IS_TUPLE && length < TUPLE_LENGTH_MAX ? length : 0;
}

INLINE uint64_t tuple_item(struct memory *memory, uint64_t tuple, uint64_t index)
{
	return peek_word(memory, tuple + memory->python.layout->tuple_items + 8 * index);
}
