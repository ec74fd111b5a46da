#include "capture/kernel/counters.h"

#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/kernel/settings.h"
#include "topology/cpuset.h"

/* A thread that has not run for this long is read after those that have. */
#define IDLE_AFTER NS_PER_S
/* Each of the two queues may take this part of a core, and save up this much for a burst. */
#define SHARE 64
#define CREDIT_MAX ((int64_t)(100 * NS_PER_MS))
/* The rings are not drained meanwhile, so one poll spends no more than this. */
#define POLL_MAX ((int64_t)(2 * NS_PER_MS))
/* Only findings about waiting for a CPU need a process's settings. */
#define DESCRIBE_AFTER (10 * NS_PER_MS)

void counters_init(struct counters *counters, struct tasks *tasks, uint64_t period)
{
	*counters = (struct counters){
		.tasks = tasks,
		.period = period,
		.busy_credit = CREDIT_MAX,
		.idle_credit = CREDIT_MAX,
	};
}

void counters_deinit(struct counters *counters)
{
	g_queue_clear(&counters->relist);
}

static void want_relist(struct counters *counters, struct task_group *process)
{
	if (!process->relist)
		g_queue_push_tail(&counters->relist, GINT_TO_POINTER(process->pid));
	process->relist = true;
}

struct task *counters_find(struct counters *counters, int pid, int tid, uint64_t time)
{
	struct task *task = task_find(counters->tasks, tid);
	struct task_stat stat;

	if (task && task->process->pid == pid)
		return task;
	if (!procfs_stat(pid, tid, &stat))
		return NULL;
	task = task_add(counters->tasks, pid, tid, &stat, time);
	if (task->process->tasks == 1 && stat.threads > 1)
		want_relist(counters, task->process);
	return task;
}

static void read_throttling(struct counters *counters, struct task_group *process, uint32_t thread,
                            uint64_t now)
{
	struct tasks *tasks = counters->tasks;

	if (process->cgroup) {
		uint64_t total = cgroup_throttled(process->cgroup, now);
		uint64_t fresh = cgroup_claim_throttled(process->cgroup, now);
		double quota = cgroup_quota(process->cgroup, now);

		if (total > process->throttled)
			tasks_emit(tasks, EVENT_THROTTLED, thread, now, total - process->throttled);
		process->throttled = total;
		if (fresh)
			tasks_emit(tasks, EVENT_THROTTLED, 0, now, fresh);
		if (quota > 0 && (counters->quota == 0 || quota < counters->quota))
			counters->quota = quota;
	}
	if (now < process->examine_at)
		return;

	/* A launcher moves a process to its group soon after starting it; later moves are rare. */
	process->examine_at = now + MIN((now - process->seen) / 2, NS_PER_S);
	struct cgroup *cgroup = cgroup_get(tasks->cgroups, process->pid);
	if (cgroup && cgroup != process->cgroup)
		process->throttled = cgroup_throttled(cgroup, now);
	/* The look-up also fails for a process that has just gone. */
	counters->cgroup_unseen |= !cgroup && procfs_status(process->pid, "Threads", 10) > 0;
	cgroup_put(tasks->cgroups, process->cgroup);
	process->cgroup = cgroup;
}

/* Again whenever its waiting has doubled, since a process loads libraries and may call exec. */
static void describe_if_queued(struct tasks *tasks, struct task *task, uint64_t queued_ns)
{
	struct task_group *process = task->process;
	struct catalog *catalog = task_ids_catalog(tasks->task_ids);

	process->queued_ns += queued_ns;
	if (process->queued_ns < MAX(process->describe_at, DESCRIBE_AFTER))
		return;
	process->describe_at = 2 * process->queued_ns;

	struct process_entry entry = *catalog_process(catalog, process->id);
	g_autofree char *settings = settings_read(process->pid, process->launcher);
	/* A process that is ending has lost its memory, and with it most of these. */
	if (strlen(settings) > strlen(entry.settings)) {
		entry.settings = settings;
		catalog_replace(catalog, TABLE_PROCESS, process->id, &entry);
	}
}

static void emit_counts(struct tasks *tasks, struct task *task, struct counts counts, uint64_t now)
{
	struct counts before = task->counts;
	char text[512];

	/* A thread can only have moved if it was switched in. */
	counts.migrations = before.migrations;
	if (counts.slices != before.slices &&
	    procfs_read(text, sizeof(text), "/proc/%d/task/%d/sched", task->process->pid,
	                task->tid))
		procfs_field(text, "se.nr_migrations", &counts.migrations);

	/* Counts fall when another thread calls exec and takes over the first thread's id. */
	if ((task->old && !task->sampled) || counts.cpu_ns < before.cpu_ns ||
	    counts.runqueue_ns < before.runqueue_ns || counts.migrations < before.migrations)
		before = counts;
	tasks_emit(tasks, EVENT_CPU_TIME, task->id, now, counts.cpu_ns - before.cpu_ns);
	tasks_emit(tasks, EVENT_RUNQUEUE_TIME, task->id, now,
	           counts.runqueue_ns - before.runqueue_ns);
	if (counts.migrations > before.migrations)
		tasks_emit(tasks, EVENT_MIGRATIONS, task->id, now,
		           counts.migrations - before.migrations);
	describe_if_queued(tasks, task, counts.runqueue_ns - before.runqueue_ns);
	task->ran_unrecorded = task->followed && task->sampled_at > task->followed_at &&
	                       counts.cpu_ns > before.cpu_ns && counts.slices == before.slices;
	task->counts = counts;
	task->unsampled = (struct counts){ 0 };
}

static void read_affinity_change(struct tasks *tasks, struct task *task, uint64_t now)
{
	g_autoptr(CpuSet) cpus = affinity_get(task->tid);
	if (!cpus)
		return;

	g_autofree char *list = cpuset_text(cpus);
	uint32_t affinity = catalog_intern(task_ids_catalog(tasks->task_ids), TABLE_TEXT,
	                                   &(struct text_entry){ list });
	if (affinity != task->affinity) {
		task->affinity = affinity;
		tasks_emit(tasks, EVENT_AFFINITY, task->id, now, affinity);
	}
}

static void find_children(struct counters *counters, const struct task *task, uint64_t now)
{
	g_autoptr(GArray) children = procfs_children(task->process->pid, task->tid);

	for (guint i = 0; i < children->len; i++) {
		int pid = g_array_index(children, int, i);

		/* A program may start its own recorder. */
		if (pid != getpid())
			counters_find(counters, pid, pid, now);
	}
}

/* The id has passed to another task, which is ours only if its process or its parent is. */
static void replace_task(struct counters *counters, struct task *task, const struct task_stat *stat,
                         uint64_t now)
{
	struct tasks *tasks = counters->tasks;
	int pid = task->process->pid, tid = task->tid;

	if (tid == pid && stat->start_ticks != task->start_ticks) {
		g_autoptr(GList) all = g_hash_table_get_values(tasks->threads);

		for (GList *each = all; each; each = each->next)
			if (((struct task *)each->data)->process->pid == pid)
				task_remove(tasks, each->data, now);
		if (!task_find(tasks, stat->parent_pid))
			return;
		task_ids_reuse(tasks->task_ids, pid);
	}
	task_add(tasks, pid, tid, stat, now);
}

static void read_task(struct counters *counters, struct task *task, uint64_t now, bool last)
{
	struct tasks *tasks = counters->tasks;
	struct task_group *process = task->process;
	struct task_schedstat read = { 0 };
	struct task_stat stat;
	bool counted = procfs_schedstat(process->pid, task->tid, &read);
	struct counts counts = { read.running_ns, read.queued_ns, .slices = read.slices };
	bool ran = !task->sampled || counts.cpu_ns != task->counts.cpu_ns ||
	           counts.slices != task->counts.slices;

	/* All else that is asked about changes only when the thread runs, as it does to stop. */
	if (counted && !ran && !last && !task->stop) {
		/* One reading of nothing tells a live view that it has stopped. */
		if (task->changed_at == task->sampled_at && !task->ended)
			emit_counts(tasks, task, counts, now);
		task->sampled_at = now;
		task_requeue(tasks, task, task->ended || now > task->changed_at + IDLE_AFTER);
		return;
	}
	if (!procfs_stat(process->pid, task->tid, &stat)) {
		/* The number of threads cannot show that another has taken its place. */
		if (!task->followed)
			want_relist(counters, process);
		task_remove(tasks, task, tasks_present(tasks));
		return;
	}
	if ((task->start_ticks && stat.start_ticks != task->start_ticks) ||
	    (task->ended && !stat.ending)) {
		replace_task(counters, task, &stat, now);
		return;
	}

	/* Records announce what a followed thread starts; finding that first could enter it twice.
	 */
	bool announces =
		task->followed && !task->ended && task->sampled_at > task->followed_at && !last;
	task->start_ticks = stat.start_ticks;
	if (!announces && stat.threads > process->tasks)
		want_relist(counters, process);
	if (task->ended) {
		task->counts = counts;
	} else {
		task_rename(tasks, task, stat.name);
		task_set_stopped(tasks, task,
		                 stat.state == 'T'   ? "signal"
		                 : stat.state == 't' ? "debugger"
		                                     : NULL,
		                 now);
		read_affinity_change(tasks, task, now);
		/* A thread older than the recording may not have run during it. */
		if (ran && counts.slices && stat.cpu != task->cpu &&
		    (task->sampled || !task->old)) {
			task->cpu = stat.cpu;
			tasks_emit(tasks, EVENT_SEEN_ON, task->id, now, stat.cpu);
		}
		if (ran)
			read_throttling(counters, process, task->id, now);
		if (counted)
			emit_counts(tasks, task, counts, now);
		if (!announces)
			find_children(counters, task, now);
		if (stat.state == 'Z')
			task_end(tasks, task, tasks_present(tasks));
	}
	task->sampled = true;
	task->sampled_at = task->changed_at = now;
	task_requeue(tasks, task, task->ended);
}

void counters_read(struct counters *counters, struct task *task, uint64_t time)
{
	read_task(counters, task, time, true);
}

static void relist(struct counters *counters, int pid, uint64_t now)
{
	struct task_group *process =
		g_hash_table_lookup(counters->tasks->processes, GINT_TO_POINTER(pid));
	if (!process)
		return;

	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++)
		counters_find(counters, pid, g_array_index(tids, int, i), now);
	process->relist = false;
}

/* Polls come at about the same pace, so insisting on the whole period would often skip one. */
static bool is_due(const struct counters *counters, const struct task *task, uint64_t now)
{
	return task && (!task->sampled ||
	                task->sampled_at + counters->period - counters->period / 4 <= now);
}

static uint64_t reading_time(const struct counters *counters, uint64_t now)
{
	uint64_t time = counters->dates_readings ? monotonic_ns() - counters->tasks->epoch : now;

	/* If treadle was stopped in this poll, that has yet to be dated from its start. */
	return time < now + LONG_PAUSE ? time : now;
}

static void serve(struct counters *counters, GQueue *queue, int64_t *credit, uint64_t now)
{
	bool lists = queue == &counters->tasks->busy;
	int64_t before = 0;

	*credit = MIN(*credit + (int64_t)((now - counters->polled) / SHARE), CREDIT_MAX);
	for (int64_t floor = MAX(*credit - POLL_MAX, 0); *credit > floor;) {
		struct task *task = g_queue_peek_head(queue);
		bool listing = lists && !g_queue_is_empty(&counters->relist);

		if (!listing && !is_due(counters, task, now))
			break;
		before = before ?: (int64_t)thread_cpu_ns();
		if (listing)
			relist(counters, GPOINTER_TO_INT(g_queue_pop_head(&counters->relist)), now);
		else
			read_task(counters, task, reading_time(counters, now), false);

		int64_t after = (int64_t)thread_cpu_ns();
		*credit -= after - before;
		before = after;
	}
}

static void read_all(struct counters *counters, uint64_t now)
{
	struct tasks *tasks = counters->tasks;
	g_autoptr(GList) tids = g_hash_table_get_keys(tasks->threads);

	for (GList *tid = tids; tid; tid = tid->next) {
		struct task *task = g_hash_table_lookup(tasks->threads, tid->data);

		if (task)
			read_task(counters, task, now, true);
	}
	/* Then those just found, who stand first in line; a program may start more for ever. */
	for (guint left = 4096; left; left--) {
		struct task *task = g_queue_peek_head(&tasks->busy);

		if (task && !task->sampled)
			read_task(counters, task, now, true);
		else if (!g_queue_is_empty(&counters->relist))
			relist(counters, GPOINTER_TO_INT(g_queue_pop_head(&counters->relist)), now);
		else
			break;
	}
}

void counters_poll(struct counters *counters, uint64_t now, bool all)
{
	if (all) {
		read_all(counters, now);
	} else {
		serve(counters, &counters->tasks->busy, &counters->busy_credit, now);
		serve(counters, &counters->tasks->idle, &counters->idle_credit, now);
	}
	counters->polled = now;
}
