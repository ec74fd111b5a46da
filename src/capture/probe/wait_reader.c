#include "capture/probe/wait_reader.h"

#include "base/units.h"
#include "capture/probe/call_resources.h"
#include "capture/probe/held_locks.h"
#include "capture/probe/lane_reader.h"
#include "capture/probe/loop_reader.h"
#include "capture/probe/world.h"

/* A lock or queue that nobody has waited for in this long has probably been freed. */
#define RETIRE_AFTER (30 * NS_PER_S)
#define RETIRE_EVERY NS_PER_S

struct source {
	struct lane_reader lanes; /* first, so that an item leads here */
	struct mapped_ring file;
	struct world world;
	uint64_t lost;
	bool ended;
};

/* A semaphore, for as long as a thread waits for it. */
struct semaphore {
	/* One that processes share has no source, and its inode in place of an address. */
	const struct lane_reader *source;
	uint64_t address;

	uint32_t resource, waiters;
	uint32_t poster; /* the latest */
	uint64_t posts;
};

struct thread_wait {
	const struct lane_reader *source;
	uint32_t resource, stack;
	struct semaphore *semaphore; /* NULL for a call */
	uint64_t posts_before;
	bool spins;
};

struct wait_reader {
	struct ring_context *context;
	struct call_resources *calls;
	struct held_locks *held;
	struct mark_reader *marks;
	struct loop_reader *loops;
	GPtrArray *sources;
	GArray *items;  /* between steps, those that were too late for the last one */
	GArray *events; /* of this step */
	guint events_read;
	GHashTable *semaphores;
	GHashTable *waits; /* by thread */
	uint64_t retired_at;
};

static guint hash_semaphore(gconstpointer key)
{
	const struct semaphore *semaphore = key;
	return (semaphore->address + (uintptr_t)semaphore->source) * 0x9e3779b97f4a7c15 >> 32;
}

static gboolean semaphores_equal(gconstpointer first, gconstpointer second)
{
	const struct semaphore *a = first, *b = second;
	return a->source == b->source && a->address == b->address;
}

static void source_destroy(void *data)
{
	struct source *source = data;

	lane_reader_deinit(&source->lanes);
	mapped_ring_deinit(&source->file);
	g_free(source);
}

struct wait_reader *wait_reader_create(struct ring_context *context)
{
	struct wait_reader *reader = g_new(struct wait_reader, 1);

	*reader = (struct wait_reader){
		.context = context,
		.held = held_locks_create(),
		.calls = call_resources_create(context),
		.sources = g_ptr_array_new_with_free_func(source_destroy),
		.items = wait_items_new(),
		.events = g_array_new(FALSE, FALSE, sizeof(struct event)),
		.semaphores = g_hash_table_new_full(hash_semaphore, semaphores_equal, g_free, NULL),
		.waits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	reader->marks = mark_reader_create(context, reader->events);
	reader->loops = loop_reader_create(context, reader->marks, reader->events);
	return reader;
}

void wait_reader_destroy(struct wait_reader *reader)
{
	held_locks_destroy(reader->held);
	call_resources_destroy(reader->calls);
	loop_reader_destroy(reader->loops);
	mark_reader_destroy(reader->marks);
	g_ptr_array_unref(reader->sources);
	g_array_unref(reader->items);
	g_array_unref(reader->events);
	g_hash_table_unref(reader->semaphores);
	g_hash_table_unref(reader->waits);
	g_free(reader);
}

void wait_reader_add(struct wait_reader *reader, const struct mapped_ring *ring)
{
	struct source *source = g_new0(struct source, 1);

	source->file = *ring;
	lane_reader_init(&source->lanes, reader->context, ring->memory, ring->size, ring->pid);
	g_ptr_array_add(reader->sources, source);
}

static struct world *world_of(const struct wait_item *item)
{
	return &((struct source *)item->from)->world;
}

static void emit(struct wait_reader *reader, struct event event)
{
	if (event.resource)
		g_array_append_val(reader->events, event);
}

static uint32_t python_resource(struct wait_reader *reader, const struct wait_item *item,
                                uint32_t stack, uint64_t time)
{
	const struct wait_record *record = &item->record;
	bool shared = record->flags & WAIT_SHARED;
	const struct python_wait wait = {
		.pid = item->from->writer.pid,
		.process = item->from->process,
		.layout = item->from->layout,
		.state = item->state,
		.lock = shared ? record->address : record->lock,
		.object = record->object,
		.shared = shared,
		.counts = record->flags & WAIT_COUNTS,
		.inode = shared ? record->inode : 0,
		.world = record->number,
		.stack = stack,
	};

	return wait_objects_resource(reader->context->wait_objects, &wait, time);
}

static struct semaphore key_of(const struct wait_item *item)
{
	const struct wait_record *record = &item->record;
	uint64_t inode = !(record->flags & WAIT_SHARED) ? 0 : record->inode ?: wait_objects_inode(item->from->context->wait_objects, item->from->writer.pid, record->address);

	if (inode)
		return (struct semaphore){ .address = inode };
	return (struct semaphore){ .source = item->from, .address = record->address };
}

static void join_waiters(struct wait_reader *reader, const struct wait_item *item,
                         struct thread_wait *wait)
{
	struct semaphore key = key_of(item);
	struct semaphore *semaphore = g_hash_table_lookup(reader->semaphores, &key);

	if (!semaphore) {
		semaphore = g_memdup2(&key, sizeof(key));
		g_hash_table_add(reader->semaphores, semaphore);
	}
	semaphore->resource = wait->resource;
	semaphore->waiters++;
	wait->semaphore = semaphore;
	wait->posts_before = semaphore->posts;
}

static void leave_waiters(struct wait_reader *reader, const struct thread_wait *wait, uint64_t time)
{
	if (wait->semaphore || wait->spins)
		wait_objects_done(reader->context->wait_objects, wait->resource, time);
	if (wait->semaphore && !--wait->semaphore->waiters)
		g_hash_table_remove(reader->semaphores, wait->semaphore);
}

static const struct thread_wait *wait_of(const struct wait_reader *reader,
                                         const struct wait_item *item)
{
	return g_hash_table_lookup(reader->waits, GUINT_TO_POINTER(item->thread));
}

static void end_wait(struct wait_reader *reader, const struct wait_item *item, uint64_t time)
{
	void *thread = GUINT_TO_POINTER(item->thread);
	const struct thread_wait *wait = g_hash_table_lookup(reader->waits, thread);

	if (!wait)
		return;
	struct event event = { time, 0, item->thread, wait->resource, EVENT_WAIT_STACK };
	if (!wait->stack && (event.value = lane_reader_stack(item->from, item->record.stack)))
		emit(reader, event);

	const struct semaphore *semaphore = wait->semaphore;
	bool answered = item->kind == ITEM_END && !(item->record.flags & WAIT_GAVE_UP);
	bool posted = semaphore && semaphore->posts > wait->posts_before;
	event.kind = answered ? EVENT_WOKEN : EVENT_ABANDON;
	event.value = answered && posted ? semaphore->poster : 0;
	/* A thread's end, which the kernel tells of, has already ended its wait. */
	if (item->kind != ITEM_THREAD_GONE)
		emit(reader, event);
	if (wait->resource && wait->resource == world_of(item)->resource)
		world_wait_ends(world_of(item), time, reader->events);
	held_locks_end_wait(reader->held, item->thread);
	leave_waiters(reader, wait, time);
	g_hash_table_remove(reader->waits, thread);
}

static void begin_wait(struct wait_reader *reader, const struct wait_item *item, uint64_t time)
{
	const struct lane_reader *from = item->from;
	struct thread_wait wait = {
		.source = from, .stack = item->stack ?: lane_reader_stack(from, item->record.stack)
	};

	wait.spins = item->record.kind == WAIT_SPIN;
	if (wait.spins || item->record.kind == WAIT_SEMAPHORE)
		wait.resource = python_resource(reader, item, wait.stack, time);
	/* A spin that ends in a park is one wait with it. */
	const struct thread_wait *open = wait_of(reader, item);
	if (open && open->spins && open->resource == wait.resource)
		leave_waiters(reader, open, time);
	else
		end_wait(reader, item, time);
	if (item->record.kind == WAIT_SEMAPHORE) {
		join_waiters(reader, item, &wait);
	} else if (!wait.spins) {
		wait.resource = call_resource(reader->calls, item);
	}
	g_hash_table_insert(reader->waits, GUINT_TO_POINTER(item->thread),
	                    g_memdup2(&wait, sizeof(wait)));
	loop_reader_see_wait(reader->loops, item->thread, wait.stack, time);

	struct event event = { time, wait.stack, item->thread, wait.resource,
		               wait.spins ? EVENT_SPIN : EVENT_WAIT };
	int part = item->record.kind == WAIT_SEMAPHORE && wait.resource ? item->record.number : 0;
	if (part == CPY_WORLD_STOPPED)
		world_wait_begins(world_of(item), event, reader->events);
	else if (part == CPY_WORLD_STOPPING)
		world_requested(world_of(item), event, reader->events);
	emit(reader, event);
	if (wait.semaphore)
		held_locks_begin_wait(reader->held, item, &event, reader->events);
}

static void post(struct wait_reader *reader, const struct wait_item *item, uint64_t time)
{
	struct semaphore key = key_of(item);
	struct semaphore *semaphore = g_hash_table_lookup(reader->semaphores, &key);

	if (!semaphore)
		return;
	semaphore->poster = item->thread;
	semaphore->posts++;

	struct event wake = { time, lane_reader_stack(item->from, item->record.stack), item->thread,
		              semaphore->resource, EVENT_WAKE };
	if (wake.resource && wake.resource == world_of(item)->resource)
		world_wake(world_of(item), wake, item->record.number, reader->events);
	else
		emit(reader, wake);
}

static void name_thread(struct wait_reader *reader, const struct wait_item *item, uint64_t time)
{
	uint32_t thread = ring_process_thread(&item->from->writer, reader->context,
	                                      item->record.number, time);

	task_ids_name_thread(reader->context->task_ids, thread, item->text, NULL);
}

/* A spin's record may come late, when its thread is in another wait. One that goes on has no end.
 */
static bool is_passed_over(const struct wait_reader *reader, const struct wait_item *item)
{
	const struct thread_wait *open =
		item->record.kind == WAIT_SPIN ? wait_of(reader, item) : NULL;

	return open &&
	       (!open->spins || (item->kind == ITEM_END && item->record.flags & WAIT_GOES_ON));
}

/* As wait_objects_retire(). */
static void retire(struct wait_reader *reader, int pid, uint64_t before, uint64_t time)
{
	uint32_t ids[1024];

	for (size_t count = G_N_ELEMENTS(ids); count == G_N_ELEMENTS(ids);) {
		count = wait_objects_retire(reader->context->wait_objects, pid, before, ids,
		                            G_N_ELEMENTS(ids));
		for (size_t i = 0; i < count; i++)
			emit(reader, ring_context_end(reader->context, ids[i], time));
	}
}

/* Its threads' waits are cut off, not answered or given up. After an exec, one of them lives on. */
static void end_source(struct wait_reader *reader, const struct lane_reader *source, uint64_t time)
{
	GHashTableIter each;
	struct thread_wait *wait;
	void *thread;

	for (g_hash_table_iter_init(&each, reader->waits);
	     g_hash_table_iter_next(&each, &thread, (void **)&wait);) {
		if (wait->source != source)
			continue;
		if (!wait->semaphore || wait->semaphore->source)
			emit(reader,
			     (struct event){ time, 0, 0, wait->resource, EVENT_RESOURCE_END });
		held_locks_end_wait(reader->held, GPOINTER_TO_UINT(thread));
		leave_waiters(reader, wait, time);
		g_hash_table_iter_remove(&each);
	}
	retire(reader, source->writer.pid, 0, time);
}

static void follow_work(struct wait_reader *reader, const struct wait_item *item, uint64_t time)
{
	/* A beginning would otherwise be paired with some later end. */
	if (item->record.flags & WAIT_AFTER_LOSS) {
		mark_reader_forget(reader->marks, item->from, true, time);
		loop_reader_forget(reader->loops, item->from, true, time);
	}
	switch (item->record.kind) {
	case WAIT_MARK_BEGIN:
	case WAIT_MARK_END:
		mark_reader_add(reader->marks, item, time);
		break;
	case WAIT_TURN_END:
	case WAIT_NEXT_TURN:
	case WAIT_TURN_BEGIN:
		loop_reader_add(reader->loops, item, time);
		break;
	default:
		break;
	}
}

static void note_long_fork(const struct lane_reader *from)
{
	if (from->lanes->len > 1)
		catalog_note(
			from->context->catalog,
			"Process %d has so much memory that fork() was slow. Meanwhile the kernel "
			"stopped each of its threads at its next write to memory, "
			"often before it could ask for the GIL, so some stalls are missing, or "
			"count as the call that the thread was leaving. "
			"Start programs without preexec_fn, or workers with spawn or forkserver.",
			from->writer.pid);
}

static void translate(struct wait_reader *reader, const struct wait_item *item)
{
	uint64_t time = clock_convert(&reader->context->clock, item->time);

	if (is_passed_over(reader, item))
		return;
	switch (item->kind) {
	case ITEM_BEGIN:
		begin_wait(reader, item, time);
		break;
	case ITEM_END:
	case ITEM_THREAD_GONE:
		end_wait(reader, item, time);
		break;
	case ITEM_MOMENT:
		if (item->record.kind == WAIT_LONG_FORK)
			note_long_fork(item->from);
		else if (item->record.kind == WAIT_POST)
			post(reader, item, time);
		else if (item->record.kind == WAIT_NAME)
			name_thread(reader, item, time);
		else
			follow_work(reader, item, time);
		break;
	case ITEM_RING_END:
		mark_reader_forget(reader->marks, item->from, false, time);
		loop_reader_forget(reader->loops, item->from, false, time);
		end_source(reader, item->from, time);
		break;
	}
}

/* What the lost waits were for is not known, so they count against a resource of no kind. */
static void report_losses(struct wait_reader *reader, struct source *source)
{
	struct ring_context *context = reader->context;
	uint64_t lost = __atomic_load_n(&source->lanes.ring->lost, __ATOMIC_RELAXED);

	if (lost <= source->lost && !source->lanes.broken)
		return;

	struct resource_entry entry = { source->lanes.process, 0, RESOURCE_FUTEX, { "lost" }, "" };
	struct event event = { .time = context->clock.from,
		               .resource = catalog_intern(context->catalog, TABLE_RESOURCE, &entry),
		               .kind = EVENT_LOST };
	emit(reader, event);
	if (source->lanes.broken) {
		catalog_note(context->catalog,
		             "Process %d overwrote the probe's memory, so its later waits are "
		             "missing. Look for a stray write in its native code.",
		             source->file.pid);
		event.kind = EVENT_RESOURCE_END;
	} else {
		event.kind = EVENT_FOUND;
		event.value = lost - source->lost;
		source->lost = lost;
	}
	emit(reader, event);
}

static void gather(struct wait_reader *reader, struct source *source, bool last)
{
	const struct clock *clock = &reader->context->clock;

	lane_reader_gather(&source->lanes, reader->items);
	report_losses(reader, source);
	source->ended = last || source->file.gone || source->lanes.broken;
	if (!source->ended)
		return;

	/* A process that is gone was last seen at the step before, or in its last record. */
	uint64_t seen = source->file.gone ? source->lanes.latest : clock->to_units;
	struct wait_item end = { .time = MIN(seen, clock->to_units),
		                 .from = &source->lanes,
		                 .kind = ITEM_RING_END };
	g_array_append_val(reader->items, end);
}

static int compare_items(gconstpointer first, gconstpointer second)
{
	const struct wait_item *a = first, *b = second;
	return (a->time > b->time) - (a->time < b->time);
}

/* An open wait lasts as long as its program is seen alive, so those are checked most often. */
void wait_reader_check(struct wait_reader *reader, uint64_t now, bool last)
{
	for (guint i = 0; i < reader->sources->len; i++) {
		struct source *source = reader->sources->pdata[i];
		mapped_ring_check(&source->file, now, last || source->lanes.waiting);
	}
}

static void drop_ended_sources(struct wait_reader *reader)
{
	for (guint i = reader->items->len; i--;)
		if (((struct source *)g_array_index(reader->items, struct wait_item, i).from)
		            ->ended)
			g_array_remove_index(reader->items, i);
	for (guint i = reader->sources->len; i--;)
		if (((struct source *)reader->sources->pdata[i])->ended)
			g_ptr_array_remove_index(reader->sources, i);
}

void wait_reader_step(struct wait_reader *reader, bool last)
{
	const struct clock *clock = &reader->context->clock;
	GArray *items = reader->items;
	guint due = 0;

	g_array_set_size(reader->events, reader->events_read = 0);
	for (guint i = 0; i < reader->sources->len; i++)
		gather(reader, reader->sources->pdata[i], last);
	/* The sort is stable, so a thread's items stay in order. */
	g_array_sort(items, compare_items);
	for (; due < items->len; due++) {
		const struct wait_item *item = &g_array_index(items, struct wait_item, due);
		if (item->time > clock->to_units)
			break;
		translate(reader, item);
	}
	g_array_remove_range(items, 0, due);
	drop_ended_sources(reader);
	loop_reader_step(reader->loops);

	if (last) {
		retire(reader, 0, UINT64_MAX, clock->to);
	} else if (clock->to > RETIRE_AFTER && clock->to - reader->retired_at >= RETIRE_EVERY) {
		reader->retired_at = clock->to;
		retire(reader, 0, clock->to - RETIRE_AFTER, clock->to);
	}
}

size_t wait_reader_read(struct wait_reader *reader, struct event *events, size_t max)
{
	size_t count = MIN(max, reader->events->len - reader->events_read);

	if (count)
		memcpy(events, &g_array_index(reader->events, struct event, reader->events_read),
		       count * sizeof(*events));
	reader->events_read += count;
	return count;
}
