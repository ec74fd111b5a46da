#include "capture/picture.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/kernel/running.h"
#include "capture/native/runtimes.h"
#include "capture/sighting.h"
#include "capture/stacks/async_tasks.h"
#include "capture/stacks/owners.h"
#include "process/attach/refusal.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/runtime.h"

enum {
	/* Milliseconds for a thread that wants a CPU to get one, and block again. */
	SETTLE_TRIES = 200,
	/* In milliseconds; with the shorter ones before it, a second. */
	LAST_PAUSE = 512,
};

struct seen {
	struct sighting sighting;
	uint32_t resource;
	uint64_t runs; /* how often it had been put on a CPU */
};

struct picture {
	struct catalog *catalog;
	struct python_context context;
	struct descriptors *descriptors;
	struct native_stacks *native;
	GPtrArray *pythons;    /* of python_process */
	GPtrArray *threads;    /* of seen */
	GHashTable *by_tid;    /* the same */
	GHashTable *resources; /* of mutexes and GILs, by process and address */
	GArray *owners;        /* events */
};

static uint64_t count_runs(int tid)
{
	struct task_schedstat counts;
	return procfs_schedstat(tid, tid, &counts) ? counts.slices : 0;
}

/* The one entry for a mutex, or with no `call` for the thread's GIL. */
static uint32_t resource_at(struct picture *picture, const struct sighting *sighting,
                            const struct blocked_call *call)
{
	uint32_t process = catalog_thread(picture->catalog, sighting->thread)->process;
	char *key = g_strdup_printf("%u %" G_GUINT64_FORMAT, process,
	                            call ? call->address : sighting->python->gil);
	uint32_t resource = GPOINTER_TO_UINT(g_hash_table_lookup(picture->resources, key));
	if (!resource)
		resource = call ? blocked_call_resource(call, picture->catalog, process, 0)
		                : catalog_add(picture->catalog, TABLE_RESOURCE,
		                              &(struct resource_entry){ .process = process });
	g_hash_table_insert(picture->resources, key, GUINT_TO_POINTER(resource));
	return resource;
}

static bool needs_an_owner(const struct picture *picture, uint32_t resource)
{
	return resource && (catalog_traits(picture->catalog, resource)->shape == SHAPE_OWNED ||
	                    catalog_resource(picture->catalog, resource)->kind == RESOURCE_JOIN);
}

/* A Python thread's own line says enough, unless it waits inside an extension for a mutex. */
static void add_native_stack(struct picture *picture, struct sighting *sighting)
{
	if (sighting->stack && (sighting->call.kind != RESOURCE_MUTEX || sighting->waits_for_gil))
		return;

	const struct native_trace *trace = native_trace_blocked(
		picture->native, sighting->pid, sighting->tid, &sighting->call.syscall, 0);
	if (!procfs_still_in(sighting->pid, sighting->tid, &sighting->call.syscall))
		return;
	runtime_describe_wait(picture->native, trace, &sighting->call);
	sighting->stack =
		native_stack(picture->native,
	                     sighting->stack ? runtime_python_boundary(trace).frames : trace->count,
	                     sighting->stack);
}

static bool look_at(struct picture *picture, struct seen *seen)
{
	struct sighting *sighting = &seen->sighting;
	if (!sighting_take(&picture->context, picture->descriptors, sighting, 0))
		return false;
	if (sighting->blocked)
		add_native_stack(picture, sighting);
	if (!sighting->blocked)
		seen->resource = 0;
	else if (sighting->python_resource)
		seen->resource = sighting->python_resource;
	else if (sighting->waits_for_gil)
		seen->resource = resource_at(picture, sighting, NULL);
	else if (sighting->call.kind == RESOURCE_MUTEX)
		seen->resource = resource_at(picture, sighting, &sighting->call);
	else
		seen->resource = blocked_call_resource(
			&sighting->call, picture->catalog,
			catalog_thread(picture->catalog, sighting->thread)->process, 0);
	return true;
}

static bool add_process(struct picture *picture, int pid, GError **error)
{
	GError *refusal = NULL;
	struct python_process *python = python_process_open(pid, &refusal);
	if (refusal) {
		g_propagate_error(error, refusal);
		return false;
	}
	stacks_watch(picture->context.stacks, pid);
	if (python) {
		g_ptr_array_add(picture->pythons, python);
		if (!python_process_list(python, picture->context.stacks))
			catalog_note(picture->catalog,
			             "Not all the Python threads of process %d could be read. Try "
			             "again, and check that process_vm_readv is allowed.",
			             pid);
	}

	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		struct seen *seen = g_new0(struct seen, 1);
		seen->sighting = (struct sighting){ .pid = pid,
			                            .tid = tid,
			                            .process = python,
			                            .python = python_process_thread(python, tid) };
		g_ptr_array_add(picture->threads, seen);
		g_hash_table_insert(picture->by_tid, GINT_TO_POINTER(tid), seen);
		if (!look_at(picture, seen))
			return refusal_explain(pid, tid, errno, error);
	}
	return true;
}

static void list_children(const struct picture *picture, guint first_thread, GArray *pids)
{
	for (guint i = first_thread; i < picture->threads->len; i++) {
		const struct sighting *parent = picture->threads->pdata[i];
		g_autoptr(GArray) children = procfs_children(parent->pid, parent->tid);
		g_array_append_vals(pids, children->data, children->len);
	}
}

static bool add_family(struct picture *picture, int root, GError **error)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
	g_array_append_val(pids, root);
	for (guint i = 0; i < pids->len; i++) {
		int pid = g_array_index(pids, int, i);
		guint first_thread = picture->threads->len;
		struct task_stat stat;
		if (i && pid == getpid())
			continue;
		if (add_process(picture, pid, i ? NULL : error))
			list_children(picture, first_thread, pids);
		else if (!i)
			return false;
		else if (procfs_stat(pid, pid, &stat) && !stat.ending)
			catalog_note(picture->catalog,
			             "Process %d is left out, since it may not be read. Run "
			             "treadle as root.",
			             pid);
	}
	return true;
}

static struct seen *find_seen(const struct picture *picture, int tid)
{
	return g_hash_table_lookup(picture->by_tid, GINT_TO_POINTER(tid));
}

static void add_event(GArray *events, enum event_kind kind, uint32_t thread, uint32_t resource,
                      uint64_t value)
{
	struct event event = { 0, value, thread, resource, kind };
	g_array_append_val(events, event);
}

/* A thread that waits for the GIL wakes every few milliseconds, and may be caught doing so. */
static void settle_owner(struct picture *picture, const struct seen *holder)
{
	const struct blocked_call *call = &holder->sighting.call;
	struct seen *owner = call->kind == RESOURCE_MUTEX ? find_seen(picture, call->owner) : NULL;
	if (!owner || !owner->sighting.python || needs_an_owner(picture, owner->resource))
		return;
	for (int i = 0; i < SETTLE_TRIES && look_at(picture, owner) && !owner->sighting.blocked;
	     i++)
		g_usleep(1000);
}

static void find_gil_holders(struct picture *picture, const struct python_process *process)
{
	uint64_t gil = 0, holder = 0;
	for (guint i = 0; i < process->threads->len; i++) {
		const struct python_thread *thread =
			&g_array_index(process->threads, struct python_thread, i);
		if (thread->gil != gil) {
			struct cpy python = stacks_reader(picture->context.stacks, process->pid,
			                                  process->interpreter.layout);
			gil = thread->gil;
			holder = cpy_gil_holder(&python, gil);
		}
		const struct seen *seen = find_seen(picture, thread->tid);
		/* One that was seen waiting for anything of Python's has taken the GIL since. */
		if (thread->state != holder || !seen || !seen->sighting.thread ||
		    seen->sighting.waits_for_gil || seen->sighting.python_resource)
			continue;
		settle_owner(picture, seen);
		uint32_t resource = resource_at(picture, &seen->sighting, NULL);
		add_event(picture->owners, EVENT_HOLDING, seen->sighting.thread, resource, 0);
		add_event(picture->owners, EVENT_HOLD_STACK, seen->sighting.thread, resource,
		          seen->sighting.stack);
	}
}

/* Of a stopped world's threads, only the one that stopped it is still running Python. */
static void find_world_holder(struct picture *picture, const struct python_process *process)
{
	struct cpy python =
		stacks_reader(picture->context.stacks, process->pid, process->interpreter.layout);
	const struct seen *holder = NULL;
	uint32_t world = 0, candidates = 0;
	bool stopping = false;
	for (guint i = 0; python.layout->free_threaded && i < process->threads->len; i++) {
		const struct python_thread *thread =
			&g_array_index(process->threads, struct python_thread, i);
		const struct seen *seen = find_seen(picture, thread->tid);
		const struct resource_entry *entry =
			catalog_resource(picture->catalog, seen ? seen->resource : 0);
		if (seen && entry->kind == RESOURCE_WORLD) {
			world = seen->resource;
		} else if (seen && !stopping && cpy_is_attached(&python, thread->state)) {
			stopping = g_str_equal(entry->type, RESOURCE_TYPE_STOPPING);
			holder = seen;
			candidates++;
		}
	}
	if (world && (stopping || candidates == 1))
		add_event(picture->owners, EVENT_HOLDING, holder->sighting.thread, world, 0);
}

static void find_owners(struct picture *picture)
{
	for (guint i = 0; i < picture->pythons->len; i++) {
		find_gil_holders(picture, picture->pythons->pdata[i]);
		find_world_holder(picture, picture->pythons->pdata[i]);
	}
	for (guint i = 0; i < picture->threads->len; i++) {
		const struct seen *seen = picture->threads->pdata[i];
		int tid = seen->sighting.call.owner;
		const struct seen *owner = find_seen(picture, tid);
		if (seen->resource && seen->sighting.call.kind == RESOURCE_MUTEX &&
		    (tid == OWNER_GONE || (owner && owner->sighting.thread)))
			add_event(picture->owners, EVENT_OWNER, owner ? owner->sighting.thread : 0,
			          seen->resource, 0);
	}
	/* This lists the threads afresh, so it comes after the last use of the sightings' lists. */
	g_autoptr(GArray) awaited = wait_objects_overdue(picture->context.wait_objects, 0, 0);
	owners_find(&picture->context, picture->pythons, awaited, 0, picture->owners);
}

static void sample_native_threads(struct picture *picture)
{
	g_autoptr(GArray) running = g_array_new(false, false, sizeof(struct running_thread));
	for (guint i = 0; i < picture->threads->len; i++) {
		const struct sighting *each = picture->threads->pdata[i];
		if (each->thread && !each->blocked && !each->python)
			g_array_append_vals(
				running,
				&(struct running_thread){ .pid = each->pid, .tid = each->tid }, 1);
	}
	running_threads_sample(picture->native, running);
	for (guint i = 0; i < running->len; i++) {
		const struct running_thread *thread =
			&g_array_index(running, struct running_thread, i);
		struct seen *seen = find_seen(picture, thread->tid);
		struct resource_entry spin = {
			catalog_thread(picture->catalog, seen->sighting.thread)->process,
			.kind = RESOURCE_SPIN, .type = thread->spinning
		};
		seen->sighting.stack = thread->stack;
		if (thread->spinning)
			seen->resource = catalog_intern(picture->catalog, TABLE_RESOURCE, &spin);
	}
}

static void note_runs(const struct picture *picture, struct seen *seen)
{
	const struct sighting *sighting = &seen->sighting;
	if (!needs_an_owner(picture, seen->resource))
		return;
	seen->runs = count_runs(sighting->tid);
	if (!procfs_still_in(sighting->pid, sighting->tid, &sighting->call.syscall))
		seen->runs = UINT64_MAX;
}

static bool has_moved(const struct picture *picture, uint32_t thread)
{
	const struct seen *seen =
		find_seen(picture, (int)catalog_thread(picture->catalog, thread)->tid);
	return seen && needs_an_owner(picture, seen->resource) &&
	       count_runs(seen->sighting.tid) != seen->runs;
}

static GArray *list_events(const struct picture *picture)
{
	GArray *events = g_array_new(false, false, sizeof(struct event));
	for (guint i = 0; i < picture->threads->len; i++) {
		const struct seen *seen = picture->threads->pdata[i];
		uint32_t thread = seen->sighting.thread, stack = seen->sighting.stack;
		if (!thread)
			continue;
		add_event(events, EVENT_THREAD_START, thread, 0, 0);
		if (seen->resource) {
			add_event(events, EVENT_WAITING, thread, seen->resource, 0);
			add_event(events, EVENT_WAIT_STACK, thread, seen->resource, stack);
		} else {
			add_event(events, EVENT_SAMPLE, thread, 0, stack);
		}
	}
	for (guint i = 0; i < picture->owners->len; i++) {
		const struct event *event = &g_array_index(picture->owners, struct event, i);
		if (!has_moved(picture, event->thread))
			g_array_append_val(events, *event);
	}
	return events;
}

GArray *picture_take(struct catalog *catalog, int pid, GArray *tasks, GError **error)
{
	struct stacks *stacks = stacks_create(catalog);
	struct picture picture = {
		.catalog = catalog,
		.context = { task_ids_create(catalog), stacks, wait_objects_create(stacks) },
		.descriptors = descriptors_create(),
		.native = native_stacks_create(catalog),
		.pythons = g_ptr_array_new_with_free_func((GDestroyNotify)python_process_close),
		.threads = g_ptr_array_new_with_free_func(g_free),
		.by_tid = g_hash_table_new(NULL, NULL),
		.resources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.owners = g_array_new(false, false, sizeof(struct event)),
	};
	GArray *events = NULL;
	/* `top -H` and `ps -L` show the ids of threads. */
	int leader = (int)procfs_status(pid, "Tgid", 10);
	if (add_family(&picture, leader > 0 ? leader : pid, error)) {
		for (guint i = 0; i < picture.threads->len; i++)
			note_runs(&picture, picture.threads->pdata[i]);
		find_owners(&picture);
		sample_native_threads(&picture);
		events = list_events(&picture);
		for (guint i = 0; i < picture.pythons->len; i++)
			async_tasks_find(&picture.context, picture.pythons->pdata[i], tasks);
	}

	g_array_unref(picture.owners);
	g_hash_table_unref(picture.resources);
	g_hash_table_unref(picture.by_tid);
	g_ptr_array_unref(picture.threads);
	g_ptr_array_unref(picture.pythons);
	descriptors_destroy(picture.descriptors);
	native_stacks_destroy(picture.native);
	wait_objects_destroy(picture.context.wait_objects);
	task_ids_destroy(picture.context.task_ids);
	stacks_destroy(stacks);
	return events;
}

static uint64_t count_waiters_runs(const struct catalog *catalog, const GArray *events,
                                   uint32_t resource)
{
	uint64_t runs = 0;
	for (guint i = 0; i < events->len; i++) {
		const struct event *event = &g_array_index(events, struct event, i);
		if (event->kind == EVENT_WAITING && event->resource == resource)
			runs += count_runs((int)catalog_thread(catalog, event->thread)->tid);
	}
	return runs;
}

void picture_keep_still(const struct catalog *catalog, const GArray *events, GArray *resources)
{
	g_autoptr(GArray) before = g_array_new(false, false, sizeof(uint64_t));
	for (guint i = 0; i < resources->len; i++) {
		uint64_t runs =
			count_waiters_runs(catalog, events, g_array_index(resources, uint32_t, i));
		g_array_append_val(before, runs);
	}
	for (unsigned pause = 1; resources->len && pause <= LAST_PAUSE; pause *= 2) {
		g_usleep(1000UL * pause);
		for (guint i = resources->len; i--;) {
			uint64_t runs = count_waiters_runs(catalog, events,
			                                   g_array_index(resources, uint32_t, i));
			if (runs != g_array_index(before, uint64_t, i)) {
				g_array_remove_index(resources, i);
				g_array_remove_index(before, i);
			}
		}
	}
}
