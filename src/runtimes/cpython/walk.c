/* The hot path: listing frames, and telling one stack from another. */
#include "runtimes/cpython/memory.h"

enum {
	/* An entry frame and a shim can lie between two frames that show. Past that, it is a loop.
	 */
	STEPS_PER_FRAME = 4,
	HASHED_BYTES_MAX = 1 << 16,
	/* A 3.11 line table spends fewer bytes than this, on average, on a byte of code. */
	TABLE_BYTES_PER_CODE_BYTE = 4,
};

/* A free-threaded build gives each thread its own copy of the bytecode. */
INLINE uint64_t bytecode_of(struct memory *memory, uint64_t frame, uint64_t code)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint32_t copy = layout->code_tlbc ? peek_int(memory, frame + layout->frame_tlbc_index) : 0;
	if (!copy)
		return code + layout->code_bytecode;
	uint64_t copies = peek_word(memory, code + layout->code_tlbc);
	return peek_word(memory, copies + TLBC_ENTRIES + 8 * (uint64_t)copy);
}

INLINE bool read_frame(struct memory *memory, uint64_t frame, struct cpy_frame *out)
{
	const struct cpy_layout *layout = memory->python.layout;
	int owner = frame_owner(memory, frame);
	if (owner >= OWNER_FIRST_INTERNAL)
		return false;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	int64_t offset;
	if (layout->minor <= 10) {
		offset = peek_int(memory, frame + layout->frame_position);
		offset *= layout->minor == 10 ? 2 : 1;
		memory->failed |= !code;
	} else {
		offset = (int64_t)(peek_word(memory, frame + layout->frame_position) -
		                   bytecode_of(memory, frame, code));
		int64_t start = 2 * (int64_t)peek_int(memory, code + layout->code_first_traceable);
		if (offset >= -2 && offset < start && owner != OWNER_GENERATOR)
			return false;
		memory->failed |= offset / 2 > (int64_t)peek_body(memory, code, OBJECT_SIZE);
	}
	memory->failed |= offset < -2 || offset > INT32_MAX;
	*out = (struct cpy_frame){ code, (int32_t)offset };
	return true;
}

bool cpy_read_frame(struct memory *memory, uint64_t frame, struct cpy_frame *out)
{
	return read_frame(memory, frame, out);
}

INLINE int walk(struct memory memory, uint64_t state, struct cpy_frame *frames, int max,
                bool *deeper)
{
	int count = 0;
	int64_t steps = STEPS_PER_FRAME * ((int64_t)max + 2);
	*deeper = false;
	for (uint64_t frame = top_frame(&memory, state); frame && !memory.failed;
	     frame = peek_word(&memory, frame + memory.python.layout->frame_back)) {
		struct cpy_frame found;
		if (--steps < 0)
			return -1;
		if (!read_frame(&memory, frame, &found))
			continue;
		if (count == max) {
			*deeper = true;
			break;
		}
		frames[count++] = found;
	}
	return memory.failed ? -1 : count;
}

int cpy_walk(const struct cpy *python, uint64_t state, struct cpy_frame *frames, int max,
             bool *deeper)
{
	if (python->read)
		return walk((struct memory){ .python = *python }, state, frames, max, deeper);
	return walk((struct memory){ .python.layout = python->layout }, state, frames, max, deeper);
}

/* The constants keep a zero on one side from erasing the other. */
INLINE uint64_t mix(uint64_t a, uint64_t b)
{
	__uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xc2b2ae3d27d4eb4f);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

typedef uint64_t lanes __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t loose_word __attribute__((aligned(1), may_alias));

/* Fletcher's two sums, on 32 bytes at a time. The last step overlaps the one before. */
static uint64_t hash_local(const uint8_t *data, size_t size)
{
	if (size < 2 * sizeof(lanes)) {
		uint64_t hash = size;
		if (size < 8) {
			while (size--)
				hash = hash << 8 | data[size];
			return hash;
		}
		for (; size > 8; size -= 8)
			hash = mix(hash, *(const loose_word *)(data + size - 8));
		return mix(hash, *(const loose_word *)data);
	}
	lanes low = { 0 }, high = { 0 }, low_sums = { size }, high_sums = { 0 };
	const uint8_t *last = data + size - 2 * sizeof(lanes);
	for (; data < last; data += 2 * sizeof(lanes)) {
		low_sums += low += ((const lanes *)data)[0];
		high_sums += high += ((const lanes *)data)[1];
	}
	low += ((const lanes *)last)[0];
	high += ((const lanes *)last)[1];
	return mix(low[0], high_sums[0]) + mix(low[1] + 1, high_sums[1]) +
	       mix(high[0] + 2, low_sums[0]) + mix(high[1] + 3, low_sums[1]);
}

INLINE uint64_t hash_bytes(struct memory *memory, uint64_t data, uint64_t size)
{
	size = size < HASHED_BYTES_MAX ? size : HASHED_BYTES_MAX;
	if (!memory->python.read)
		return hash_local((const uint8_t *)data, size);
	uint64_t hash = 0;
	uint8_t part[256];
	for (uint64_t at = 0; at < size; at += sizeof(part)) {
		size_t length = size - at < sizeof(part) ? size - at : sizeof(part);
		if (!memory->python.read(memory->python.context, data + at, part, length))
			break;
		hash = mix(hash, hash_local(part, length));
	}
	return hash;
}

INLINE uint64_t hash_text(struct memory *memory, uint64_t text)
{
	uint64_t hash = peek_body(memory, text, TEXT_HASH);
	if (hash != UINT64_MAX)
		return hash;
	struct characters characters = characters_of(memory, text);
	return hash_bytes(memory, characters.data, characters.length * characters.width);
}

/*
 * A freed code object's successor often gets its address, and those of its name, file and line
 * table too. From 3.12 a serial number tells them apart; before that only the contents do.
 */
INLINE uint64_t hash_code(struct memory *memory, struct cpy_frame frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = frame.code;
	uint32_t version = layout->code_version ? peek_int(memory, code + layout->code_version) : 0;
	if (version)
		return mix(code, version);

	uint64_t table = peek_word(memory, code + layout->code_lines);
	uint64_t size = peek_body(memory, table, OBJECT_SIZE);
	uint64_t reach = TABLE_BYTES_PER_CODE_BYTE * ((uint64_t)frame.offset + 4);
	if (layout->minor >= 11 && size > reach)
		size = reach;
	return mix(hash_text(memory, peek_word(memory, code + layout->code_file)),
	           hash_text(memory, peek_word(memory, code + layout->code_name))) +
	       mix(hash_bytes(memory, table + layout->bytes_data, size),
	           peek_int(memory, code + layout->code_first_line));
}

INLINE uint64_t fingerprint(struct memory memory, const struct cpy_frame *frames, int count)
{
	uint64_t hash = count, code = 0;
	for (int i = 0; i < count; i++) {
		if (!i || frames[i].code != frames[i - 1].code ||
		    frames[i].offset != frames[i - 1].offset)
			code = hash_code(&memory, frames[i]);
		hash = mix(hash + frames[i].offset, code);
	}
	return hash;
}

uint64_t cpy_fingerprint(const struct cpy *python, const struct cpy_frame *frames, int count)
{
	if (python->read)
		return fingerprint((struct memory){ .python = *python }, frames, count);
	return fingerprint((struct memory){ .python.layout = python->layout }, frames, count);
}

uint64_t cpy_collecting_address(const struct cpy *python, uint64_t runtime, uint64_t state)
{
	struct memory memory = { .python = *python };
	const struct cpy_layout *layout = python->layout;
	uint64_t owner =
		layout->minor == 8 ? runtime : peek_word(&memory, state + layout->state_interp);
	return owner ? owner + layout->gc_collecting : 0;
}
