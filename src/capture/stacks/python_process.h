/* A CPython in another process and its threads, read without a probe and without stopping it. */
#pragma once

#include "capture/stacks/wait_objects.h"
#include "capture/task_ids.h"
#include "process/attach/interpreter.h"

/* What reading Python from outside needs. All three belong to the caller. */
struct python_context {
	struct task_ids *task_ids;
	struct stacks *stacks;
	struct wait_objects *wait_objects;
};

struct python_thread {
	int tid;
	uint64_t state, pthread;
	uint64_t gil; /* as in cpy_interpreter */
};

struct python_process {
	int pid;
	struct interpreter interpreter;
	GArray *threads; /* of python_thread, by tid, as of the latest python_process_list() */
};

/* NULL for a process that runs no Python that treadle knows, and with an error if it is refused. */
struct python_process *python_process_open(int pid, GError **error);
void python_process_close(struct python_process *process);

/* Lists the threads afresh. False when the list is not whole, as while it changes. */
bool python_process_list(struct python_process *process, struct stacks *stacks);
/* NULL for a thread that has no Python state. */
const struct python_thread *python_process_thread(const struct python_process *process, int tid);

/* The thread's id in the catalog, where it gets its Python name. */
uint32_t python_thread_enrol(const struct python_context *context,
                             const struct python_process *process,
                             const struct python_thread *thread, uint64_t now);

bool python_thread_waits_for_gil(const struct python_thread *thread,
                                 const struct task_syscall *call);
/* Whether the call is a wait on a semaphore. Fills in all of `wait` but `process` and `stack`. */
bool python_thread_waits_on_lock(const struct cpy *python, const struct python_process *process,
                                 const struct python_thread *thread,
                                 const struct task_syscall *call, struct python_wait *wait);
