#include "capture/stacks/owners.h"

#include "runtimes/cpython/awaited.h"
#include "trace/event.h"

enum {
	HOLDS_MAX = 64
};

/* A thread that is inside a `with` block of something that others wait for. */
struct claim {
	uint32_t resource;
	const struct python_process *process;
	const struct python_thread *thread;
	struct cpy_hold hold;
};

struct inquiry {
	const struct python_context *context;
	uint64_t now;
	GArray *events;
};

static struct cpy reader_of(const struct inquiry *inquiry, const struct python_process *process)
{
	return stacks_reader(inquiry->context->stacks, process->pid, process->interpreter.layout);
}

static const struct python_thread *thread_at(const struct python_process *process, guint index)
{
	return &g_array_index(process->threads, struct python_thread, index);
}

static void list_claims(const struct inquiry *inquiry, const struct python_process *process,
                        GArray *claims)
{
	struct cpy python = reader_of(inquiry, process);
	for (guint i = 0; i < process->threads->len; i++) {
		struct cpy_hold holds[HOLDS_MAX];
		/* Outermost first, which is where an RLock was taken. */
		for (int at = cpy_holds(&python, thread_at(process, i)->state, holds, HOLDS_MAX);
		     at--;) {
			struct claim claim = { wait_objects_held(inquiry->context->wait_objects,
				                                 process->pid, &holds[at]),
				               process, thread_at(process, i), holds[at] };
			if (claim.resource)
				g_array_append_val(claims, claim);
		}
	}
}

static int compare_claims(const void *a, const void *b)
{
	uint32_t left = ((const struct claim *)a)->resource,
		 right = ((const struct claim *)b)->resource;
	return (left > right) - (left < right);
}

static const struct python_thread *thread_by_pthread(const struct python_process *process,
                                                     uint64_t pthread)
{
	for (guint i = 0; i < process->threads->len; i++) {
		if (thread_at(process, i)->pthread == pthread)
			return thread_at(process, i);
	}
	return NULL;
}

static void add_owner(const struct inquiry *inquiry, uint32_t resource,
                      const struct python_process *process, const struct python_thread *thread,
                      uint32_t stack)
{
	struct event event = { inquiry->now, stack, 0, resource, EVENT_OWNER };
	if (thread)
		event.thread = python_thread_enrol(inquiry->context, process, thread, inquiry->now);
	g_array_append_val(inquiry->events, event);
}

/* An owner that is joining a thread needs that thread, which may close a cycle. */
static void add_joined(const struct inquiry *inquiry, const struct python_process *process,
                       const struct python_thread *owner)
{
	struct cpy python = reader_of(inquiry, process);
	uint64_t object = cpy_awaited_object(&python, owner->state);
	uint32_t resource =
		wait_objects_joined(inquiry->context->wait_objects, process->pid, object);
	const struct python_thread *joined =
		resource ? thread_by_pthread(process, cpy_thread_ident(&python, object)) : NULL;
	if (joined)
		add_owner(inquiry, resource, process, joined, 0);
}

static void add_claim(const struct inquiry *inquiry, const struct claim *claim)
{
	struct cpy python = reader_of(inquiry, claim->process);
	struct cpy_frame frames[CPY_FRAMES_MAX];
	bool deeper;
	int depth = claim->hold.depth;
	int count = cpy_walk(&python, claim->thread->state, frames, CPY_FRAMES_MAX, &deeper);
	uint32_t stack = 0;
	if (depth < count && frames[depth].code == claim->hold.at.code) {
		frames[depth] = claim->hold.at;
		stack = stacks_of_frames(inquiry->context->stacks, claim->process->pid, &python,
		                         frames + depth, count - depth, deeper);
	}
	add_owner(inquiry, claim->resource, claim->process, claim->thread, stack);
	add_joined(inquiry, claim->process, claim->thread);
}

/* A thread that C code started may have given up its Python state and still run. */
static bool has_ended(const struct cpy *python, const struct python_process *process,
                      uint64_t pthread)
{
	int own_id = 0;
	python->read(python->context, pthread + process->interpreter.pthread_tid, &own_id,
	             sizeof(own_id));
	return own_id <= 0 || !procfs_find_thread(process->pid, own_id);
}

/* An RLock records its owner, however it was taken. */
static void find_rlock_owner(const struct inquiry *inquiry, const struct python_process *process,
                             uint32_t resource, uint64_t rlock, const struct claim *claims,
                             guint count)
{
	struct cpy python = reader_of(inquiry, process);
	uint64_t owner = cpy_rlock_owner(&python, rlock);
	if (!owner)
		return;
	for (guint i = 0; i < count; i++) {
		if (claims[i].thread->pthread == owner) {
			add_claim(inquiry, &claims[i]);
			return;
		}
	}
	const struct python_thread *thread = thread_by_pthread(process, owner);
	if (thread) {
		add_owner(inquiry, resource, process, thread, 0);
		add_joined(inquiry, process, thread);
	} else if (has_ended(&python, process, owner)) {
		/* It may have let go just before its end. */
		python = reader_of(inquiry, process);
		if (cpy_rlock_owner(&python, rlock) == owner)
			add_owner(inquiry, resource, process, NULL, 0);
	}
}

/*
 * The frames of the threads that a fork left behind are gone. What remains is a forked process in
 * which every thread waits for the lock with no time-out, and none can have taken it.
 */
static bool is_left_by_fork(const struct inquiry *inquiry, const struct python_process *process,
                            uint64_t lock)
{
	struct task_stat stat;
	if (!procfs_stat(process->pid, process->pid, &stat) || !stat.forked)
		return false;
	for (guint i = 0; i < process->threads->len; i++) {
		const struct python_thread *thread = thread_at(process, i);
		struct cpy python = reader_of(inquiry, process);
		struct task_syscall call;
		struct python_wait wait;
		if (!procfs_syscall(process->pid, thread->tid, &call) || call.arguments[3] ||
		    !python_thread_waits_on_lock(&python, process, thread, &call, &wait) ||
		    wait.lock != lock || cpy_may_hold_unseen(&python, thread->state))
			return false;
	}
	return process->threads->len;
}

/* `process` is NULL for a lock that processes share. */
static void find_owners(const struct inquiry *inquiry, const struct python_process *process,
                        const struct awaited_object *awaited, const struct claim *claims,
                        guint count)
{
	uint64_t rlock = awaited->form == CPY_RLOCK                ? awaited->object
	                 : count && claims->hold.form == CPY_RLOCK ? claims->hold.object
	                                                           : 0;
	if (rlock && process) {
		find_rlock_owner(inquiry, process, awaited->resource, rlock, claims, count);
	} else if (awaited->kind == RESOURCE_POOL) {
		for (guint i = 0; i < count; i++)
			add_claim(inquiry, &claims[i]);
	} else if (count) {
		/* With two threads inside, one has released it by hand, and nothing says which. */
		if (claims->thread == claims[count - 1].thread)
			add_claim(inquiry, claims);
	} else if (process && awaited->form == CPY_LOCK &&
	           is_left_by_fork(inquiry, process, awaited->lock)) {
		add_owner(inquiry, awaited->resource, process, NULL, 0);
	}
}

void owners_find(const struct python_context *context, const GPtrArray *processes,
                 const GArray *awaited, uint64_t now, GArray *events)
{
	const struct inquiry inquiry = { context, now, events };
	g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	for (guint i = 0; awaited->len && i < processes->len; i++) {
		struct python_process *process = processes->pdata[i];
		if (!python_process_list(process, context->stacks))
			continue;
		g_hash_table_insert(by_pid, GINT_TO_POINTER(process->pid), process);
		list_claims(&inquiry, process, claims);
	}

	g_array_sort(claims, compare_claims);
	const struct claim *all = (const struct claim *)claims->data;
	for (guint i = 0; i < awaited->len; i++) {
		const struct awaited_object *each =
			&g_array_index(awaited, struct awaited_object, i);
		guint first = 0, count = 0;
		while (first < claims->len && all[first].resource < each->resource)
			first++;
		while (first + count < claims->len && all[first + count].resource == each->resource)
			count++;
		find_owners(&inquiry, g_hash_table_lookup(by_pid, GINT_TO_POINTER(each->pid)), each,
		            count ? all + first : NULL, count);
	}
}
