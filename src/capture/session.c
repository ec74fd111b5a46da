#include "capture/session.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"
#include "capture/kernel/kernel.h"
#include "capture/merge.h"
#include "capture/probe/destroyed_gils.h"
#include "capture/probe/listener.h"
#include "capture/probe/ring_reader.h"
#include "capture/probe/wait_reader.h"
#include "capture/python_observer.h"
#include "capture/sharing/subscription.h"
#include "linux/remote_memory.h"
#include "trace/wall_clock.h"
#include "wire/waits.h"

/* How long a forked child may take to send its ring. */
#define FORK_GRACE (200 * NS_PER_MS)
#define LIST_INTERPRETERS_EVERY (50 * NS_PER_MS)

/* The first contention is sampled more often, so that a short recording has enough samples too. */
enum {
	QUICK_STEPS_A_PERIOD = 8,
	QUICK_STEPS_MAX = 32 * QUICK_STEPS_A_PERIOD,
};

struct gil_source {
	struct ring_reader reader; /* first, so that a list of these is a list of readers */
	struct stream stream;
	struct mapped_ring file;
	uint32_t forks;
};

struct session {
	struct session_options options;
	struct python_observer *observer; /* leads to the sink, through the publisher */
	struct publisher *publisher;
	struct subscription *subscription; /* if set, the only source */
	uint64_t period;                   /* as short as any subscriber wants it */
	struct catalog *catalog;
	struct ring_context shared;
	struct listener listener;
	struct kernel *kernel;
	struct wait_reader *waits;
	struct stream kernel_stream, wait_stream;
	GPtrArray *rings; /* of gil_source */
	unsigned quick_steps;
	uint64_t forked_at, listed_at;
	int64_t children_due; /* forked, but yet to send a ring */
};

static size_t read_ring(void *reader, struct event *events, size_t max)
{
	return ring_reader_read(reader, events, max);
}

static size_t read_waits(void *reader, struct event *events, size_t max)
{
	return wait_reader_read(reader, events, max);
}

static size_t read_kernel(void *context, struct event *events, size_t max)
{
	struct session *session = context;
	return kernel_read(session->kernel, session->shared.clock.to, events, max);
}

static void ring_destroy(gpointer data)
{
	struct gil_source *ring = data;

	__atomic_store_n(&ring->reader.header->stop, 1, __ATOMIC_RELAXED);
	ring_reader_deinit(&ring->reader);
	mapped_ring_deinit(&ring->file);
	g_free(ring);
}

static bool records_python(void *session, int pid)
{
	return session_records(session, pid);
}

static bool runs_python(void *session, uint32_t thread)
{
	return *id_array_at(((struct session *)session)->shared.states, uint64_t, thread);
}

static uint32_t python_stack(void *session, uint32_t thread)
{
	return session_stack(session, thread);
}

struct session *session_create(struct catalog *catalog, const struct session_options *options,
                               event_sink *sink, void *context, GError **error)
{
	struct session *session = g_new(struct session, 1);

	*session = (struct session){
		.options = *options,
		.catalog = catalog,
		.period = options->period,
		.kernel_stream = { .read = read_kernel, .context = session },
		.rings = g_ptr_array_new_with_free_func(ring_destroy),
	};
	ring_context_init(&session->shared, catalog);
	clock_init(&session->shared.clock);
	session->publisher = publisher_create(catalog, session->shared.clock.epoch, sink,
	                                      options->restate, context);
	session->observer = python_observer_create(&session->shared, options->period,
	                                           publisher_pass, session->publisher);
	session->waits = wait_reader_create(&session->shared);
	session->wait_stream = (struct stream){ .read = read_waits, .context = session->waits };
	const struct kernel_options kernel = {
		.epoch = session->shared.clock.epoch,
		.sample_period = options->kernel_period,
		.poll_period = options->period,
		.python = { records_python, runs_python, python_stack, session },
		.switches = options->switches,
		.native = options->native,
	};
	session->kernel = kernel_create(session->shared.task_ids, &kernel);
	if (!listener_init(&session->listener, error)) {
		session_destroy(session);
		return NULL;
	}
	session->listener.address[WIRE_CLOCK_AT] =
		session->shared.clock.cycles ? WIRE_CLOCK_CYCLES : WIRE_CLOCK_MONOTONIC;
	session->listener.address[WIRE_TICKS_AT] = options->ticks ? WIRE_TICKS_ON : WIRE_TICKS_OFF;
	return session;
}

void session_destroy(struct session *session)
{
	listener_deinit(&session->listener);
	g_ptr_array_unref(session->rings);
	wait_reader_destroy(session->waits);
	kernel_destroy(session->kernel);
	python_observer_destroy(session->observer);
	g_clear_pointer(&session->subscription, subscription_destroy);
	publisher_destroy(session->publisher);
	ring_context_deinit(&session->shared);
	g_free(session);
}

const char *session_address(const struct session *session)
{
	return session->listener.address;
}

void session_watch(struct session *session, int pid, bool fresh)
{
	kernel_watch(session->kernel, pid, fresh);
}

void session_attached(struct session *session, int pid)
{
	kernel_attached(session->kernel, pid);
	python_observer_attached(session->observer, pid);
}

bool session_listen(struct session *session, int socket, GError **error)
{
	return listener_add(&session->listener, socket, error);
}

bool session_may_subscribe(const struct session *session)
{
	return session->options.may_subscribe;
}

bool session_subscribe(struct session *session, const char *address, int pid, GError **error)
{
	const struct subscription_request request = { pid, session->options.period,
		                                      session->options.kernel_period };

	json_object_clear(catalog_facts(session->catalog));
	session->subscription = subscription_create(address, &request, session->catalog,
	                                            publisher_pass, session->publisher, error);
	return session->subscription;
}

bool session_is_subscribed(const struct session *session)
{
	return session->subscription && subscription_is_open(session->subscription);
}

/* While another treadle follows this one, it records in the detail that the other would have. */
static void serve_subscribers(struct session *session, uint64_t now)
{
	const struct session_options *own = &session->options;
	struct subscription_request pace = { 0, own->period, own->kernel_period };
	bool followed = publisher_step(session->publisher, now, &pace);

	session->period = pace.period;
	kernel_set_pace(session->kernel, pace.period, pace.kernel_period, own->native || followed);
}

static void note_missed_ring(struct session *session)
{
	catalog_note(session->catalog,
	             "A Python process could not be recorded, since treadle could not open "
	             "its events. Raise the limit on open files (ulimit -n), and mount /proc.");
}

static void adopt(struct session *session, int pid, int fd)
{
	struct mapped_ring file;

	if (publisher_adopt(session->publisher, fd))
		return;
	if (!mapped_ring_init(&file, fd, pid)) {
		note_missed_ring(session);
		return;
	}
	stacks_watch(session->shared.stacks, pid);
	kernel_watch(session->kernel, pid, false);
	if (file.version == WAIT_RING_VERSION) {
		wait_reader_add(session->waits, &file);
		return;
	}
	struct gil_source *ring = g_new0(struct gil_source, 1);
	ring->file = file;
	ring->stream.read = read_ring;
	ring->stream.context = &ring->reader;
	ring_reader_init(&ring->reader, &session->shared, file.memory,
	                 (file.size - RING_HEADER_BYTES) / RING_BLOCK_BYTES, pid);
	python_observer_add(session->observer, pid, ring->reader.layout, ring->reader.gil);
	g_ptr_array_add(session->rings, ring);
	session->children_due--;
}

uint64_t session_now(const struct session *session)
{
	return monotonic_ns() - session->shared.clock.epoch;
}

/* An open hold lasts as long as its program is seen alive, so those are checked most often. */
static void check_alive(struct session *session, struct gil_source *ring, uint64_t now, bool always)
{
	const struct resource_now *gil =
		python_observer_resource(session->observer, ring->reader.gil);

	mapped_ring_check(&ring->file, now, always || gil->held || gil->in_gap);
}

/* The stack at a drop shows where a hold ended, which need not be where it spent its time. */
static void sample_holder(struct session *session, struct ring_reader *reader, uint64_t now)
{
	const struct resource_now *gil = python_observer_resource(session->observer, reader->gil);

	if (!gil->held || !gil->holder || ring_reader_has_news(reader, true))
		return;

	int collecting = 0;
	if (!remote_read(reader->writer.pid, reader->header->collecting, &collecting,
	                 sizeof(collecting)) &&
	    (errno == EPERM || errno == ENOSYS)) {
		json_object_set_new(catalog_facts(session->catalog), "samples_refused",
		                    json_true());
		return;
	}
	bool was_collecting = reader->seen_collecting;
	reader->seen_collecting = collecting;
	/* A collection matters even when no other thread waits for it. */
	if (!gil->waiters) {
		struct event event = { now, collecting != 0, gil->holder, reader->gil,
			               EVENT_COLLECTING };
		if (collecting || was_collecting)
			python_observer_pass(session->observer, &event, 1);
		return;
	}
	uint32_t stack = session_stack(session, gil->holder);
	if (!stack || ring_reader_has_news(reader, true))
		return;
	ring_reader_sampled(reader, stack);

	struct event events[] = { { now, collecting != 0, gil->holder, reader->gil,
		                    EVENT_COLLECTING },
		                  { now, stack, gil->holder, reader->gil, EVENT_HOLD_STACK } };
	python_observer_pass(session->observer, events, G_N_ELEMENTS(events));
}

bool session_records(const struct session *session, int pid)
{
	for (guint i = 0; i < session->rings->len; i++)
		if (((struct gil_source *)session->rings->pdata[i])->file.pid == pid)
			return true;
	return false;
}

static void tidy_ring(struct session *session, guint index)
{
	struct gil_source *ring = session->rings->pdata[index];
	uint32_t forks = ring->reader.header->forks;
	int pid = ring->file.pid;

	if (forks != ring->forks)
		session->forked_at = session->shared.clock.to;
	session->children_due += forks - ring->forks;
	ring->forks = forks;
	if (ring->reader.gil)
		return;
	g_ptr_array_remove_index_fast(session->rings, index);
	if (session_records(session, pid))
		return;
	stacks_forget(session->shared.stacks, pid);
	python_observer_forget(session->observer, pid);
}

static uint64_t step(struct session *session, bool last)
{
	struct clock *clock = &session->shared.clock;
	GPtrArray *rings = session->rings;
	int pid;

	/* The order matters: a ring found gone must have no event later than the step. */
	uint64_t checked_at = session_now(session);
	for (guint i = 0; i < rings->len; i++)
		check_alive(session, rings->pdata[i], checked_at, last);
	wait_reader_check(session->waits, checked_at, last);
	if (checked_at - session->listed_at >= LIST_INTERPRETERS_EVERY) {
		session->listed_at = checked_at;
		end_destroyed_gils((struct ring_reader **)rings->pdata, rings->len);
	}
	kernel_poll(session->kernel, checked_at, last);
	clock_step(clock);
	wall_clock_follow(session->catalog, clock->epoch);
	for (int fd; (fd = listener_next(&session->listener, &pid)) >= 0;)
		adopt(session, pid, fd);
	if (session->listener.starved)
		note_missed_ring(session);
	/* In a PID namespace, a thread that has ended is told only by the record of its birth. */
	if (!last && g_hash_table_size(session->shared.namespaces))
		kernel_poll(session->kernel, clock->to, false);

	g_autofree struct stream **streams = g_new(struct stream *, rings->len + 2);
	for (guint i = 0; i < rings->len; i++) {
		struct gil_source *ring = rings->pdata[i];
		if (!ring->file.gone)
			ring_reader_seen_alive(&ring->reader, ring->file.checked_at);
		if (ring->file.gone || last)
			ring_reader_end(&ring->reader);
		streams[i] = &ring->stream;
	}
	wait_reader_step(session->waits, last);
	streams[rings->len] = &session->wait_stream;
	streams[rings->len + 1] = &session->kernel_stream;
	merge_streams(streams, rings->len + 2, clock->from, python_observer_pass,
	              session->observer);

	for (guint i = rings->len; i--;) {
		sample_holder(session, &((struct gil_source *)rings->pdata[i])->reader, clock->to);
		tidy_ring(session, i);
	}
	python_observer_step(session->observer, clock->to);
	if (session->children_due < 0 || clock->to - session->forked_at > FORK_GRACE)
		session->children_due = 0;
	serve_subscribers(session, clock->to);
	return clock->to;
}

uint64_t session_pause(struct session *session)
{
	/* Uneven, or the samples of a program with the same period would all find one line. */
	uint64_t pause = session->period * g_random_double_range(0.75, 1.25);

	if (session->quick_steps % QUICK_STEPS_A_PERIOD == 0) {
		if (!session->shared.contended || session->quick_steps == QUICK_STEPS_MAX)
			return pause;
		session->shared.contended = false;
	}
	session->quick_steps++;
	return pause / QUICK_STEPS_A_PERIOD;
}

uint64_t session_step(struct session *session)
{
	return session->subscription ? subscription_step(session->subscription)
	                             : step(session, false);
}

size_t session_pythons(const struct session *session)
{
	bool expected =
		session->forked_at && session->shared.clock.to - session->forked_at < FORK_GRACE;
	return session->rings->len + expected;
}

void session_recheck(struct session *session)
{
	for (guint i = 0; i < session->rings->len; i++)
		((struct gil_source *)session->rings->pdata[i])->file.checked_at = 0;
}

uint64_t session_finish(struct session *session)
{
	if (session->subscription)
		return subscription_step(session->subscription);
	/* A recording ends with the owner of everything that is waited for. */
	if (python_observer_find_all_owners(session->observer, session->shared.clock.to))
		step(session, false);

	uint64_t end = step(session, true);

	listener_deinit(&session->listener);
	return end;
}

void session_forget(struct session *session, uint64_t before)
{
	if (session->subscription)
		subscription_forget(session->subscription, before);
	kernel_forget(session->kernel, before);
	ring_context_forget(&session->shared, before);
}

uint32_t session_stack(struct session *session, uint32_t thread)
{
	return session->subscription ? subscription_stack(session->subscription, thread)
	                             : python_observer_stack(session->observer, thread);
}
