#include "capture/stacks/async_tasks.h"

#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/tasks.h"

struct listing {
	const struct python_context *context;
	int pid;
	struct cpy python;
	GArray *tasks;
	unsigned left;
};

static void clear_task(void *task)
{
	g_free(((struct async_task *)task)->name);
	g_free(((struct async_task *)task)->awaits);
}

GArray *async_tasks_new(void)
{
	GArray *tasks = g_array_new(false, false, sizeof(struct async_task));
	g_array_set_clear_func(tasks, clear_task);
	return tasks;
}

static void add_task(void *context, uint64_t address)
{
	struct listing *listing = context;
	struct cpy_task found;
	listing->left--;
	if (!cpy_read_task(&listing->python, address, &found))
		return;
	struct async_task task = {
		.process = task_ids_process(listing->context->task_ids, listing->pid, 0),
		.stack = stacks_of_frames(listing->context->stacks, listing->pid, &listing->python,
		                          found.frames, found.frame_count, false),
		.name = g_utf8_make_valid(found.name, -1),
		.awaits = g_utf8_make_valid(found.awaits, -1),
		.awaits_task = found.awaits_task,
		.running = found.running,
	};
	g_array_append_val(listing->tasks, task);
}

void async_tasks_find(const struct python_context *context, const struct python_process *process,
                      GArray *tasks)
{
	const struct cpy_layout *layout = process->interpreter.layout;
	struct listing listing = { context, process->pid,
		                   stacks_reader(context->stacks, process->pid, layout), tasks,
		                   ASYNC_TASKS_MAX };
	/* The main thread of an embedding program may have no frame to start from. */
	bool listed_all = false;
	for (guint i = 0; i < process->threads->len && !listed_all; i++) {
		uint64_t state = g_array_index(process->threads, struct python_thread, i).state;
		struct cpy_frame frame;
		bool deeper;
		cpy_each_task(&listing.python, state, listing.left, add_task, &listing);
		listed_all = !layout->state_tasks &&
		             cpy_walk(&listing.python, state, &frame, 1, &deeper) > 0;
	}
	if (!listing.left)
		catalog_note(stacks_catalog(context->stacks),
		             "Only %d of the tasks of process %d were read.", ASYNC_TASKS_MAX,
		             process->pid);
}
