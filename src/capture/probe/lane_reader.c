#include "capture/probe/lane_reader.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/units.h"
#include "linux/procfs.h"
#include "linux/remote_memory.h"

/* A quiet thread is asked after at these intervals, which double from one to the other. */
#define FIRST_CHECK (20 * NS_PER_MS)
#define RAREST_CHECK NS_PER_S

enum {
	STACKS_AN_ERA = 1 << 16
};

/* What is known of a lane. Its two times are the starts of waits, on the probes' clock. */
struct lane_view {
	int own_tid; /* 0 while it is free */
	uint32_t thread;
	uint32_t block, offset; /* of the next record */
	uint64_t open;          /* the wait that has an ITEM_BEGIN and no end yet, or 0 */
	uint64_t newest;
	struct stack_builder stack;
	uint16_t subject_size;
	char *subject; /* of its next wait */
	uint64_t check_at, check_pause;
};

/* One look at one lane. */
struct look {
	struct lane_reader *reader;
	struct wait_lane *lane;
	struct lane_view *view;
	GArray *items;
	unsigned *blocks_left; /* a chain that never ends must not hold the recorder */
};

#define SHARED(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

static void clear_item(void *item)
{
	g_free(((struct wait_item *)item)->text);
	g_free(((struct wait_item *)item)->descriptor);
}

GArray *wait_items_new(void)
{
	GArray *items = g_array_new(FALSE, FALSE, sizeof(struct wait_item));

	g_array_set_clear_func(items, clear_item);
	return items;
}

static void clear_view(void *view)
{
	g_free(((struct lane_view *)view)->subject);
}

void lane_reader_init(struct lane_reader *reader, struct ring_context *context,
                      struct wait_ring *ring, size_t size, int pid)
{
	*reader = (struct lane_reader){
		.context = context,
		.ring = ring,
		.blocks = (size - offsetof(struct wait_ring, blocks)) / WAIT_BLOCK_BYTES,
		.process = task_ids_process(context->task_ids, pid, context->clock.from),
		.layout = ring->has_stacks
		                  ? cpy_layout_find(ring->major, ring->minor, ring->free_threaded)
		                  : NULL,
		.lanes = id_array_new(struct lane_view),
		.stacks = g_hash_table_new(NULL, NULL),
		.older_stacks = g_hash_table_new(NULL, NULL),
	};
	g_array_set_clear_func(reader->lanes, clear_view);
	/* Where reading is allowed, this fails only for its address. */
	char byte;
	ring->wants_holds = reader->wants_holds =
		!remote_read(pid, 0, &byte, 1) && (errno == EPERM || errno == ENOSYS);
	ring_process_init(&reader->writer, context, pid, ring->pid);
	if (reader->writer.ids)
		namespace_ids_follow(reader->writer.ids, NULL, ring->births);
}

static void unpin_stack(void *key, void *stack, void *catalog)
{
	catalog_pin_stack(catalog, GPOINTER_TO_UINT(stack), false);
}

static void forget_stacks(const struct lane_reader *reader, GHashTable *stacks)
{
	g_hash_table_foreach(stacks, unpin_stack, reader->context->catalog);
	g_hash_table_unref(stacks);
}

void lane_reader_deinit(struct lane_reader *reader)
{
	__atomic_store_n(&reader->ring->stop, 1, __ATOMIC_RELAXED);
	if (reader->writer.ids)
		namespace_ids_follow(reader->writer.ids, reader->ring->births, NULL);
	ring_process_deinit(&reader->writer);
	g_array_unref(reader->lanes);
	forget_stacks(reader, reader->stacks);
	forget_stacks(reader, reader->older_stacks);
}

uint32_t lane_reader_stack(const struct lane_reader *reader, uint64_t key)
{
	void *wanted = GSIZE_TO_POINTER(key);

	if (!key)
		return 0;
	return GPOINTER_TO_UINT(g_hash_table_lookup(reader->stacks, wanted)
	                                ?: g_hash_table_lookup(reader->older_stacks, wanted));
}

/* The keys of the era before are kept for the records that were on their way. */
static void begin_era(struct lane_reader *reader)
{
	forget_stacks(reader, reader->older_stacks);
	reader->older_stacks = reader->stacks;
	reader->stacks_added = 0;
	reader->stacks = g_hash_table_new(NULL, NULL);
	__atomic_fetch_add(&reader->ring->era, 1, __ATOMIC_RELAXED);
}

static struct wait_item *add_item(const struct look *look, enum wait_item_kind kind, uint64_t time,
                                  const struct wait_record *record)
{
	struct lane_reader *reader = look->reader;
	struct wait_item item = { .time = clock_limit(&reader->context->clock, time),
		                  .from = reader,
		                  .kind = kind,
		                  .thread = look->view->thread,
		                  .state = SHARED(look->lane->state),
		                  .record = *record };

	reader->latest = MAX(reader->latest, item.time);
	g_array_append_val(look->items, item);
	return &g_array_index(look->items, struct wait_item, look->items->len - 1);
}

static char *copy_text(const void *text, size_t size)
{
	char *copy = size ? g_malloc0(size + 1) : NULL;

	return copy ? memcpy(copy, text, size) : NULL;
}

/* Ends a wait whose own record was lost, at the first time by which it is known to be over. */
static void end_unrecorded(const struct look *look, enum wait_item_kind how, uint64_t time)
{
	if (look->view->open)
		add_item(look, how, MAX(time, look->view->open),
		         &(struct wait_record){ .flags = WAIT_GAVE_UP });
	look->view->open = 0;
}

static struct wait_item *begin_wait(const struct look *look, const struct wait_record *wait)
{
	end_unrecorded(look, ITEM_END, wait->time);
	look->view->open = look->view->newest = wait->time;

	struct wait_item *item = add_item(look, ITEM_BEGIN, wait->time, wait);
	item->text = g_steal_pointer(&look->view->subject);
	item->text_size = item->text ? look->view->subject_size : 0;
	return item;
}

static void take_wait(const struct look *look, const struct wait_record *wait, const void *text)
{
	struct lane_view *view = look->view;

	if (view->open != wait->time && !(wait->flags & WAIT_NEVER_BLOCKED)) {
		struct wait_item *item = begin_wait(look, wait);
		item->text = item->text ?: copy_text(text, wait->text_size);
	}
	if (view->open == wait->time)
		add_item(look, ITEM_END, MAX(wait->end, wait->time), wait);
	else
		end_unrecorded(look, ITEM_END, wait->time);
	view->open = 0;
	view->newest = wait->time;
	g_clear_pointer(&view->subject, g_free);
}

static void learn_socket(struct descriptors *descriptors, const struct wait_record *record,
                         const void *text)
{
	struct sockaddr_storage peer = { 0 };

	memcpy(&peer, text, MIN(record->text_size, sizeof(peer) - 1));
	descriptors_learn(descriptors, record->inode, record->mode == SOCK_STREAM, &peer,
	                  (uint16_t)record->number);
}

static void take_record(const struct look *look, const struct wait_record *record, const void *text)
{
	struct lane_reader *reader = look->reader;
	struct lane_view *view = look->view;

	switch (record->kind) {
	case WAIT_STACK_BEGIN:
		stack_builder_begin(&view->stack, reader->context, record->number);
		break;
	case WAIT_FRAME:
		reader->stacks_added -= catalog_stack_count(reader->context->catalog);
		stack_builder_add(&view->stack, reader->context, reader->writer.pid, record->number,
		                  text, record->text_size);
		reader->stacks_added += catalog_stack_count(reader->context->catalog);
		break;
	case WAIT_STACK_END:
		unpin_stack(NULL,
		            g_hash_table_lookup(reader->stacks, GSIZE_TO_POINTER(record->stack)),
		            reader->context->catalog);
		catalog_pin_stack(reader->context->catalog, view->stack.stack, true);
		g_hash_table_insert(reader->stacks, GSIZE_TO_POINTER(record->stack),
		                    GUINT_TO_POINTER(view->stack.stack));
		break;
	case WAIT_SOCKET:
		learn_socket(reader->context->descriptors, record, text);
		break;
	case WAIT_SUBJECT:
		g_free(view->subject);
		view->subject = copy_text(text, record->text_size);
		view->subject_size = record->text_size;
		break;
	default:
		if (record->kind < WAIT_POST && record->time)
			take_wait(look, record, text);
		else
			add_item(look, ITEM_MOMENT, record->time, record)->text =
				copy_text(text, record->text_size);
	}
}

static void free_block(struct wait_ring *ring, unsigned number)
{
	ring->blocks[number - 1].used = ring->blocks[number - 1].next = 0;
	__atomic_fetch_and(&ring->blocks_taken[(number - 1) / 64],
	                   ~(UINT64_C(1) << (number - 1) % 64), __ATOMIC_RELEASE);
}

static bool read_block(const struct look *look, const struct wait_block *block)
{
	struct lane_view *view = look->view;
	uint32_t used = SHARED(block->used);

	if (used > sizeof(block->records) || used < view->offset)
		return false;
	while (view->offset < used) {
		const uint8_t *at = block->records + view->offset;
		if (used - view->offset < sizeof(struct wait_record))
			return false;
		/* A copy, so that what was checked cannot change. */
		struct wait_record record = *(const volatile struct wait_record *)at;
		if (wait_record_size(record.text_size) > used - view->offset)
			return false;
		view->offset += wait_record_size(record.text_size);
		view->check_pause = 0;
		take_record(look, &record, at + sizeof(record));
	}
	return true;
}

/* False when the chain makes no sense. */
static bool read_chain(const struct look *look)
{
	struct lane_view *view = look->view;
	struct wait_ring *ring = look->reader->ring;

	for (view->block = view->block ?: SHARED(look->lane->first_block); view->block;) {
		if (view->block > look->reader->blocks)
			return false;
		/* In this order: once it has a successor, a block is complete. */
		uint32_t next = SHARED(ring->blocks[view->block - 1].next);
		if (!read_block(look, &ring->blocks[view->block - 1]))
			return false;
		if (!next || !*look->blocks_left)
			break;
		--*look->blocks_left;
		free_block(ring, view->block);
		view->block = next;
		view->offset = 0;
	}
	return true;
}

/* Its time is 0 if there is none, or if it ended during the copy. */
static struct wait_record current_wait(const struct wait_lane *lane)
{
	uint64_t time = SHARED(lane->current.time);
	struct wait_record wait = *(const volatile struct wait_record *)&lane->current;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	wait.time = SHARED(lane->current.time) == time ? time : 0;
	wait.text_size = 0;
	return wait;
}

static int tid_of(const struct look *look)
{
	return (int)catalog_thread(look->reader->context->catalog, look->view->thread)->tid;
}

/* A brief call leaves no record, and one that merely lost its CPU is no wait. */
static bool has_blocked(const struct look *look, const struct wait_record *wait)
{
	const struct clock *clock = &look->reader->context->clock;
	struct task_stat stat;

	if (wait->kind != WAIT_SEMAPHORE && wait->time + BRIEF_OUTPUT > clock->to_units)
		return false;
	return !(wait->flags & WAIT_OUTPUT) ||
	       (procfs_stat(look->reader->writer.pid, tid_of(look), &stat) && stat.state != 'R');
}

/* False if the wait ended meanwhile, so that what was read may belong to something else. */
static bool begin_ongoing_wait(const struct look *look, const struct wait_record *wait)
{
	const struct lane_reader *reader = look->reader;
	struct descriptor descriptor;
	int pid = reader->writer.pid;
	bool described =
		(wait->kind == WAIT_DESCRIPTOR || wait->kind == WAIT_ACCEPT) &&
		descriptor_read(reader->context->descriptors, pid, wait->number, &descriptor);
	uint32_t stack = wait->stack ? 0
	                             : stacks_sample(reader->context->stacks, pid, reader->layout,
	                                             SHARED(look->lane->state));

	if (SHARED(look->lane->current.time) != wait->time)
		return false;
	struct wait_item *item = begin_wait(look, wait);
	item->stack = stack;
	item->descriptor = described ? g_memdup2(&descriptor, sizeof(descriptor)) : NULL;
	return true;
}

static bool has_ended(const struct look *look)
{
	struct lane_view *view = look->view;
	uint64_t now = look->reader->context->clock.to;

	if (view->check_pause && now < view->check_at)
		return false;
	bool quiet = view->check_pause;
	view->check_pause = CLAMP(2 * view->check_pause, FIRST_CHECK, RAREST_CHECK);
	view->check_at = now + view->check_pause;
	return quiet && syscall(SYS_tgkill, look->reader->writer.pid, tid_of(look), 0) &&
	       errno == ESRCH;
}

static void free_lane(const struct look *look)
{
	struct wait_lane *lane = look->lane;

	end_unrecorded(look, ITEM_THREAD_GONE, look->reader->context->clock.to_units);
	if (look->view->block)
		free_block(look->reader->ring, look->view->block);
	clear_view(look->view);
	*look->view = (struct lane_view){ 0 };
	memset((char *)lane + sizeof(lane->tid), 0, sizeof(*lane) - sizeof(lane->tid));
	__atomic_store_n(&lane->tid, 0, __ATOMIC_RELEASE);
}

static bool read_lane(const struct look *look)
{
	struct lane_reader *reader = look->reader;
	struct ring_context *context = reader->context;
	struct lane_view *view = look->view;
	int own_tid = SHARED(look->lane->tid);

	if (!view->own_tid && own_tid) {
		if (reader->writer.ids &&
		    namespace_ids_is_unborn(reader->writer.ids, &context->clock, own_tid))
			return true;
		view->own_tid = own_tid;
		view->thread =
			ring_process_thread(&reader->writer, context, own_tid, context->clock.from);
	}
	if (own_tid <= 0 || own_tid != view->own_tid)
		return !view->own_tid;

	/* Both come before the records, which then hold the end of all that either says is over. */
	bool ended = has_ended(look);
	struct wait_record current = current_wait(look->lane);
	if (!read_chain(look))
		return false;
	if (!*look->blocks_left)
		return true;
	if (ended) {
		free_lane(look);
		return true;
	}
	if (view->open != current.time)
		end_unrecorded(look, ITEM_END, current.time ?: context->clock.to_units);
	if (current.time > view->newest && current.kind < WAIT_POST &&
	    has_blocked(look, &current) && !begin_ongoing_wait(look, &current) && !read_chain(look))
		return false;
	reader->waiting += view->open != 0;
	*id_array_at(context->states, uint64_t, view->thread) = SHARED(look->lane->state);
	return true;
}

void lane_reader_gather(struct lane_reader *reader, GArray *items)
{
	unsigned begun = SHARED(reader->ring->lanes_begun), blocks_left = 2 * reader->blocks + 1;

	if (MAX(g_hash_table_size(reader->stacks), reader->stacks_added) >= STACKS_AN_ERA)
		begin_era(reader);
	reader->waiting = 0;
	reader->broken |= begun > WAIT_LANES;
	for (unsigned i = 0; i < begun && !reader->broken; i++) {
		struct look look = { reader, &reader->ring->lanes[i],
			             id_array_at(reader->lanes, struct lane_view, i), items,
			             &blocks_left };
		reader->broken = !read_lane(&look);
	}
}
