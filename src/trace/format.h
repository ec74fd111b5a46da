/* The trace file's bytes, shared by its writer and reader; docs/trace-format.md describes them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

#define FILE_MAGIC "\x89TREADLE"
#define CHUNK_MAGIC "TRCK"

enum {
	FORMAT_VERSION = 2,
	CHUNK_EVENTS_MAX = 1 << 18, /* not counting the restated ones */
	CHUNK_BYTES_MAX = 1 << 27,
};

struct file_header {
	char magic[8];
	uint16_t version;
	uint16_t size;
	uint32_t features; /* a reader refuses a file with a bit that it does not know */
};

enum chunk_kind {
	CHUNK_EVENTS = 1,
	CHUNK_CATALOG = 2,
	CHUNK_FACTS = 3,
	CHUNK_END = 4,
};

struct chunk_header {
	char magic[4];
	uint32_t kind;
	uint32_t stored_size, raw_size;
	uint64_t start, end;
	uint32_t count, restated; /* events in all, and how many of the first restate the past */
	uint32_t flags;
	uint32_t checksum; /* of the bytes before it; the zstd frame that follows has its own */
};

enum {
	CHUNK_HAS_TICKS = 1
};

/* An event's first byte is its kind and these. */
enum {
	OP_KIND = 0x3f,
	OP_SUBJECT = 0x40, /* its thread and GIL follow; else they are the previous event's */
	OP_WIDE = 0x80, /* the high bits of its time step and its value follow; else both are 0 */
};

uint32_t chunk_checksum(const struct chunk_header *header);
/* Completes the header and returns it followed by the compressed payload. */
GBytes *chunk_pack(struct chunk_header header, const void *payload, size_t size);

enum {
	VARINT_MAX = 10
};

static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

/* Reading past the end gives zeros and sets `failed`, so a parser checks once, when it is done. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	if (G_LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->failed = true;
	return 0;
}

/* A string that ends with a zero byte, in place. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *start = cursor->at, *end = memchr(start, 0, cursor->end - start);

	cursor->failed |= !end;
	cursor->at = end ? end + 1 : cursor->end;
	return end ? (const char *)start : "";
}
