#include "capture/sighting.h"

#include <errno.h>

enum {
	ATTEMPTS = 3
};

/* A blocked thread's frames stand still, so one walk is enough. */
static bool read_python(const struct python_context *context, struct sighting *sighting,
                        struct python_wait *wait)
{
	struct cpy python = stacks_reader(context->stacks, sighting->pid,
	                                  sighting->process->interpreter.layout);
	struct cpy_frame frames[CPY_FRAMES_MAX];
	bool deeper;
	int count = cpy_walk(&python, sighting->python->state, frames, CPY_FRAMES_MAX, &deeper);
	sighting->stack =
		stacks_of_frames(context->stacks, sighting->pid, &python, frames, count, deeper);
	if (sighting->call.kind != RESOURCE_FUTEX)
		return false;
	sighting->waits_for_gil =
		python_thread_waits_for_gil(sighting->python, &sighting->call.syscall);
	return !sighting->waits_for_gil &&
	       python_thread_waits_on_lock(&python, sighting->process, sighting->python,
	                                   &sighting->call.syscall, wait);
}

bool sighting_take(const struct python_context *context, struct descriptors *descriptors,
                   struct sighting *sighting, uint64_t now)
{
	int pid = sighting->pid, tid = sighting->tid;
	struct task_stat stat;
	struct python_wait wait;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		*sighting = (struct sighting){ .pid = pid,
			                       .tid = tid,
			                       .process = sighting->process,
			                       .python = sighting->python };
		if (!procfs_stat(pid, tid, &stat) || stat.ending)
			return true;
		sighting->blocked =
			blocked_call_read(descriptors, pid, tid, &stat, &sighting->call);
		if (!sighting->blocked && errno)
			return errno == ENOENT || errno == ESRCH;
		if (!sighting->python) {
			sighting->thread = task_ids_thread(context->task_ids, pid, tid, now);
			return true;
		}
		sighting->thread =
			python_thread_enrol(context, sighting->process, sighting->python, now);
		if (!sighting->blocked)
			break;

		bool on_lock = read_python(context, sighting, &wait);
		/* One that waits for the GIL wakes every few milliseconds, but cannot move on. */
		if (!sighting->waits_for_gil && !procfs_still_in(pid, tid, &sighting->call.syscall))
			continue;
		if (on_lock) {
			wait.process = task_ids_process(context->task_ids, pid, now);
			wait.stack = sighting->stack;
			sighting->python_resource =
				wait_objects_resource(context->wait_objects, &wait, now);
		}
		return true;
	}
	sighting->blocked = false;
	sighting->stack = stacks_sample(context->stacks, pid, sighting->process->interpreter.layout,
	                                sighting->python->state);
	return true;
}
