/*
 * Reading an interpreter's memory, directly or through a reader. A failed read gives zeros and is
 * remembered, so a chain of reads needs one check at its end.
 */
#pragma once

#include <string.h>

#include "runtimes/cpython/cpython.h"
#include "runtimes/cpython/layout.h"

/* So that a caller who knows that there is no reader gets plain loads. */
#define INLINE static inline __attribute__((always_inline))

struct memory {
	struct cpy python;
	bool failed;
};

INLINE void peek(struct memory *memory, uint64_t address, void *out, size_t size)
{
	/* Nothing lives in the first page: this is a field of a NULL. */
	if (!memory->python.read && address >= 4096) {
		memcpy(out, (const void *)address, size);
	} else if (!memory->python.read || memory->failed ||
	           !memory->python.read(memory->python.context, address, out, size)) {
		memset(out, 0, size);
		memory->failed = true;
	}
}

#define PEEK(name, type)                                                                           \
	INLINE type name(struct memory *memory, uint64_t address)                                  \
	{                                                                                          \
		type value;                                                                        \
		peek(memory, address, &value, sizeof(value));                                      \
		return value;                                                                      \
	}
PEEK(peek_word, uint64_t)
PEEK(peek_int, int32_t)
PEEK(peek_byte, uint8_t)

/* From 3.14 a frame's references carry tags. */
INLINE uint64_t peek_reference(struct memory *memory, uint64_t address)
{
	return peek_word(memory, address) & ~(uint64_t)REFERENCE_TAG_BITS;
}

/* The object in one of a frame's variables or on its value stack; 0 for a tagged number. */
INLINE uint64_t peek_slot(struct memory *memory, uint64_t address)
{
	uint64_t slot = peek_word(memory, address);
	bool number = (slot & REFERENCE_TAG_BITS) == REFERENCE_TAG_BITS;
	return number ? 0 : slot & ~(uint64_t)REFERENCE_TAG_BITS;
}

/* A word at `offset` from the end of an object's header. */
INLINE uint64_t peek_body(struct memory *memory, uint64_t object, int offset)
{
	return peek_word(memory, object + memory->python.layout->object_type + 8 + offset);
}

INLINE uint64_t type_of(struct memory *memory, uint64_t object)
{
	return peek_word(memory, object + memory->python.layout->object_type);
}

INLINE uint64_t type_flags(struct memory *memory, uint64_t object)
{
	return peek_word(memory, type_of(memory, object) + memory->python.layout->type_flags);
}

/* The innermost frame, which may be one that Python would not show; 0 for none. */
INLINE uint64_t top_frame(struct memory *memory, uint64_t state)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t frame = peek_word(memory, state + layout->state_frame);
	if (frame && (layout->minor == 11 || layout->minor == 12))
		return peek_word(memory, frame + layout->cframe_frame);
	return frame;
}

/* The interpreter's own entry frames have no code, and no locals. */
INLINE int frame_owner(struct memory *memory, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	return layout->frame_owner ? peek_byte(memory, frame + layout->frame_owner) : 0;
}

/* The first frame with code, from `frame` outwards; 0 for none. */
INLINE uint64_t frame_with_code(struct memory *memory, uint64_t frame)
{
	enum {
		INTERNAL_FRAMES_MAX = 4
	};
	for (int i = 0; frame && i < INTERNAL_FRAMES_MAX; i++) {
		if (frame_owner(memory, frame) < OWNER_FIRST_INTERNAL)
			return memory->failed ? 0 : frame;
		frame = peek_word(memory, frame + memory->python.layout->frame_back);
	}
	return 0;
}

INLINE uint64_t innermost_frame(struct memory *memory, uint64_t state)
{
	return frame_with_code(memory, top_frame(memory, state));
}

INLINE uint64_t calling_frame(struct memory *memory, uint64_t frame)
{
	return frame_with_code(memory,
	                       peek_word(memory, frame + memory->python.layout->frame_back));
}

/* The characters of a str. */
struct characters {
	uint64_t data, length;
	unsigned width; /* 1, 2 or 4 bytes */
};

INLINE struct characters characters_of(struct memory *memory, uint64_t text)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint32_t state =
		(uint32_t)peek_int(memory, text + layout->text_state) >> layout->text_kind_shift;
	bool compact = state & 8, ascii = state & 16;
	struct characters characters = {
		.data = !compact ? peek_word(memory, text + layout->text_data)
		        : ascii  ? text + layout->text_ascii_data
		                 : text + layout->text_data,
		.length = peek_body(memory, text, OBJECT_SIZE),
		.width = state & 7,
	};
	if (characters.width != 1 && characters.width != 2 && characters.width != 4)
		return (struct characters){ .width = 1 };
	return characters;
}

/* False for a frame that Python itself would not show. */
bool cpy_read_frame(struct memory *memory, uint64_t frame, struct cpy_frame *out);

/* A str as UTF-8, cut at a character when it does not fit. False for anything else. */
bool cpy_text(struct memory *memory, uint64_t text, char *out, size_t size);
