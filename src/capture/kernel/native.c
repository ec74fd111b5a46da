#include "capture/kernel/native.h"

#include "base/units.h"

/* A thread is weighed each time it has run this long, or been switched in this often. */
#define WEIGH_AFTER (2 * NS_PER_MS)
#define WEIGH_AFTER_SLICES 64
/* The mean time on a CPU between two switches that makes sampling affordable. */
#define SLICE_MIN (250 * NS_PER_US)

struct sampled {
	int tid;
	uint32_t id;
};

struct native {
	struct tasks *tasks;
	struct perf *perf;
	struct native_stacks *stacks;
	GArray *sampled; /* the one that last ran long comes last */
};

struct native *native_create(struct tasks *tasks, struct perf *perf, struct native_stacks *stacks)
{
	struct native *native = g_new(struct native, 1);

	native->tasks = tasks;
	native->perf = perf;
	native->stacks = stacks;
	native->sampled = g_array_new(false, false, sizeof(struct sampled));
	return native;
}

void native_destroy(struct native *native)
{
	g_array_unref(native->sampled);
	g_free(native);
}

static void stop(struct native *native, guint index)
{
	perf_stop_sampling(native->perf, g_array_index(native->sampled, struct sampled, index).tid);
	g_array_remove_index(native->sampled, index);
}

static void weigh(struct native *native, struct task *task)
{
	uint64_t cpu_ns = task->counts.cpu_ns - task->weighed.cpu_ns;
	uint64_t slices = task->counts.slices - task->weighed.slices;
	guint index = 0, count = native->sampled->len;

	if (cpu_ns < WEIGH_AFTER && slices < WEIGH_AFTER_SLICES)
		return;
	task->weighed = task->counts;
	while (index < count &&
	       g_array_index(native->sampled, struct sampled, index).id != task->id)
		index++;

	if (cpu_ns < slices * SLICE_MIN) {
		if (index < count)
			stop(native, index);
		return;
	}
	if (index < count) {
		g_array_remove_index(native->sampled, index);
	} else {
		if (!process_has_gil(native->tasks, task->process) ||
		    !perf_is_ready(native->perf, 0))
			return;
		if (count == PERF_SAMPLERS_MAX)
			stop(native, 0);
		if (!perf_sample(native->perf, task->tid))
			return;
	}
	g_array_append_vals(native->sampled, &(struct sampled){ task->tid, task->id }, 1);
}

void native_poll(struct native *native, uint64_t now, bool wanted)
{
	for (guint i = native->sampled->len; i--;) {
		const struct sampled *sampled = &g_array_index(native->sampled, struct sampled, i);
		const struct task *task = task_find(native->tasks, sampled->tid);

		if (!wanted || !task || task->ended || task->id != sampled->id)
			stop(native, i);
	}
	for (GList *link = native->tasks->busy.tail; link && wanted; link = link->prev) {
		struct task *task = link->data;

		if (task->sampled_at != now)
			break;
		/* A thread that is alone in its process keeps nobody waiting. */
		if (!task->ended && task->process->running > 1)
			weigh(native, task);
	}
}

void native_note(struct native *native, const struct task *task, uint64_t time, uint64_t address)
{
	uint32_t frame =
		native_function(native->stacks, task->process->pid, task->tid, address, time);

	if (frame)
		tasks_emit(native->tasks, EVENT_NATIVE, task->id, time, frame);
}
