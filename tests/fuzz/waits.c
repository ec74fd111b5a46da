/* Any bytes as a ring of waits, through its reader, the encoder and the analysis. */
#include <sys/mman.h>

#include "analysis/analysis.h"
#include "capture/probe/wait_reader.h"
#include "trace/writer.h"
#include "wire/waits.h"

enum {
	LANES = 2,
	BLOCKS = 4,
	STEPS = 3,
	STEP_LENGTH = 1 << 28,
	NO_SUCH_PID = 1 << 23,
};

struct input {
	const uint8_t *data;
	size_t size;
};

static void take(struct input *input, void *out, size_t size)
{
	size = MIN(size, input->size);
	memcpy(out, input->data, size);
	input->data += size;
	input->size -= size;
}

static uint8_t take_byte(struct input *input)
{
	uint8_t byte = 0;

	take(input, &byte, 1);
	return byte;
}

/* Random words would hardly ever be a time within the steps, or the same address twice. */
static struct wait_record take_record(struct input *input)
{
	struct wait_record record = { .kind = take_byte(input) % 80, .flags = take_byte(input) };
	uint64_t *words[] = { &record.time,    &record.end,  &record.stack,
		              &record.address, &record.lock, &record.object };

	record.text_size = take_byte(input) % 32;
	record.number = take_byte(input) - 2;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		*words[i] = take_byte(input);
		if (*words[i] == UINT8_MAX)
			take(input, words[i], sizeof(*words[i]));
		else
			*words[i] <<= i < 2 ? 22 : 9;
	}
	return record;
}

static void add_records(struct wait_block *block, struct input *input)
{
	for (int count = take_byte(input) % 16; count--;) {
		struct wait_record record = take_record(input);
		if (block->used > sizeof(block->records) - wait_record_size(record.text_size))
			return;
		memcpy(block->records + block->used, &record, sizeof(record));
		take(input, block->records + block->used + sizeof(record), record.text_size);
		block->used += wait_record_size(record.text_size);
	}
}

static void play_program(struct wait_ring *ring, struct input *input)
{
	ring->lanes_begun = LANES;
	ring->lost = take_byte(input);
	for (int i = 0; i < LANES; i++) {
		ring->lanes[i].tid = NO_SUCH_PID + i;
		ring->lanes[i].first_block = i + 1;
		ring->lanes[i].current = take_record(input);
	}
	for (int i = 0; i < BLOCKS; i++) {
		add_records(&ring->blocks[i], input);
		ring->blocks[i].next = take_byte(input) % (BLOCKS + 2);
	}
	/* A stray write, to the header, a lane or a block. */
	uint8_t *const targets[] = { (uint8_t *)ring, (uint8_t *)ring->lanes,
		                     (uint8_t *)ring->blocks };
	uint8_t *target = targets[take_byte(input) % G_N_ELEMENTS(targets)];
	target += take_byte(input);
	take(input, target, take_byte(input) % 9);
}

static void discard(void *context, GBytes *chunk, uint64_t start, uint64_t end)
{
}

static void record_steps(struct ring_context *context, struct wait_reader *reader,
                         struct wait_ring *ring, struct input *input)
{
	g_autoptr(analysis_t) analysis = analysis_create(
		context->catalog, &(struct analysis_options){ .window = WINDOW_ALL });
	struct encoder *encoder = encoder_create(discard, NULL);
	struct clock *clock = &context->clock;
	struct event events[16];
	uint64_t time = 0;

	for (int step = 1; step <= STEPS; step++) {
		play_program(ring, input);
		clock->from = clock->from_units = clock->to;
		clock->to = clock->to_units = clock->from + STEP_LENGTH;
		wait_reader_step(reader, step == STEPS);
		for (size_t count; (count = wait_reader_read(reader, events, 16));) {
			for (size_t i = 0; i < count; i++)
				events[i].time = time = MAX(time, events[i].time);
			encoder_add(encoder, events, count);
			analysis_feed(analysis, events, count);
		}
	}
	encoder_flush(encoder, time);
	encoder_destroy(encoder);
	analysis_finish(analysis, time);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct mapped_ring file = { .size = offsetof(struct wait_ring, blocks[BLOCKS]),
		                    .fd = -1,
		                    .pid = NO_SUCH_PID };
	/* Two views of one memory, since the reader unmaps its own when it gives the ring up. */
	struct wait_ring *ring =
		mmap(NULL, file.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	file.memory = mremap(ring, 0, file.size, MREMAP_MAYMOVE);
	struct catalog *catalog = catalog_create();
	struct ring_context context;
	uint8_t choices = take_byte(&input);

	ring->pid = NO_SUCH_PID + (choices & 1);
	ring->has_stacks = choices & 2;
	ring->free_threaded = choices & 4;
	ring->major = 3;
	ring->minor = 14;
	ring_context_init(&context, catalog);
	context.clock.scale = UINT64_C(1) << 32;

	struct wait_reader *reader = wait_reader_create(&context);
	wait_reader_add(reader, &file);
	record_steps(&context, reader, ring, &input);
	wait_reader_destroy(reader);
	ring_context_deinit(&context);
	catalog_destroy(catalog);
	munmap(ring, file.size);
	return 0;
}
