/* Events to chunks. Each chunk first restates the states that earlier chunks left open. */
#include "trace/writer.h"

#include "base/array.h"
#include "trace/format.h"

struct gil_state {
	bool live, lost;
	uint32_t holder;
	uint64_t held_since, interval, ticks;
};

struct thread_now {
	bool live;
	uint8_t cpu_state; /* the kind of its last switch record */
	uint16_t cpu;
	uint32_t affinity, waits_for;
	uint64_t waiting_since;
};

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
	GArray *gils, *threads;
	struct chunk_header header;
	uint64_t time;
	uint32_t thread, gil;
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
	uint32_t thread = encoder->thread, gil = encoder->gil;

	for (size_t i = 0; i < count; i++) {
		struct event event = events[i];
		uint64_t step = MAX(event.time, time) - time;
		uint8_t op = event.kind;

		time += step;
		if (event.thread != thread || event.resource != gil) {
			op |= OP_SUBJECT;
			thread = event.thread;
			gil = event.resource;
			operands = varint_put(varint_put(operands, thread), gil);
		}
		if (step >> 16 || event.value) {
			op |= OP_WIDE;
			operands = varint_put(varint_put(operands, step >> 16), event.value);
		}
		ops[i] = op;
		low[i] = step;
		middle[i] = step >> 8;
	}
	encoder->operands = operands;
	encoder->time = time;
	encoder->thread = thread;
	encoder->gil = gil;
	encoder->header.count += count;
}

static void restate(const struct encoder *encoder, event_sink *sink, void *context, int kind,
                    uint32_t thread, uint32_t gil, uint64_t value)
{
	sink(context, &(struct event){ encoder->time, value, thread, gil, kind }, 1);
}

void encoder_restate(const struct encoder *encoder, event_sink *sink, void *context)
{
	for (uint32_t id = 1; id < encoder->threads->len; id++) {
		const struct thread_now *thread =
			id_array_at(encoder->threads, struct thread_now, id);
		if (thread->live)
			restate(encoder, sink, context, EVENT_THREAD_START, id, 0, 0);
		if (thread->affinity)
			restate(encoder, sink, context, EVENT_AFFINITY, id, 0, thread->affinity);
		if (thread->cpu_state)
			restate(encoder, sink, context, thread->cpu_state, id, 0, thread->cpu);
		if (thread->waits_for)
			restate(encoder, sink, context, EVENT_WAITING, id, thread->waits_for,
			        thread->waiting_since);
	}
	for (uint32_t id = 1; id < encoder->gils->len; id++) {
		const struct gil_state *gil = id_array_at(encoder->gils, struct gil_state, id);
		if (gil->live)
			restate(encoder, sink, context, EVENT_INTERVAL, 0, id, gil->interval);
		if (gil->ticks)
			restate(encoder, sink, context, EVENT_TICKS, 0, id, gil->ticks);
		if (gil->holder)
			restate(encoder, sink, context, EVENT_HOLDING, gil->holder, id,
			        gil->held_since);
		if (gil->lost)
			restate(encoder, sink, context, EVENT_LOST, 0, id, 0);
	}
}

static void start_chunk(struct encoder *encoder)
{
	encoder->header = (struct chunk_header){ .kind = CHUNK_EVENTS, .start = encoder->time };
	encoder->operands = encoder->columns[COLUMN_OPERANDS];
	encoder->thread = encoder->gil = 0;
	encoder_restate(encoder, put, encoder);
	encoder->header.restated = encoder->header.count;
}

struct encoder *encoder_create(chunk_sink *sink, void *context)
{
	struct encoder *encoder = g_new0(struct encoder, 1);

	encoder->sink = sink;
	encoder->context = context;
	encoder->gils = id_array_new(struct gil_state);
	encoder->threads = id_array_new(struct thread_now);
	make_room(encoder, 64);
	start_chunk(encoder);
	return encoder;
}

void encoder_destroy(struct encoder *encoder)
{
	for (int i = 0; i < COLUMNS; i++)
		g_free(encoder->columns[i]);
	g_array_unref(encoder->gils);
	g_array_unref(encoder->threads);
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

static void forget_waits(struct encoder *encoder, uint32_t gil)
{
	for (uint32_t id = 1; id < encoder->threads->len; id++) {
		struct thread_now *thread = id_array_at(encoder->threads, struct thread_now, id);
		if (thread->waits_for == gil)
			thread->waits_for = 0;
	}
}

static void follow(struct encoder *encoder, const struct event *event)
{
	struct gil_state *gil = id_array_at(encoder->gils, struct gil_state, event->resource);
	struct thread_now *thread = id_array_at(encoder->threads, struct thread_now, event->thread);

	switch (event->kind) {
	case EVENT_TAKE:
	case EVENT_HOLDING:
		gil->holder = event->thread;
		gil->held_since = event->kind == EVENT_TAKE ? event->time : event->value;
		thread->waits_for = 0;
		break;
	case EVENT_DROP:
		gil->holder = 0;
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
		thread->waits_for = event->resource;
		thread->waiting_since = event->kind == EVENT_WAIT ? event->time : event->value;
		break;
	case EVENT_ABANDON:
		thread->waits_for = 0;
		break;
	case EVENT_INTERVAL:
		gil->live = true;
		gil->interval = event->value;
		break;
	case EVENT_TICKS:
		gil->ticks = event->value;
		encoder->header.flags |= CHUNK_HAS_TICKS;
		break;
	case EVENT_LOST:
		gil->lost = true;
		gil->holder = 0;
		forget_waits(encoder, event->resource);
		break;
	case EVENT_FOUND:
		gil->lost = false;
		break;
	case EVENT_RESOURCE_END:
		*gil = (struct gil_state){ 0 };
		forget_waits(encoder, event->resource);
		break;
	case EVENT_RUN:
	case EVENT_PREEMPT:
	case EVENT_SLEEP:
		thread->cpu_state = event->kind;
		thread->cpu = event->value;
		break;
	case EVENT_THREAD_START:
		thread->live = true;
		break;
	case EVENT_THREAD_END:
		*thread = (struct thread_now){ 0 };
		break;
	case EVENT_AFFINITY:
		thread->affinity = event->value;
		break;
	default:
		break;
	}
}

void encoder_add(struct encoder *encoder, const struct event *events, size_t count)
{
	while (count) {
		size_t room = CHUNK_EVENTS_MAX - (encoder->header.count - encoder->header.restated);
		size_t some = MIN(count, room);

		put(encoder, events, some);
		for (size_t i = 0; i < some; i++)
			follow(encoder, &events[i]);
		if (some == room)
			encoder_flush(encoder, encoder->time);
		events += some;
		count -= some;
	}
}
