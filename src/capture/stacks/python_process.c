#include "capture/stacks/python_process.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "runtimes/cpython/awaited.h"
#include "runtimes/cpython/runtime.h"

enum {
	INTERPRETERS_MAX = 256,
	THREADS_MAX = 1 << 16,
	/* From a GIL's `interval` to the end of its last mutex. */
	GIL_BYTES = 208,
	/* A parked thread's semaphore lies on its own stack, no further up than this. */
	PARKED_WITHIN = 1 << 16,
};

struct python_process *python_process_open(int pid, GError **error)
{
	struct remote_process remote;
	struct interpreter interpreter;
	bool found = process_init_reading(&remote, pid, error) &&
	             interpreter_find(&remote, &interpreter);
	process_deinit(&remote);
	if (!found)
		return NULL;

	struct python_process *process = g_new(struct python_process, 1);
	*process =
		(struct python_process){ pid, interpreter,
		                         g_array_new(false, false, sizeof(struct python_thread)) };
	return process;
}

void python_process_close(struct python_process *process)
{
	if (process)
		g_array_unref(process->threads);
	g_free(process);
}

static int compare_tids(const void *a, const void *b)
{
	return ((const struct python_thread *)a)->tid - ((const struct python_thread *)b)->tid;
}

bool python_process_list(struct python_process *process, struct stacks *stacks)
{
	struct cpy python = stacks_reader(stacks, process->pid, process->interpreter.layout);
	struct cpy_interpreter interpreters[INTERPRETERS_MAX];
	int count = cpy_interpreters(&python, process->interpreter.runtime, interpreters,
	                             INTERPRETERS_MAX);
	struct cpy_thread *states = g_new(struct cpy_thread, THREADS_MAX);
	g_autoptr(GHashTable) tids = interpreter_thread_ids(process->pid);
	bool whole = count > 0;

	/* A thread may have a state in several interpreters. The newest with a frame is in use. */
	g_array_set_size(process->threads, 0);
	for (int i = 0; i < count; i++) {
		int found = cpy_threads(&python, interpreters[i].address, states, THREADS_MAX);
		whole &= found < THREADS_MAX && (!found || states[found - 1].last);
		/* The oldest state first: one that is not yet started bears its creator's id. */
		while (found--) {
			int own_id = 0;
			python.read(python.context,
			            states[found].pthread + process->interpreter.pthread_tid,
			            &own_id, sizeof(own_id));
			gpointer key = GINT_TO_POINTER(own_id);
			struct python_thread thread = {
				GPOINTER_TO_INT(g_hash_table_lookup(tids, key)),
				states[found].state, states[found].pthread, interpreters[i].gil
			};
			if (thread.tid && (states[found].has_frames || i == count - 1) &&
			    g_hash_table_remove(tids, key))
				g_array_append_val(process->threads, thread);
		}
	}
	g_free(states);
	g_array_sort(process->threads, compare_tids);
	return whole;
}

const struct python_thread *python_process_thread(const struct python_process *process, int tid)
{
	guint index;
	if (!process ||
	    !g_array_binary_search(process->threads, &(struct python_thread){ .tid = tid },
	                           compare_tids, &index))
		return NULL;
	return &g_array_index(process->threads, struct python_thread, index);
}

uint32_t python_thread_enrol(const struct python_context *context,
                             const struct python_process *process,
                             const struct python_thread *thread, uint64_t now)
{
	uint32_t id = task_ids_thread(context->task_ids, process->pid, thread->tid, now);
	if (*catalog_thread(task_ids_catalog(context->task_ids), id)->name)
		return id;

	struct cpy python =
		stacks_reader(context->stacks, process->pid, process->interpreter.layout);
	char name[CPY_NAME_MAX];
	if (cpy_thread_name(&python, thread->state, name))
		task_ids_name_thread(context->task_ids, id, name, NULL);
	else if (thread->tid == process->pid)
		/* It has no Thread object until the program imports threading. */
		task_ids_name_thread(context->task_ids, id, "MainThread", NULL);
	return id;
}

/* After a stop, a wait with a time-out goes on as restart_syscall, with its old arguments. */
static bool is_futex_wait(const struct task_syscall *call)
{
	int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
	return (call->number == SYS_futex || call->number == SYS_restart_syscall) &&
	       (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

bool python_thread_waits_for_gil(const struct python_thread *thread,
                                 const struct task_syscall *call)
{
	return thread->gil && is_futex_wait(call) && call->arguments[0] - thread->gil < GIL_BYTES;
}

bool python_thread_waits_on_lock(const struct cpy *python, const struct python_process *process,
                                 const struct python_thread *thread,
                                 const struct task_syscall *call, struct python_wait *wait)
{
	/* glibc's and musl's agree on this much. An empty one is 0 in glibc and negative in musl.
	 */
	struct {
		int32_t value, waiters, sharing;
	} semaphore;
	uint64_t address = call->arguments[0];
	if (!is_futex_wait(call) || (int32_t)call->arguments[2] > 0 || address % 8 ||
	    !python->read(python->context, address, &semaphore, sizeof(semaphore)) ||
	    semaphore.waiters <= 0 || semaphore.waiters > THREADS_MAX ||
	    semaphore.sharing & ~FUTEX_PRIVATE_FLAG)
		return false;

	*wait = (struct python_wait){
		.pid = process->pid,
		.layout = python->layout,
		.state = thread->state,
		.lock = address,
		.object = cpy_awaited_object(python, thread->state),
		.shared = !(call->arguments[1] & FUTEX_PRIVATE_FLAG),
	};
	/* The C library puts a thread's own structure at the top of its stack. */
	bool on_stack = address - call->stack_pointer < PARKED_WITHIN &&
	                (thread->pthread < call->stack_pointer || address < thread->pthread);
	if (on_stack && !cpy_parked_on(python, address, &wait->lock))
		return false;
	wait->world = cpy_world_part(python, thread->state, wait->lock);
	return true;
}
