#include "capture/probe/ring_reader.h"

#include "base/array.h"

static void add_gil(struct ring_reader *reader, uint64_t time)
{
	const struct ring_header *header = reader->header;
	g_autofree char *version = g_strndup(header->python, sizeof(header->python));
	struct resource_entry entry = {
		.process = task_ids_process(reader->context->task_ids, reader->writer.pid, time),
		.flags = (header->subinterpreter ? GIL_SUBINTERPRETER : 0) |
		         (header->free_threaded ? GIL_FREE_THREADED : 0) |
		         (header->has_stacks ? 0 : GIL_NO_STACKS),
		.python = version,
	};

	reader->gil = catalog_add(reader->context->catalog, TABLE_RESOURCE, &entry);
	reader->thread = 0;
}

static void update_off_flag(struct ring_reader *reader)
{
	struct resource_entry entry = *catalog_resource(reader->context->catalog, reader->gil);

	if (entry.flags & GIL_FREE_THREADED && !(entry.flags & GIL_OFF) != !reader->header->off) {
		entry.flags ^= GIL_OFF;
		catalog_replace(reader->context->catalog, TABLE_RESOURCE, reader->gil, &entry);
	}
}

static struct event end_gil(struct ring_reader *reader, uint64_t time)
{
	uint32_t gil = reader->gil;

	reader->gil = 0;
	return ring_context_end(reader->context, gil, time);
}

void ring_reader_init(struct ring_reader *reader, struct ring_context *context,
                      struct ring_header *header, unsigned blocks, int pid)
{
	*reader = (struct ring_reader){
		.context = context,
		.header = header,
		.blocks = blocks,
		.layout = header->has_stacks ? cpy_layout_find(header->major, header->minor,
		                                               header->free_threaded)
		                             : NULL,
		.slots = g_new0(uint32_t, RING_STACKS),
	};
	ring_process_init(&reader->writer, context, pid, header->pid);
	add_gil(reader, context->clock.from);
}

static void set_slot(struct ring_reader *reader, unsigned slot, uint32_t stack)
{
	catalog_pin_stack(reader->context->catalog, reader->slots[slot], false);
	catalog_pin_stack(reader->context->catalog, reader->slots[slot] = stack, true);
}

void ring_reader_deinit(struct ring_reader *reader)
{
	for (unsigned slot = 0; slot < RING_STACKS; slot++)
		if (reader->slots[slot])
			set_slot(reader, slot, 0);
	ring_process_deinit(&reader->writer);
	g_free(reader->slots);
}

static uint32_t thread_for(struct ring_reader *reader, int own_tid, uint64_t time)
{
	return ring_process_thread(&reader->writer, reader->context, own_tid, time);
}

/* The ring's words from `position` to the end of its block, or NULL. */
static const volatile uint32_t *words_at(const struct ring_reader *reader, uint64_t position)
{
	unsigned block = *(volatile uint8_t *)&reader->header
	                          ->order[position / RING_BLOCK_WORDS % RING_BLOCKS];

	if (block >= reader->blocks)
		return NULL;
	return (const uint32_t *)reader->header + RING_HEADER_BYTES / 4 + block * RING_BLOCK_WORDS +
	       position % RING_BLOCK_WORDS;
}

static uint64_t block_end(uint64_t position)
{
	return (position / RING_BLOCK_WORDS + 1) * RING_BLOCK_WORDS;
}

/* Copies a record's fixed part, so that what was checked cannot change. */
static bool copy_record(const volatile uint32_t *words, uint64_t room, struct ring_record *record)
{
	if (room < RECORD_WORDS)
		return false;
	*record = *(const volatile struct ring_record *)words;
	return record->words >= RECORD_WORDS && record->words <= room;
}

static uint32_t stack_in(const struct ring_reader *reader, uint64_t slot_plus_one)
{
	return slot_plus_one ? reader->slots[(slot_plus_one - 1) % RING_STACKS] : 0;
}

/* Takes in a record that defines something and is no event. */
static void define(struct ring_reader *reader, const struct ring_record *record,
                   const volatile uint32_t *words, uint64_t time)
{
	char text[CPY_FILE_MAX + CPY_NAME_MAX + 2];
	size_t size = MIN((record->words - RECORD_WORDS) * 4U, sizeof(text) - 2);

	memcpy(text, (const uint32_t *)words + RECORD_WORDS, size);
	text[size] = text[size + 1] = 0;
	switch (record->kind) {
	case RECORD_STATE: {
		uint32_t thread = thread_for(reader, record->tid, time);
		*id_array_at(reader->context->states, uint64_t, thread) = record->value;
		/* It has no Thread object until the program imports threading. */
		if (record->tid == reader->header->pid &&
		    !*catalog_thread(reader->context->catalog, thread)->name)
			task_ids_name_thread(reader->context->task_ids, thread, "MainThread", NULL);
		break;
	}
	case RECORD_NAME:
		task_ids_name_thread(reader->context->task_ids,
		                     thread_for(reader, record->tid, time), text, NULL);
		break;
	case RECORD_ENABLING:
		reader->enabling =
			(struct event){ .value = stack_in(reader, record->value),
			                .thread = thread_for(reader, record->tid, time) };
		g_strlcpy(reader->module, text, sizeof(reader->module));
		break;
	case RECORD_STACK_BEGIN:
		stack_builder_begin(&reader->stack, reader->context, record->value);
		break;
	case RECORD_FRAME:
		stack_builder_add(&reader->stack, reader->context, reader->writer.pid,
		                  (int)record->value, text, size);
		break;
	case RECORD_STACK_END:
		set_slot(reader, record->value % RING_STACKS, reader->stack.stack);
		break;
	default:
		break;
	}
}

static const uint8_t event_kinds[UINT8_MAX + 1] = {
	[RECORD_TAKE] = EVENT_TAKE,
	[RECORD_DROP] = EVENT_DROP,
	[RECORD_WAIT] = EVENT_WAIT,
	[RECORD_RETRY] = EVENT_RETRY,
	[RECORD_REQUEST] = EVENT_REQUEST,
	[RECORD_ABANDON] = EVENT_ABANDON,
	[RECORD_HOLDING] = EVENT_HOLDING,
	[RECORD_WAITING] = EVENT_WAITING,
	[RECORD_HOLD_STACK] = EVENT_HOLD_STACK,
	[RECORD_WAIT_STACK] = EVENT_WAIT_STACK,
	[RECORD_COLLECTING] = EVENT_COLLECTING,
	[RECORD_INTERVAL] = EVENT_INTERVAL,
	[RECORD_TICKS] = EVENT_TICKS,
	[RECORD_LOST] = EVENT_LOST,
	[RECORD_FOUND] = EVENT_FOUND,
	[RECORD_ENABLED] = EVENT_GIL_ON,
	[RECORD_RESTART] = EVENT_RESOURCE_END,
};

static struct event end_gap(struct ring_reader *reader, uint64_t lost, uint64_t time)
{
	uint64_t more = MAX(lost, reader->lost + 1) - reader->lost;

	reader->lost = lost;
	reader->in_gap = false;
	return (struct event){ time, more, 0, reader->gil, EVENT_FOUND };
}

static uint32_t stack_to_charge(struct ring_reader *reader, uint32_t at_drop, uint64_t time)
{
	/* A holder that was asked drops as soon as its slow step ends, maybe lines later. */
	if (reader->requested)
		return reader->sampled ?: at_drop;
	return stack_inference_charge(&reader->context->stack_inference, at_drop,
	                              time - reader->taken_at, reader->sampled);
}

static struct event translate(struct ring_reader *reader, const struct ring_record *record,
                              uint64_t time)
{
	struct event event = { time, record->value, thread_for(reader, record->tid, time),
		               reader->gil, event_kinds[record->kind] };

	switch (record->kind) {
	case RECORD_TAKE:
		event.value = take_value(record->value & 1,
		                         (int)((uint32_t)record->value >> TAKE_CPU_SHIFT) - 1,
		                         record->value >> TAKE_COUNTED_SHIFT);
		reader->thread = event.thread;
		reader->taken_at = time;
		break;
	case RECORD_HOLDING:
		reader->thread = event.thread;
		event.value = reader->taken_at = time;
		break;
	case RECORD_DROP:
		reader->thread = event.thread;
		reader->requested = false;
		reader->sampled = 0;
		break;
	case RECORD_REQUEST:
		if (!reader->requested)
			reader->sampled = 0;
		reader->requested = true;
		break;
	case RECORD_WAIT:
	case RECORD_WAITING:
		event.value = record->kind == RECORD_WAITING ? time : 0;
		reader->context->contended = true;
		break;
	case RECORD_HOLD_STACK:
	case RECORD_WAIT_STACK:
		event.value = stack_in(reader, record->value);
		if (record->kind == RECORD_HOLD_STACK)
			event.value = stack_to_charge(reader, event.value, time);
		break;
	case RECORD_LOST:
		reader->in_gap = true;
		reader->requested = false;
		reader->sampled = 0;
		break;
	case RECORD_FOUND:
		return end_gap(reader, record->value, time);
	case RECORD_ENABLED:
		event.thread = reader->enabling.thread;
		event.value = reader->enabling.value;
		ring_context_blame_import(reader->context, reader->gil, reader->module);
		break;
	case RECORD_RESTART:
		event = end_gil(reader, time);
		add_gil(reader, time);
		break;
	default:
		break;
	}
	return event;
}

/* The run of one-word items at `words`: nearly all of a busy program's events. */
static size_t read_quick(struct ring_reader *reader, const volatile uint32_t *words, size_t room,
                         struct event *restrict events)
{
	const struct clock clock = reader->context->clock;
	uint64_t base = reader->base;
	uint32_t holder = reader->thread, gil = reader->gil;
	size_t count = 0;

	for (; count < room; count++) {
		uint32_t word = words[count], tag = word & TAG_MASK;
		uint64_t units = base + (word >> TAG_BITS);
		if ((tag != TAG_TAKE && tag != TAG_DROP) || clock_is_later(&clock, units))
			break;
		events[count] = (struct event){ clock_convert(&clock, units), 0, holder, gil,
			                        tag == TAG_TAKE ? EVENT_TAKE : EVENT_DROP };
	}
	if (count) {
		reader->sampled = 0;
		reader->alive_at = reader->taken_at = events[count - 1].time;
	}
	reader->tail += count;
	return count;
}

static size_t read_items(struct ring_reader *reader, struct event *events, size_t max)
{
	const struct clock *clock = &reader->context->clock;
	uint64_t head = __atomic_load_n(&reader->header->head, __ATOMIC_ACQUIRE);
	size_t count = 0;

	reader->broken |= head - reader->tail > (uint64_t)reader->blocks * RING_BLOCK_WORDS;
	while (!reader->broken && reader->gil && reader->tail < head && count < max) {
		const volatile uint32_t *words = words_at(reader, reader->tail);
		uint64_t room = MIN(head, block_end(reader->tail)) - reader->tail;
		uint32_t tag = words ? *words & TAG_MASK : TAG_RECORD;
		struct ring_record record;

		if (tag == TAG_BLOCK_END) {
			reader->tail = block_end(reader->tail);
			reader->broken = reader->tail > head;
			__atomic_store_n(&reader->header->blocks_read,
			                 reader->tail / RING_BLOCK_WORDS, __ATOMIC_RELEASE);
		} else if (tag != TAG_RECORD) {
			size_t some =
				read_quick(reader, words, MIN(room, max - count), events + count);
			if (!some)
				break;
			count += some;
		} else if (!words || !copy_record(words, room, &record)) {
			reader->broken = true;
		} else if (clock_is_later(clock, record.time)) {
			break;
		} else {
			uint64_t time = reader->alive_at = clock_convert(clock, record.time);
			reader->base = record.time;
			reader->tail += record.words;
			if (event_kinds[record.kind])
				events[count++] = translate(reader, &record, time);
			else
				define(reader, &record, words, time);
		}
	}
	return count;
}

/* The last hold may have no drop to bring its ticks. Returns how many events it wrote. */
static size_t end_ticks(struct ring_reader *reader, uint64_t time, struct event *event)
{
	if (reader->header->ticks_missed)
		catalog_note(
			reader->context->catalog,
			"Some ticks are missing: the program's own debugger, tracer or JIT took "
			"the counter's place, or its Python is a build that treadle does not "
			"know.");
	*event = (struct event){ time, reader->header->ticks, 0, reader->gil, EVENT_TICKS };
	return event->value != 0;
}

size_t ring_reader_read(struct ring_reader *reader, struct event *events, size_t max)
{
	const struct clock *clock = &reader->context->clock;
	size_t count = read_items(reader, events, max);

	if (count || !reader->gil)
		return count;
	update_off_flag(reader);
	if (!reader->ending && !reader->broken)
		return 0;

	uint64_t time = MAX(reader->alive_at, clock_convert(clock, reader->header->alive_at));
	if (reader->broken) {
		catalog_note(reader->context->catalog,
		             "Process %d overwrote the probe's memory, so its later events are "
		             "missing. Look for a stray write in its native code.",
		             reader->writer.pid);
		events[count++] = (struct event){ time, 0, 0, reader->gil, EVENT_LOST };
	} else if (reader->in_gap) {
		events[count++] = end_gap(reader, reader->header->lost, time);
	}
	if (reader->header->no_wait_ring && !reader->broken)
		catalog_note(reader->context->catalog,
		             "Process %d could not make a memory file for its locks, queues and "
		             "I/O, so only its waits for the GIL are exact. Raise its limits on "
		             "file size and address space (ulimit -f and -v).",
		             reader->writer.pid);
	if (reader->header->unrecorded && !reader->broken)
		catalog_note(reader->context->catalog,
		             "Process %d made more subinterpreters than treadle follows; %u are "
		             "missing. Record for a shorter time.",
		             reader->writer.pid, reader->header->unrecorded);
	if (!reader->broken)
		count += end_ticks(reader, time, &events[count]);
	events[count++] = end_gil(reader, time);
	return count;
}

void ring_reader_sampled(struct ring_reader *reader, uint32_t stack)
{
	reader->sampled = stack;
}

void ring_reader_seen_alive(struct ring_reader *reader, uint64_t time)
{
	reader->alive_at = MAX(reader->alive_at, time);
}

void ring_reader_end(struct ring_reader *reader)
{
	reader->ending = true;
}

bool ring_reader_has_news(const struct ring_reader *reader, bool drops_only)
{
	enum {
		LOOK_AHEAD = 4096
	};
	uint64_t head = __atomic_load_n(&reader->header->head, __ATOMIC_ACQUIRE), at = reader->tail;
	struct ring_record record;

	for (int i = 0; drops_only && at < head && i < LOOK_AHEAD; i++, at += record.words) {
		const volatile uint32_t *words = words_at(reader, at);
		if (!words || !copy_record(words, MIN(head, block_end(at)) - at, &record) ||
		    record.tag != TAG_RECORD || record.kind == RECORD_DROP ||
		    record.kind == RECORD_LOST)
			break;
	}
	return at != head;
}
