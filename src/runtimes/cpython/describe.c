/* A frame's file, function and line. */
#include "runtimes/cpython/memory.h"

enum {
	TABLE_BYTES_MAX = 1 << 24,
	REPLACEMENT_CHARACTER = 0xfffd,
};

static size_t encode_utf8(uint32_t character, char out[4])
{
	/* Python keeps a file name's undecodable bytes as lone surrogates. */
	if (!character || (character >= 0xd800 && character < 0xe000) || character > 0x10ffff)
		character = REPLACEMENT_CHARACTER;
	size_t size = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
	for (size_t i = size - 1; i; i--, character >>= 6)
		out[i] = (char)(0x80 | (character & 0x3f));
	out[0] = (char)(size == 1 ? character : (0xff00 >> size) | character);
	return size;
}

bool cpy_text(struct memory *memory, uint64_t text, char *out, size_t size)
{
	*out = '\0';
	if (!(type_flags(memory, text) & TYPE_IS_TEXT))
		return false;
	struct characters characters = characters_of(memory, text);
	size_t used = 0;
	for (uint64_t i = 0; i < characters.length; i++) {
		uint32_t character = 0;
		for (unsigned byte = characters.width; byte--;) {
			uint64_t address = characters.data + i * characters.width + byte;
			character = character << 8 | peek_byte(memory, address);
		}
		char encoded[4];
		size_t length = encode_utf8(character, encoded);
		if (used + length >= size)
			break;
		for (size_t byte = 0; byte < length; byte++)
			out[used++] = encoded[byte];
	}
	out[used] = '\0';
	return !memory->failed;
}

struct table {
	struct memory *memory;
	uint64_t at, end;
};

static bool table_more(const struct table *table)
{
	return table->at < table->end && !table->memory->failed;
}

static uint8_t table_next(struct table *table)
{
	return table_more(table) ? peek_byte(table->memory, table->at++) : 0;
}

/*
 * Each decoder returns how far the instruction's line is from the code's first. Some instructions,
 * a loop's jump among them, have no line; they get that of the instruction before.
 */

/* Up to 3.9: pairs of steps, in bytes and in lines, to where the next line starts. */
static int64_t decode_starts(struct table *table, int64_t offset)
{
	int64_t line = 0;
	while (table_more(table) && (offset -= table_next(table)) >= 0)
		line += (int8_t)table_next(table);
	return line;
}

/* 3.10: pairs of a range's length and the step to its line. */
static int64_t decode_ranges(struct table *table, int64_t offset)
{
	int64_t line = 0;
	while (table_more(table) && offset >= 0) {
		offset -= table_next(table);
		int step = table_next(table);
		line += step == 0x80 ? 0 : (int8_t)step;
	}
	return line;
}

static int64_t signed_varint(struct table *table)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;
	for (int shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = table_next(table);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: entries of varying length, in which only the first byte has its top bit set. */
static int64_t decode_locations(struct table *table, int64_t offset)
{
	enum {
		SAME_LINE = 10,
		NO_COLUMNS = 13,
		LONG_FORM = 14,
	};
	int64_t line = 0;
	while (table_more(table) && offset >= 0) {
		uint8_t head = table_next(table);
		if (!(head & 0x80))
			continue;
		int form = head >> 3 & 15;
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += signed_varint(table);
		else if (form > SAME_LINE && form < NO_COLUMNS)
			line += form - SAME_LINE;
		offset -= 2 * ((head & 7) + 1);
	}
	return line;
}

static bool find_line(struct memory *memory, struct cpy_frame frame, int32_t *out)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t bytes = peek_word(memory, frame.code + layout->code_lines);
	uint64_t size = peek_body(memory, bytes, OBJECT_SIZE);
	if (!(type_flags(memory, bytes) & TYPE_IS_BYTES) || size > TABLE_BYTES_MAX)
		return false;
	uint64_t data = bytes + layout->bytes_data;
	struct table table = { memory, data, data + size };
	int64_t line = peek_int(memory, frame.code + layout->code_first_line);
	line += layout->minor <= 9    ? decode_starts(&table, frame.offset)
	        : layout->minor == 10 ? decode_ranges(&table, frame.offset)
	                              : decode_locations(&table, frame.offset);
	*out = line < 0 || line > INT32_MAX ? 0 : (int32_t)line;
	return !memory->failed;
}

bool cpy_describe(const struct cpy *python, struct cpy_frame frame, struct cpy_place *place)
{
	struct memory memory = { .python = *python };
	uint64_t file = peek_word(&memory, frame.code + python->layout->code_file);
	uint64_t name = peek_word(&memory, frame.code + python->layout->code_name);
	return cpy_text(&memory, file, place->file, sizeof(place->file)) &&
	       cpy_text(&memory, name, place->function, sizeof(place->function)) &&
	       find_line(&memory, frame, &place->line);
}
