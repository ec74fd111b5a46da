/* Any bytes as a ring, through the reader, the encoder and the analysis, as in a recording. */
#include "analysis/analysis.h"
#include "capture/probe/ring_reader.h"
#include "trace/writer.h"

enum {
	BLOCKS = 2,
	NO_SUCH_PID = 1 << 23,
};

static void discard(void *context, GBytes *chunk, uint64_t start, uint64_t end)
{
}

static void drain(struct ring_reader *reader, struct catalog *catalog)
{
	g_autoptr(analysis_t) analysis =
		analysis_create(catalog, &(struct analysis_options){ .window = WINDOW_ALL });
	struct encoder *encoder = encoder_create(discard, NULL);
	struct event events[16];
	uint64_t time = 0;

	ring_reader_has_news(reader, true);
	ring_reader_end(reader);
	for (size_t count; (count = ring_reader_read(reader, events, G_N_ELEMENTS(events)));) {
		for (size_t i = 0; i < count; i++)
			events[i].time = time = MAX(time, events[i].time);
		encoder_add(encoder, events, count);
		analysis_feed(analysis, events, count);
	}
	encoder_flush(encoder, time);
	encoder_destroy(encoder);
	analysis_finish(analysis, time);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 4 || size > RING_BLOCK_BYTES)
		return 0;

	g_autofree struct ring_header *header =
		aligned_alloc(4096, RING_HEADER_BYTES + BLOCKS * RING_BLOCK_BYTES);
	struct catalog *catalog = catalog_create();
	struct ring_context context;
	struct ring_reader reader;

	ring_context_init(&context, catalog);
	context.clock =
		(struct clock){ .to_units = 1 << 30, .to = 1 << 30, .scale = UINT64_C(1) << 32 };
	memset(header, 0, RING_HEADER_BYTES + BLOCKS * RING_BLOCK_BYTES);
	header->pid = NO_SUCH_PID + (data[0] & 1);
	header->free_threaded = header->off = data[0] & 2;
	header->order[0] = data[1] % (BLOCKS + 1);
	header->order[1] = data[2] % (BLOCKS + 1);
	header->head = (size - 4) / 4 + (uint64_t)(data[3] % 4) * RING_BLOCK_WORDS;
	for (int block = 0; block < BLOCKS; block++)
		memcpy((char *)header + RING_HEADER_BYTES + block * RING_BLOCK_BYTES, data + 4,
		       size - 4);

	ring_reader_init(&reader, &context, header, BLOCKS, NO_SUCH_PID);
	drain(&reader, catalog);
	ring_reader_deinit(&reader);
	ring_context_deinit(&context);
	catalog_destroy(catalog);
	return 0;
}
