#include "capture/kernel/tasks.h"

#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/kernel/settings.h"

#define TICK (NS_PER_S / sysconf(_SC_CLK_TCK))

/* /proc dates a task in clock ticks since boot. */
static uint64_t boot_ticks(uint64_t monotonic)
{
	struct timespec boot;

	clock_gettime(CLOCK_BOOTTIME, &boot);
	uint64_t ns = boot.tv_sec * NS_PER_S + boot.tv_nsec - (monotonic_ns() - monotonic);
	return ns / TICK;
}

void tasks_init(struct tasks *tasks, struct task_ids *task_ids, uint64_t epoch)
{
	*tasks = (struct tasks){
		.task_ids = task_ids,
		.cgroups = cgroups_create("/proc"),
		.epoch = epoch,
		.epoch_ticks = boot_ticks(epoch),
		.threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.events = g_array_new(false, false, sizeof(struct event)),
	};
}

void tasks_deinit(struct tasks *tasks)
{
	GHashTableIter each;
	void *process;

	g_hash_table_iter_init(&each, tasks->processes);
	while (g_hash_table_iter_next(&each, NULL, &process))
		cgroup_put(tasks->cgroups, ((struct task_group *)process)->cgroup);
	cgroups_destroy(tasks->cgroups);
	g_hash_table_unref(tasks->threads);
	g_hash_table_unref(tasks->processes);
	g_queue_clear(&tasks->arrivals);
	g_array_unref(tasks->events);
}

void tasks_emit_about(struct tasks *tasks, enum event_kind kind, uint32_t thread, uint32_t resource,
                      uint64_t time, uint64_t value)
{
	tasks->latest = MAX(tasks->latest, time);

	struct event event = { tasks->latest, value, thread, resource, kind };
	g_array_append_val(tasks->events, event);
}

void tasks_emit(struct tasks *tasks, enum event_kind kind, uint32_t thread, uint64_t time,
                uint64_t value)
{
	tasks_emit_about(tasks, kind, thread, 0, time, value);
}

bool process_has_gil(const struct tasks *tasks, struct task_group *process)
{
	const struct catalog *catalog = task_ids_catalog(tasks->task_ids);

	for (uint32_t id = catalog_size(catalog, TABLE_RESOURCE); !process->has_gil && id > 1; id--)
		process->has_gil = catalog_is_gil(catalog, id - 1) &&
		                   catalog_resource(catalog, id - 1)->process == process->id;
	return process->has_gil;
}

struct task *task_find(const struct tasks *tasks, int tid)
{
	return g_hash_table_lookup(tasks->threads, GINT_TO_POINTER(tid));
}

static struct task_group *get_process(struct tasks *tasks, int pid, uint64_t time)
{
	struct task_group *process = g_hash_table_lookup(tasks->processes, GINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct task_group, 1);
		process->pid = pid;
		process->seen = time;
		g_hash_table_insert(tasks->processes, GINT_TO_POINTER(pid), process);
	}
	process->id = task_ids_process(tasks->task_ids, pid, time);

	uint32_t parent_pid =
		catalog_process(task_ids_catalog(tasks->task_ids), process->id)->parent_pid;
	const struct task_group *parent =
		g_hash_table_lookup(tasks->processes, GINT_TO_POINTER(parent_pid));
	if (parent && !process->tasks)
		process->launcher = parent->launcher;
	return process;
}

struct task *task_add(struct tasks *tasks, int pid, int tid, const struct task_stat *stat,
                      uint64_t time)
{
	struct task *task = task_find(tasks, tid);

	if (task)
		task_remove(tasks, task, time);
	if (task || !stat)
		task_ids_reuse(tasks->task_ids, tid);

	task = g_new0(struct task, 1);
	task->tid = tid;
	task->process = get_process(tasks, pid, time);
	task->id = task_ids_thread(tasks->task_ids, pid, tid, time);
	task->born = task->changed_at = time;
	task->start_ticks = stat ? stat->start_ticks : 0;
	task->old = stat && stat->start_ticks < tasks->epoch_ticks;
	if (stat)
		task->born = task->old ? 0 : (stat->start_ticks - tasks->epoch_ticks) * TICK;
	task->cpu = task->placed_on = -1;
	task->link.data = task;
	task->process->tasks++;
	task->process->running++;
	g_hash_table_insert(tasks->threads, GINT_TO_POINTER(tid), task);
	g_queue_push_head_link(&tasks->busy, &task->link);
	g_queue_push_tail(&tasks->arrivals, GINT_TO_POINTER(tid));
	tasks_emit(tasks, EVENT_THREAD_START, task->id, time, 0);
	return task;
}

void task_rename(struct tasks *tasks, struct task *task, const char *name)
{
	task->process->launcher = settings_launcher(name) ?: task->process->launcher;
	task_ids_name_thread(tasks->task_ids, task->id, NULL, name);
}

void task_set_stopped(struct tasks *tasks, struct task *task, const char *by, uint64_t time)
{
	if (!by == !task->stop)
		return;

	struct resource_entry stop = { task->process->id, RESOURCE_SAMPLED, RESOURCE_STOP,
		                       .type = by };
	uint32_t resource =
		task->stop
			?: catalog_intern(task_ids_catalog(tasks->task_ids), TABLE_RESOURCE, &stop);

	tasks_emit_about(tasks, by ? EVENT_WAIT : EVENT_WOKEN, task->id, resource, time, 0);
	task->stop = by ? resource : 0;
}

/* /proc forgets a thread as it ends, but switch records tell what it did since its last reading. */
static void emit_unsampled(struct tasks *tasks, const struct task *task, uint64_t time)
{
	uint64_t cpu_ns = task->unsampled.cpu_ns;

	/* A reading can be a timer tick behind the truth. */
	if (task->followed_from_birth && task->ran_ns > task->counts.cpu_ns + cpu_ns)
		cpu_ns = MIN(task->ran_ns - task->counts.cpu_ns, cpu_ns + TICK);
	tasks_emit(tasks, EVENT_CPU_TIME, task->id, time, cpu_ns);
	tasks_emit(tasks, EVENT_RUNQUEUE_TIME, task->id, time, task->unsampled.runqueue_ns);
	if (task->unsampled.migrations)
		tasks_emit(tasks, EVENT_MIGRATIONS, task->id, time, task->unsampled.migrations);
}

uint64_t tasks_present(const struct tasks *tasks)
{
	return monotonic_ns() - tasks->epoch;
}

void task_end(struct tasks *tasks, struct task *task, uint64_t time)
{
	if (task->ended)
		return;
	if (task->unsampled.cpu_ns)
		emit_unsampled(tasks, task, time);
	tasks_emit(tasks, EVENT_THREAD_END, task->id, time, 0);
	task_ids_end_thread(tasks->task_ids, task->tid, time);
	task->ended = true;
	task->process->running--;
}

void task_remove(struct tasks *tasks, struct task *task, uint64_t time)
{
	struct task_group *process = task->process;

	task_end(tasks, task, time);
	g_queue_unlink(task->idle ? &tasks->idle : &tasks->busy, &task->link);
	g_hash_table_remove(tasks->threads, GINT_TO_POINTER(task->tid));
	if (--process->tasks)
		return;
	task_ids_end_process(tasks->task_ids, process->pid, time);
	cgroup_put(tasks->cgroups, process->cgroup);
	g_hash_table_remove(tasks->processes, GINT_TO_POINTER(process->pid));
}

void task_requeue(struct tasks *tasks, struct task *task, bool idle)
{
	g_queue_unlink(task->idle ? &tasks->idle : &tasks->busy, &task->link);
	task->idle = idle;
	g_queue_push_tail_link(idle ? &tasks->idle : &tasks->busy, &task->link);
}
