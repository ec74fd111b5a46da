#include "capture/python_observer.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"
#include "capture/sighting.h"
#include "capture/stacks/backlogs.h"
#include "capture/stacks/owners.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/runtime.h"
#include "trace/state.h"

/* The recorder's CPU time for each usual step, and the most that can be saved up. */
#define SAMPLING_A_STEP (160 * NS_PER_US)
#define OWNERS_A_STEP (80 * NS_PER_US)
#define SAVED_MAX (20 * NS_PER_MS)
/* A shorter wait shows its owner soon enough, by being woken. */
#define PATIENCE (100 * NS_PER_MS)

enum {
	/* A thread that is found asleep this often in a row is left until the kernel says it ran.
	 */
	MISSES_MAX = 4,
	/* A new thread gets its Python state, and then its name, a moment after it starts. */
	LISTINGS_MAX = 4,
};

struct observed_thread {
	struct thread_now now;
	struct worker worker;
	uint8_t misses, listings;
	/* A wait from before the attach, whose end no hook will see. */
	uint32_t old_wait;
	bool old_is_pythons, has_run;
	struct task_syscall old_call;
};

struct observed_process {
	int pid;
	const struct cpy_layout *layout;
	struct python_process *python; /* opened at its first use */
	bool opened, just_attached;
	uint32_t new_gil; /* until the next step */
	uint64_t listed_at;
};

/* Time that may be spent. It can run into debt, which later steps pay off. */
struct allowance {
	uint64_t a_step;
	int64_t left;
};

struct python_observer {
	struct ring_context *shared;
	struct python_context context;
	event_sink *sink;
	void *sink_context;
	struct state state;
	GHashTable *processes; /* by pid */
	unsigned old_waits, next_sampled;
	uint64_t period, stepped_at, owners_sought_at;
	uint64_t backlogs_counted_at;
	unsigned backlog_rounds;
	struct allowance sampling, owners;
	GArray *owners_found; /* events, for the next step */
};

static void process_destroy(void *data)
{
	python_process_close(((struct observed_process *)data)->python);
	g_free(data);
}

struct python_observer *python_observer_create(struct ring_context *shared, uint64_t period,
                                               event_sink *sink, void *context)
{
	struct python_observer *observer = g_new(struct python_observer, 1);

	*observer = (struct python_observer){
		.shared = shared,
		.context = { shared->task_ids, shared->stacks, shared->wait_objects },
		.sink = sink,
		.sink_context = context,
		.processes = g_hash_table_new_full(NULL, NULL, NULL, process_destroy),
		.period = period,
		.sampling = { SAMPLING_A_STEP, SAVED_MAX },
		.owners = { OWNERS_A_STEP, SAVED_MAX },
		.owners_found = g_array_new(false, false, sizeof(struct event)),
	};
	state_init(&observer->state, sizeof(struct observed_thread), sizeof(struct resource_now),
	           observer);
	return observer;
}

void python_observer_destroy(struct python_observer *observer)
{
	state_deinit(&observer->state);
	g_hash_table_unref(observer->processes);
	g_array_unref(observer->owners_found);
	g_free(observer);
}

static struct observed_process *process_of(struct python_observer *observer, int pid)
{
	struct observed_process *process =
		g_hash_table_lookup(observer->processes, GINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct observed_process, 1);
		process->pid = pid;
		g_hash_table_insert(observer->processes, GINT_TO_POINTER(pid), process);
	}
	return process;
}

void python_observer_add(struct python_observer *observer, int pid, const struct cpy_layout *layout,
                         uint32_t gil)
{
	struct observed_process *process = process_of(observer, pid);

	/* It may have run another program. */
	g_clear_pointer(&process->python, python_process_close);
	process->opened = false;
	process->layout = layout;
	process->new_gil = gil;
}

void python_observer_forget(struct python_observer *observer, int pid)
{
	g_hash_table_remove(observer->processes, GINT_TO_POINTER(pid));
}

void python_observer_attached(struct python_observer *observer, int pid)
{
	process_of(observer, pid)->just_attached = true;
}

static struct python_process *python_of(struct observed_process *process)
{
	if (!process->opened && process->layout)
		process->python = python_process_open(process->pid, NULL);
	process->opened = true;
	return process->python;
}

static struct observed_process *process_with(struct python_observer *observer, uint32_t thread)
{
	const struct catalog *catalog = observer->shared->catalog;
	uint32_t pid = catalog_process(catalog, catalog_thread(catalog, thread)->process)->pid;

	return g_hash_table_lookup(observer->processes, GUINT_TO_POINTER(pid));
}

static uint64_t *state_of(struct python_observer *observer, uint32_t thread)
{
	return id_array_at(observer->shared->states, uint64_t, thread);
}

uint32_t python_observer_stack(struct python_observer *observer, uint32_t thread)
{
	const struct observed_process *process = process_with(observer, thread);

	return process ? stacks_sample(observer->shared->stacks, process->pid, process->layout,
	                               *state_of(observer, thread))
	               : 0;
}

static void on_wait_end(void *context, struct resource_now *resource, struct thread_now *now,
                        struct open_wait *wait, const struct event *cause)
{
	struct python_observer *observer = context;
	struct observed_thread *thread = (struct observed_thread *)now;

	thread->misses = 0;
	if (G_LIKELY(wait->resource != thread->old_wait))
		return;
	if (thread->old_is_pythons)
		wait_objects_done(observer->shared->wait_objects, wait->resource, cause->time);
	thread->old_wait = 0;
	observer->old_waits--;
}

static void follow(struct python_observer *observer, const struct event *event)
{
	static const struct state_observer changes = { .wait_ends = on_wait_end };

	state_apply(&observer->state, event, &changes);
}

static void emit(struct python_observer *observer, struct event event)
{
	follow(observer, &event);
	observer->sink(observer->sink_context, &event, 1);
}

static void end_old_wait(struct python_observer *observer, const struct observed_thread *thread,
                         uint64_t time)
{
	emit(observer, (struct event){ time, 0, thread->now.id, thread->old_wait, EVENT_WOKEN });
}

/* Only a thread that runs can cause these. */
static bool is_threads_own(const struct event *event)
{
	return event->kind == EVENT_TAKE || event->kind == EVENT_WAIT ||
	       event->kind == EVENT_WAKE || event->kind == EVENT_SPIN;
}

static bool is_take_or_drop(const struct event *event)
{
	return event->kind == EVENT_TAKE || event->kind == EVENT_DROP;
}

const struct resource_now *python_observer_resource(const struct python_observer *observer,
                                                    uint32_t resource)
{
	static const struct resource_now untouched;

	return now_table_find(&observer->state.resources, resource) ?: &untouched;
}

void python_observer_pass(void *context, const struct event *events, size_t count)
{
	struct python_observer *observer = context;
	const struct event *unsent = events;

	for (const struct event *event = events; event < events + count; event++) {
		struct observed_thread *thread =
			now_table_find(&observer->state.threads, event->thread);
		/* A busy trace is nearly all runs of takes and drops. The last tells enough. */
		if (event + 1 < events + count && is_take_or_drop(event) &&
		    is_take_or_drop(event + 1) && event->thread == event[1].thread &&
		    event->resource == event[1].resource && thread && !thread->now.wait_count)
			continue;
		if (thread && thread->old_wait && is_threads_own(event)) {
			if (event > unsent)
				observer->sink(observer->sink_context, unsent, event - unsent);
			unsent = event;
			end_old_wait(observer, thread, event->time);
		}
		if (thread && event->kind == EVENT_CPU_TIME && event->value) {
			thread->misses = 0;
			thread->has_run = true;
		}
		follow(observer, event);
	}
	if (unsent < events + count)
		observer->sink(observer->sink_context, unsent, events + count - unsent);
}

/* Gives the catalog each Python thread's name, and the session its state. */
static struct python_process *list_threads(struct python_observer *observer,
                                           struct observed_process *process, uint64_t now)
{
	struct python_process *python = python_of(process);

	if (!python || process->listed_at == now)
		return python;
	process->listed_at = now;
	python_process_list(python, observer->shared->stacks);
	for (guint i = 0; i < python->threads->len; i++) {
		const struct python_thread *thread =
			&g_array_index(python->threads, struct python_thread, i);
		*state_of(observer, python_thread_enrol(&observer->context, python, thread, now)) =
			thread->state;
	}
	return python;
}

static void add_old_wait(struct python_observer *observer, const struct python_process *python,
                         const struct python_thread *which, uint64_t now)
{
	struct ring_context *shared = observer->shared;
	struct sighting sighting = {
		.pid = python->pid, .tid = which->tid, .process = python, .python = which
	};
	uint32_t id = task_ids_thread(shared->task_ids, python->pid, which->tid, now);
	struct observed_thread *thread =
		(struct observed_thread *)state_thread(&observer->state, id);

	/* The probe tells of the GIL, and the kernel's samplers of mutexes and stops. */
	if (thread->now.wait_count ||
	    !sighting_take(&observer->context, shared->descriptors, &sighting, now) ||
	    !sighting.blocked || sighting.waits_for_gil || sighting.call.kind == RESOURCE_MUTEX ||
	    sighting.call.kind == RESOURCE_STOP || sighting.call.kind == RESOURCE_KINDS)
		return;
	uint32_t resource =
		sighting.python_resource
			?: blocked_call_resource(&sighting.call, shared->catalog,
	                                         catalog_thread(shared->catalog, id)->process, 0);
	if (!resource)
		return;
	thread->old_wait = resource;
	thread->old_is_pythons = sighting.python_resource;
	thread->old_call = sighting.call.syscall;
	observer->old_waits++;
	emit(observer, (struct event){ now, 0, id, resource, EVENT_WAITING });
	emit(observer, (struct event){ now, sighting.stack, id, resource, EVENT_WAIT_STACK });
}

static void find_old_waits(struct python_observer *observer, struct observed_process *process,
                           uint64_t now)
{
	const struct python_process *python = list_threads(observer, process, now);

	for (guint i = 0; python && i < python->threads->len; i++)
		add_old_wait(observer, python,
		             &g_array_index(python->threads, struct python_thread, i), now);
}

/* An import before the attach, or before the fork, may have turned a GIL on. */
static void find_old_import(struct python_observer *observer, struct observed_process *process,
                            uint64_t now)
{
	uint16_t flags = catalog_resource(observer->shared->catalog, process->new_gil)->flags;
	bool is_on = (flags & (GIL_FREE_THREADED | GIL_OFF | GIL_BY_IMPORT)) == GIL_FREE_THREADED;
	const struct python_process *python = is_on ? list_threads(observer, process, now) : NULL;

	if (!python || !python->threads->len)
		return;
	const struct python_thread *thread = (const struct python_thread *)python->threads->data;
	struct cpy reader = stacks_reader(observer->shared->stacks, process->pid, process->layout);
	if (cpy_gil_is_unasked(&reader, thread->gil, thread->state))
		ring_context_blame_import(observer->shared, process->new_gil, "");
}

static void meet_new_processes(struct python_observer *observer, uint64_t now)
{
	GHashTableIter each;
	struct observed_process *process;

	for (g_hash_table_iter_init(&each, observer->processes);
	     g_hash_table_iter_next(&each, NULL, (void **)&process);) {
		if (!process->new_gil)
			continue;
		if (process->just_attached)
			find_old_waits(observer, process, now);
		find_old_import(observer, process, now);
		process->just_attached = false;
		process->new_gil = 0;
	}
}

/* Without a GIL to take, a thread can leave its wait and say nothing. */
static void check_old_waits(struct python_observer *observer, uint64_t now)
{
	const GPtrArray *threads = observer->state.threads.live;

	for (guint i = 0; observer->old_waits && i < threads->len; i++) {
		struct observed_thread *thread = threads->pdata[i];
		if (!thread->old_wait || !thread->has_run)
			continue;
		int tid = (int)catalog_thread(observer->shared->catalog, thread->now.id)->tid;
		thread->has_run = false;
		if (!procfs_still_in(tid, tid, &thread->old_call))
			end_old_wait(observer, thread, now);
	}
}

static void earn(const struct python_observer *observer, struct allowance *allowance, uint64_t now)
{
	uint64_t earned =
		MIN(now - observer->stepped_at, NS_PER_S) * allowance->a_step / observer->period;

	allowance->left = MIN(allowance->left + (int64_t)earned, (int64_t)SAVED_MAX);
}

/* A thread that takes no GIL and has never waited has told the probe nothing. */
static void introduce(struct python_observer *observer, struct observed_thread *thread,
                      uint64_t now)
{
	if (thread->listings == LISTINGS_MAX)
		return;
	struct observed_process *process = process_with(observer, thread->now.id);
	if (!process || !process->layout)
		return;
	if (process->layout->free_threaded &&
	    (!*state_of(observer, thread->now.id) ||
	     !*catalog_thread(observer->shared->catalog, thread->now.id)->name)) {
		list_threads(observer, process, now);
		thread->listings++;
	} else {
		thread->listings = LISTINGS_MAX;
	}
}

static bool may_be_running(struct python_observer *observer, const struct observed_thread *thread)
{
	return !thread->now.wait_count && thread->misses < MISSES_MAX &&
	       *state_of(observer, thread->now.id);
}

/* Asked after its stack was read, since it may have begun to wait after the step's end. */
static bool is_running(const struct python_observer *observer, const struct observed_thread *thread)
{
	int tid = (int)catalog_thread(observer->shared->catalog, thread->now.id)->tid;
	struct task_stat stat;

	return procfs_stat(tid, tid, &stat) && stat.state == 'R';
}

static void sample(struct python_observer *observer, struct observed_thread *thread, uint64_t now)
{
	errno = 0;
	uint32_t stack = python_observer_stack(observer, thread->now.id);
	if (!stack && (errno == EPERM || errno == ENOSYS))
		catalog_note(
			observer->shared->catalog,
			"The program's memory may not be read, so running time has no lines, locks "
			"have no names, and some hangs are not seen. Allow process_vm_readv.");
	if (!stack || !is_running(observer, thread)) {
		thread->misses++;
		return;
	}
	thread->misses = 0;
	emit(observer, (struct event){ now, stack, thread->now.id, 0, EVENT_SAMPLE });
}

/* Each step goes on where the last one ran out of time. */
static void sample_threads(struct python_observer *observer, uint64_t now)
{
	const GPtrArray *threads = observer->state.threads.live;
	int64_t until = (int64_t)thread_cpu_ns() + observer->sampling.left;

	for (guint i = 0; i < threads->len && observer->sampling.left > 0; i++) {
		struct observed_thread *thread =
			threads->pdata[observer->next_sampled++ % threads->len];
		uint8_t listings = thread->listings;
		introduce(observer, thread, now);
		if (may_be_running(observer, thread))
			sample(observer, thread, now);
		else if (thread->listings == listings)
			continue;
		observer->sampling.left = until - (int64_t)thread_cpu_ns();
	}
}

static void find_owners(struct python_observer *observer, uint64_t patience, uint64_t now)
{
	g_autoptr(GArray) overdue =
		wait_objects_overdue(observer->shared->wait_objects, patience, now);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) pythons = g_ptr_array_new();
	GHashTableIter each;
	struct observed_process *process;

	observer->owners_sought_at = now;
	for (guint i = 0; i < overdue->len; i++)
		g_hash_table_add(
			pids,
			GINT_TO_POINTER(g_array_index(overdue, struct awaited_object, i).pid));
	bool any_shared = g_hash_table_contains(pids, NULL);
	for (g_hash_table_iter_init(&each, observer->processes);
	     g_hash_table_iter_next(&each, NULL, (void **)&process);) {
		if ((any_shared || g_hash_table_contains(pids, GINT_TO_POINTER(process->pid))) &&
		    python_of(process))
			g_ptr_array_add(pythons, process->python);
	}
	owners_find(&observer->context, pythons, overdue, now, observer->owners_found);
}

/* The owners were read after the last step's end. Only now is it known that nothing came between.
 */
static void give_owners(struct python_observer *observer, uint64_t now)
{
	for (guint i = 0; i < observer->owners_found->len; i++) {
		struct event event = g_array_index(observer->owners_found, struct event, i);
		bool ended =
			event.thread && !now_table_find(&observer->state.threads, event.thread);
		if (ended || wait_objects_progressed(observer->shared->wait_objects, event.resource,
		                                     event.time))
			continue;
		event.time = now;
		emit(observer, event);
	}
	g_array_set_size(observer->owners_found, 0);
}

static void count_backlogs(struct python_observer *observer, uint64_t now)
{
	const GPtrArray *threads = observer->state.threads.live;
	g_autoptr(GArray) sightings = g_array_new(false, false, sizeof(struct worker_sighting));

	for (guint i = 0; i < threads->len; i++) {
		struct observed_thread *thread = threads->pdata[i];
		uint32_t id = thread->now.id;
		const struct observed_process *process =
			*state_of(observer, id) ? process_with(observer, id) : NULL;
		if (process && process->layout)
			g_array_append_vals(sightings,
			                    &(struct worker_sighting){
						    &thread->worker, id, process->pid,
						    process->layout, *state_of(observer, id) },
			                    1);
	}
	observer->backlogs_counted_at = now;
	backlogs_count(observer->shared->stacks, sightings, observer->backlog_rounds++, now,
	               observer->sink, observer->sink_context);
}

void python_observer_step(struct python_observer *observer, uint64_t now)
{
	earn(observer, &observer->sampling, now);
	earn(observer, &observer->owners, now);
	observer->stepped_at = now;

	give_owners(observer, now);
	check_old_waits(observer, now);
	meet_new_processes(observer, now);
	sample_threads(observer, now);
	if (now - observer->backlogs_counted_at >= BACKLOG_PERIOD_MS * NS_PER_MS)
		count_backlogs(observer, now);
	if (observer->owners.left > 0 && now - observer->owners_sought_at >= PATIENCE / 2) {
		int64_t until = (int64_t)thread_cpu_ns() + observer->owners.left;
		find_owners(observer, PATIENCE, now);
		observer->owners.left = until - (int64_t)thread_cpu_ns();
	}
}

bool python_observer_find_all_owners(struct python_observer *observer, uint64_t now)
{
	find_owners(observer, 0, now);
	return observer->owners_found->len;
}
