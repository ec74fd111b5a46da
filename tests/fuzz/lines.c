/* The walker, the line tables and the name look-ups over memory that a hostile process wrote. */
#include <glib.h>
#include <string.h>

#include "runtimes/cpython/cpython.h"
#include "runtimes/cpython/layout.h"

enum {
	BASE = 0x1000,
	IMAGE_BYTES = 4096,
	DEPTH = 8,
	READS_MAX = 20000,
	/* Where the planted code object and its parts lie. */
	CODE = 1024,
	TYPE = 1536,
	TEXT = 2048,
	TABLE = 2304,
};

/* Like the recorder's reader, this one fails once a look has read too much. */
static int reads_left;

/* Addresses wrap, so that most pointers lead somewhere. */
static bool read_image(void *image, uint64_t address, void *out, size_t size)
{
	size_t at = address % IMAGE_BYTES;
	if (--reads_left < 0 || address >> 60 == 15 || at + size > IMAGE_BYTES)
		return false;
	memcpy(out, (uint8_t *)image + at, size);
	return true;
}

static void check_text(const char *text, size_t size)
{
	g_assert_true(strnlen(text, size) < size && g_utf8_validate(text, -1, NULL));
}

static bool describe(const struct cpy *python, struct cpy_frame frame)
{
	struct cpy_place place;
	if (!cpy_describe(python, frame, &place))
		return false;
	check_text(place.file, sizeof(place.file));
	check_text(place.function, sizeof(place.function));
	g_assert_true(place.line >= 0);
	return true;
}

static void put(uint8_t *image, size_t at, uint64_t word)
{
	memcpy(image + at, &word, sizeof(word));
}

/* A sound code object whose line table is the input, which random pointers would seldom find. */
static void plant_code(const struct cpy_layout *layout, uint8_t *image, const uint8_t *data,
                       size_t size)
{
	size = MIN(size, IMAGE_BYTES - TABLE - 64);
	put(image, TYPE + layout->type_flags, TYPE_IS_BYTES | TYPE_IS_TEXT);
	put(image, TEXT + layout->object_type, BASE + TYPE);
	put(image, TABLE + layout->object_type, BASE + TYPE);
	put(image, TABLE + layout->object_type + 8, size);
	memcpy(image + TABLE + layout->bytes_data, data, size);
	put(image, CODE + layout->code_file, BASE + TEXT);
	put(image, CODE + layout->code_name, BASE + TEXT);
	put(image, CODE + layout->code_lines, BASE + TABLE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct cpy_layout *layout =
		size > 2 ? cpy_layout_find(3, 8 + (data[0] & 7), data[0] & 8) : NULL;
	if (!layout)
		return 0;
	uint8_t image[IMAGE_BYTES];
	for (size_t i = 0; i < IMAGE_BYTES; i++)
		image[i] = data[1 + i % (size - 1)];
	const struct cpy python = { layout, read_image, image };

	reads_left = READS_MAX;
	struct cpy_frame frames[DEPTH];
	bool deeper;
	int count = cpy_walk(&python, BASE, frames, DEPTH, &deeper);
	g_assert_true(count >= -1 && count <= DEPTH);
	cpy_fingerprint(&python, frames, MAX(count, 0));
	for (int i = 0; i < count; i++)
		describe(&python, frames[i]);
	char name[CPY_NAME_MAX];
	if (cpy_thread_name(&python, BASE, name) || cpy_starting_thread_name(&python, BASE, name))
		check_text(name, sizeof(name));

	reads_left = READS_MAX;
	plant_code(layout, image, data + 2, size - 2);
	struct cpy_frame frame = { BASE + CODE, data[1] * data[1] - 2 };
	describe(&python, frame);
	cpy_fingerprint(&python, &frame, 1);
	return 0;
}
