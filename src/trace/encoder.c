/* Events to chunks. Each chunk first restates the states that earlier chunks left open. */
#include "trace/writer.h"

#include "trace/format.h"
#include "trace/state.h"

/* Like bytes sit together, which is what lets zstd reach about one byte an event. */
enum {
	COLUMN_OPS,
	COLUMN_LOW,
	COLUMN_MIDDLE,
	COLUMN_OPERANDS,
	COLUMNS
};

struct encoder {
	chunk_sink *sink;
	void *context;
	struct state state;
	struct catalog *reusing;
	struct chunk_header header;
	uint64_t time;
	uint32_t thread, resource;
	uint8_t *columns[COLUMNS], *operands;
	size_t capacity;
};

static void make_room(struct encoder *encoder, size_t events)
{
	size_t used = (uintptr_t)encoder->operands - (uintptr_t)encoder->columns[COLUMN_OPERANDS];

	encoder->capacity = 2 * events;
	for (int i = 0; i < COLUMNS; i++)
		encoder->columns[i] = g_realloc_n(encoder->columns[i], encoder->capacity,
		                                  i == COLUMN_OPERANDS ? 4 * VARINT_MAX : 1);
	encoder->operands = encoder->columns[COLUMN_OPERANDS] + used;
}

static void put(void *context, const struct event *events, size_t count)
{
	struct encoder *encoder = context;

	if (encoder->header.count + count > encoder->capacity)
		make_room(encoder, encoder->header.count + count);

	uint8_t *ops = encoder->columns[COLUMN_OPS] + encoder->header.count;
	uint8_t *low = encoder->columns[COLUMN_LOW] + encoder->header.count;
	uint8_t *middle = encoder->columns[COLUMN_MIDDLE] + encoder->header.count;
	uint8_t *operands = encoder->operands;
	uint64_t time = encoder->time;
	uint32_t thread = encoder->thread, resource = encoder->resource;

	for (size_t i = 0; i < count; i++) {
		struct event event = events[i];
		uint64_t step = MAX(event.time, time) - time;
		uint8_t op = event.kind;

		time += step;
		if (event.value && encoder->reusing && event_traits[op].value == VALUE_STACK)
			event.value = catalog_use_stack(encoder->reusing, event.value);
		if (event.thread != thread || event.resource != resource) {
			op |= OP_SUBJECT;
			thread = event.thread;
			resource = event.resource;
			operands = varint_put(varint_put(operands, thread), resource);
		}
		if (step >> 16 || event.value) {
			op |= OP_WIDE;
			encoder->header.flags |= event.kind == EVENT_TICKS ? CHUNK_HAS_TICKS : 0;
			operands = varint_put(varint_put(operands, step >> 16), event.value);
		}
		ops[i] = op;
		low[i] = step;
		middle[i] = step >> 8;
	}
	encoder->operands = operands;
	encoder->time = time;
	encoder->thread = thread;
	encoder->resource = resource;
	encoder->header.count += count;
}

void encoder_restate(const struct encoder *encoder, event_sink *sink, void *context)
{
	state_restate(&encoder->state, encoder->time, sink, context);
}

static void start_chunk(struct encoder *encoder)
{
	encoder->header = (struct chunk_header){ .kind = CHUNK_EVENTS, .start = encoder->time };
	encoder->operands = encoder->columns[COLUMN_OPERANDS];
	encoder->thread = encoder->resource = 0;
	encoder_restate(encoder, put, encoder);
	encoder->header.restated = encoder->header.count;
}

struct encoder *encoder_create(chunk_sink *sink, void *context)
{
	struct encoder *encoder = g_new0(struct encoder, 1);

	encoder->sink = sink;
	encoder->context = context;
	state_init(&encoder->state, 0, 0, NULL);
	make_room(encoder, 64);
	start_chunk(encoder);
	return encoder;
}

void encoder_use_stacks_of(struct encoder *encoder, struct catalog *catalog)
{
	encoder->reusing = catalog;
}

void encoder_destroy(struct encoder *encoder)
{
	for (int i = 0; i < COLUMNS; i++)
		g_free(encoder->columns[i]);
	state_deinit(&encoder->state);
	g_free(encoder);
}

void encoder_flush(struct encoder *encoder, uint64_t now)
{
	size_t operands = encoder->operands - encoder->columns[COLUMN_OPERANDS];
	size_t count = encoder->header.count;
	g_autoptr(GByteArray) payload = g_byte_array_sized_new(3 * count + operands);

	for (int i = 0; i < COLUMNS; i++)
		g_byte_array_append(payload, encoder->columns[i],
		                    i == COLUMN_OPERANDS ? operands : count);
	encoder->header.end = encoder->time = MAX(encoder->time, now);
	g_autoptr(GBytes) chunk = chunk_pack(encoder->header, payload->data, payload->len);
	encoder->sink(encoder->context, chunk, encoder->header.start, encoder->header.end);
	start_chunk(encoder);
}

void encoder_add(struct encoder *encoder, const struct event *events, size_t count)
{
	while (count) {
		size_t room = CHUNK_EVENTS_MAX - (encoder->header.count - encoder->header.restated);
		size_t some = MIN(count, room);

		put(encoder, events, some);
		state_follow(&encoder->state, events, some);
		if (some == room)
			encoder_flush(encoder, encoder->time);
		events += some;
		count -= some;
	}
}
