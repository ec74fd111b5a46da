#include "capture/kernel/running.h"

#include <errno.h>

#include "base/units.h"
#include "capture/kernel/perf.h"
#include "capture/kernel/stack_sampler.h"
#include "capture/native/runtimes.h"

#define PATIENCE (100 * NS_PER_MS)

enum {
	THREADS_MAX = 64,
	PAUSE_US = 500,
};

static bool take(struct native_stacks *stacks, struct stack_sampler *sampler,
                 struct running_thread *thread)
{
	struct unwind_start start;
	struct task_syscall call;

	/* One that has blocked since may give no sample for a long time. */
	if (!stack_sampler_take(sampler, &start))
		return procfs_syscall(thread->pid, thread->tid, &call) || errno;

	const struct native_trace *trace = native_trace_from(stacks, thread->pid, &start, 0);
	thread->spinning = runtime_spinning(trace, thread->tid);
	thread->stack = native_stack(stacks, trace->count, 0);
	return true;
}

void running_threads_sample(struct native_stacks *stacks, GArray *threads)
{
	struct running_thread *all = (struct running_thread *)threads->data;
	struct stack_sampler *samplers[THREADS_MAX];
	unsigned count = threads->len && !perf_refusal() ? MIN(threads->len, THREADS_MAX) : 0;
	unsigned left = 0;

	for (unsigned i = 0; i < count; i++)
		left += !!(samplers[i] = stack_sampler_create(all[i].tid));
	for (uint64_t deadline = monotonic_ns() + PATIENCE; left;) {
		bool late = monotonic_ns() > deadline;

		g_usleep(PAUSE_US);
		for (unsigned i = 0; i < count; i++) {
			if (samplers[i] && (take(stacks, samplers[i], &all[i]) || late)) {
				g_clear_pointer(&samplers[i], stack_sampler_destroy);
				left--;
			}
		}
	}
}
