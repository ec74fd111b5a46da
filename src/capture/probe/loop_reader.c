#include "capture/probe/loop_reader.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/probe/lateness.h"
#include "linux/procfs.h"
#include "linux/remote_memory.h"
#include "runtimes/cpython/backlog.h"
#include "runtimes/cpython/layout.h"

#define SAMPLED_TURN (2 * NS_PER_MS)
/* The kernel times a socket's data, and libuv its timers, by a clock that moves in such steps. */
#define KERNEL_TICK (10 * NS_PER_MS)
/* A timer that was due this long before its turn is on some other clock than ours. */
#define OTHER_CLOCK NS_PER_S
#define THREAD_CHECK NS_PER_S

struct loop_type {
	const char *name;
	bool (*read_backlog)(const struct cpy *python, uint64_t state, struct cpy_backlog *backlog);
};

static const struct loop_type asyncio = { "asyncio", cpy_asyncio_backlog },
			      uvloop = { "uvloop", cpy_uvloop_backlog }, trio = { "trio", NULL },
			      gevent = { "gevent", NULL };

/* A thread that calls epoll_wait(). Times are those of events. */
struct poller {
	const struct lane_reader *source;
	uint32_t thread;
	uint64_t state;
	uint64_t uv_caller, other_caller; /* addresses whose library has been looked up */

	const struct loop_type *type; /* NULL until it has run a loop */
	uint32_t resource;
	uint32_t poll_stack;
	uint32_t anchor; /* a frame that stays in the stack while the loop runs; 0 for none */

	bool in_turn, in_poll;
	uint64_t since; /* of that turn or poll */
	int timeout_ms;
	bool backlog_read, seemed_stopped, seen_running;
	uint64_t timer;      /* when its earliest timer is due, as read during this turn; or 0 */
	uint64_t due;        /* the earliest EVENT_LATE of this turn, or 0 */
	uint64_t long_start; /* of the latest long turn */
	struct lateness lateness;
};

struct loop_reader {
	struct ring_context *context;
	struct mark_reader *marks;
	GArray *events;
	GHashTable *pollers; /* by thread */
	uint64_t threads_checked_at;
};

struct loop_reader *loop_reader_create(struct ring_context *context, struct mark_reader *marks,
                                       GArray *events)
{
	struct loop_reader reader = { context, marks, events,
		                      g_hash_table_new_full(NULL, NULL, NULL, g_free), 0 };

	return g_memdup2(&reader, sizeof(reader));
}

void loop_reader_destroy(struct loop_reader *reader)
{
	g_hash_table_unref(reader->pollers);
	g_free(reader);
}

static void emit(struct loop_reader *reader, const struct poller *poller, enum event_kind kind,
                 uint64_t time, uint64_t value)
{
	struct event event = { time, value, poller->thread,
		               kind == EVENT_TASK ? 0 : poller->resource, kind };

	g_array_append_val(reader->events, event);
}

/* What was open is not known to have been a turn. */
static void stop(struct loop_reader *reader, struct poller *poller, uint64_t time)
{
	if (poller->in_turn)
		emit(reader, poller, EVENT_DROP, time, LOOP_STOPPED);
	poller->in_turn = poller->in_poll = false;
	poller->lateness = (struct lateness){ 0 };
}

static void end_loop(struct loop_reader *reader, struct poller *poller, uint64_t time)
{
	if (!poller->resource)
		return;
	struct event end = ring_context_end(reader->context, poller->resource, time);
	g_array_append_val(reader->events, end);
	poller->in_turn = false;
}

static bool frame_is(const struct catalog *catalog, uint32_t stack, const char *function,
                     const char *folder)
{
	const struct frame_entry *frame =
		catalog_frame(catalog, catalog_stack(catalog, stack)->frame);

	return g_str_equal(frame->function, function) && strstr(frame->file, folder);
}

static bool is_in_libuv(struct poller *poller, uint64_t caller)
{
	if (caller != poller->uv_caller && caller != poller->other_caller) {
		g_autoptr(GArray) maps = procfs_maps(poller->source->writer.pid);
		const struct mapping *mapping = mapping_at(maps, caller);
		bool found = mapping &&
		             (strstr(mapping->path, "/uvloop/") || strstr(mapping->path, "/libuv"));
		*(found ? &poller->uv_caller : &poller->other_caller) = caller;
	}
	return caller == poller->uv_caller;
}

/* False for a poll that is no loop's, such as that of a synchronous client. */
static bool recognise(struct loop_reader *reader, struct poller *poller, uint32_t stack,
                      uint64_t caller, uint64_t time)
{
	struct catalog *catalog = reader->context->catalog;
	uint32_t outer = catalog_stack(catalog, stack)->caller, anchor = outer;
	const struct loop_type *type;

	if (stack && stack == poller->poll_stack)
		return true;
	if (frame_is(catalog, outer, "_run_once", "asyncio/"))
		type = &asyncio;
	else if (frame_is(catalog, stack, "get_events", "trio/") &&
	         frame_is(catalog, outer, "run", "trio/"))
		type = &trio;
	else if (frame_is(catalog, stack, "run", "gevent/"))
		type = &gevent, anchor = 0; /* a greenlet's stack does not show the hub */
	else if (is_in_libuv(poller, caller))
		type = &uvloop, anchor = stack;
	else
		return false;

	if (type != poller->type) {
		struct resource_entry entry = {
			poller->source->process, 0, RESOURCE_LOOP, { type->name }, ""
		};
		stop(reader, poller, time);
		end_loop(reader, poller, time);
		poller->resource = catalog_add(catalog, TABLE_RESOURCE, &entry);
	} else if (poller->anchor && stack) {
		/* It has been started again from another line. */
		stop(reader, poller, time);
	}
	poller->type = type;
	poller->poll_stack = stack;
	poller->anchor = catalog_stack(catalog, anchor)->frame;
	return poller->resource;
}

/* A loop that has stopped makes no last poll, so only its thread's stack can tell. */
static bool is_outside_loop(const struct catalog *catalog, const struct poller *poller,
                            uint32_t stack)
{
	const struct frame_entry *anchor = catalog_frame(catalog, poller->anchor);

	if (!poller->anchor || !stack)
		return false;
	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		uint32_t frame = catalog_stack(catalog, stack)->frame;
		/* The frame that called uvloop stays at one line, unlike those of a loop in Python.
		 */
		if (poller->type == &uvloop
		            ? frame == poller->anchor
		            : frame_is(catalog, stack, anchor->function, anchor->file))
			return false;
	}
	return true;
}

static void tell_late(struct loop_reader *reader, struct poller *poller, uint64_t time,
                      uint64_t due)
{
	if (!due || due > time || (poller->due && poller->due <= due))
		return;
	poller->due = due;
	emit(reader, poller, EVENT_LATE, time, due);
}

static void end_turn(struct loop_reader *reader, struct poller *poller,
                     const struct wait_record *record, uint64_t time)
{
	if (poller->in_turn && time - poller->since >= LONG_TURN) {
		uint64_t due =
			lateness_after(&poller->lateness, poller->since, time, record->number);
		tell_late(reader, poller, time, poller->backlog_read ? poller->timer : due);
		poller->long_start = poller->since;
	}
	if (poller->in_turn)
		emit(reader, poller, EVENT_DROP, time, turns_value((uint32_t)record->object + 1));
	poller->in_turn = false;
	poller->in_poll = true;
	poller->since = time;
	poller->timeout_ms = record->number;
}

static void begin_turn(struct loop_reader *reader, struct poller *poller, uint64_t time)
{
	poller->in_turn = true;
	poller->in_poll = poller->backlog_read = poller->seemed_stopped = poller->seen_running =
		false;
	poller->since = time;
	poller->due = 0;
	emit(reader, poller, EVENT_TAKE, time, 0);
}

static void end_poll(struct loop_reader *reader, struct poller *poller,
                     const struct wait_record *record, uint64_t time)
{
	uint64_t unread = (uint32_t)record->object * NS_PER_MS;

	lateness_poll(&poller->lateness, poller->since, poller->timeout_ms, !record->number);
	/* Data from before the long turn has been read: that socket is ready for another reason. */
	if (unread > KERNEL_TICK && poller->long_start &&
	    unread <= time - poller->long_start + KERNEL_TICK)
		emit(reader, poller, EVENT_LATE, time, time - unread + KERNEL_TICK);
	begin_turn(reader, poller, time);
}

void loop_reader_add(struct loop_reader *reader, const struct wait_item *item, uint64_t time)
{
	const struct wait_record *record = &item->record;
	struct poller *poller =
		g_hash_table_lookup(reader->pollers, GUINT_TO_POINTER(item->thread));

	if (!poller) {
		poller = g_new(struct poller, 1);
		*poller = (struct poller){ .source = item->from, .thread = item->thread };
		g_hash_table_insert(reader->pollers, GUINT_TO_POINTER(item->thread), poller);
	}
	poller->state = item->state;
	if (record->kind == WAIT_TURN_BEGIN) {
		if (poller->in_poll)
			end_poll(reader, poller, record, time);
	} else if (recognise(reader, poller, lane_reader_stack(item->from, record->stack),
	                     record->address, time)) {
		end_turn(reader, poller, record, time);
		if (record->kind == WAIT_NEXT_TURN)
			begin_turn(reader, poller, time);
	}
}

void loop_reader_see_wait(struct loop_reader *reader, uint32_t thread, uint32_t stack,
                          uint64_t time)
{
	struct poller *poller = g_hash_table_lookup(reader->pollers, GUINT_TO_POINTER(thread));

	if (poller && poller->in_turn && is_outside_loop(reader->context->catalog, poller, stack))
		stop(reader, poller, time);
}

static void read_backlog(struct loop_reader *reader, struct poller *poller)
{
	const struct clock *clock = &reader->context->clock;
	const struct lane_reader *source = poller->source;
	struct cpy python =
		stacks_reader(reader->context->stacks, source->writer.pid, source->layout);
	struct cpy_backlog backlog;

	if (!poller->type->read_backlog(&python, poller->state, &backlog) ||
	    (backlog.timer_at && backlog.timer_at + OTHER_CLOCK < clock->epoch + poller->since))
		return;
	poller->backlog_read = true;
	poller->timer = backlog.timer_at
	                        ? MAX(backlog.timer_at, clock->epoch + poller->since) - clock->epoch
	                        : 0;
	tell_late(reader, poller, clock->to, poller->timer);
	/* The time of the reading, since the turn may have ended after the step's. */
	if (backlog.task_ready && !poller->due)
		emit(reader, poller, EVENT_LATE, clock->to,
		     poller->due = monotonic_ns() - clock->epoch);
}

/* With a GIL, its holder is sampled for this. Without one, a collection stops every thread. */
static void look_at_collector(struct loop_reader *reader, struct poller *poller)
{
	const struct lane_reader *source = poller->source;
	struct cpy python =
		stacks_reader(reader->context->stacks, source->writer.pid, source->layout);
	int collecting = 0;

	remote_read(source->writer.pid, cpy_collecting_address(&python, 0, poller->state),
	            &collecting, sizeof(collecting));
	emit(reader, poller, EVENT_COLLECTING, reader->context->clock.to, collecting != 0);
}

static void look_into_turn(struct loop_reader *reader, struct poller *poller)
{
	const struct lane_reader *source = poller->source;
	uint64_t now = reader->context->clock.to;
	uint32_t task = mark_reader_task(reader->marks, source->writer.pid, poller->thread);

	if (task)
		emit(reader, poller, EVENT_TASK, now, task);
	if (source->layout && source->layout->free_threaded)
		look_at_collector(reader, poller);
	if (now - poller->since < LONG_TURN / 2 || !source->layout || poller->due)
		return;
	uint32_t stack = stacks_sample(reader->context->stacks, source->writer.pid, source->layout,
	                               poller->state);
	/* Twice, since the turn's own end may still have been on its way the first time. */
	bool outside = is_outside_loop(reader->context->catalog, poller, stack);
	if (outside && poller->seemed_stopped)
		stop(reader, poller, now);
	poller->seemed_stopped = outside;
	if (outside || !stack)
		return;
	if (!poller->seen_running)
		emit(reader, poller, EVENT_HOLD_STACK, now, stack);
	poller->seen_running = true;
	if (poller->type->read_backlog)
		read_backlog(reader, poller);
}

static bool thread_has_ended(const struct catalog *catalog, const struct poller *poller)
{
	return syscall(SYS_tgkill, poller->source->writer.pid,
	               catalog_thread(catalog, poller->thread)->tid, 0) &&
	       errno == ESRCH;
}

void loop_reader_step(struct loop_reader *reader)
{
	uint64_t now = reader->context->clock.to;
	bool checks_threads = now - reader->threads_checked_at >= THREAD_CHECK;
	GHashTableIter each;
	struct poller *poller;

	for (g_hash_table_iter_init(&each, reader->pollers);
	     g_hash_table_iter_next(&each, NULL, (void **)&poller);) {
		if (checks_threads && thread_has_ended(reader->context->catalog, poller)) {
			end_loop(reader, poller, now);
			g_hash_table_iter_remove(&each);
		} else if (poller->in_turn && now - poller->since >= SAMPLED_TURN) {
			look_into_turn(reader, poller);
		}
	}
	reader->threads_checked_at = checks_threads ? now : reader->threads_checked_at;
}

void loop_reader_forget(struct loop_reader *reader, const struct lane_reader *source, bool lost,
                        uint64_t time)
{
	GHashTableIter each;
	struct poller *poller;

	for (g_hash_table_iter_init(&each, reader->pollers);
	     g_hash_table_iter_next(&each, NULL, (void **)&poller);) {
		if (poller->source == source && lost) {
			stop(reader, poller, time);
		} else if (poller->source == source) {
			end_loop(reader, poller, time);
			g_hash_table_iter_remove(&each);
		}
	}
}
