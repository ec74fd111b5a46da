#include "placement/binding_status.h"

#include <math.h>

#include "base/error.h"
#include "base/units.h"
#include "linux/procfs.h"

bool binding_status_check_process(int pid, GError **error)
{
	int leader = (int)procfs_status(pid, "Tgid", 10);
	struct task_stat stat;

	if (leader < 0 || !procfs_stat(pid, pid, &stat) || (stat.ending && stat.threads <= 1))
		return error_set(error,
		                 "there is no process %d, or it has ended\n"
		                 "Find its id with ps or pgrep.",
		                 pid);
	return leader == pid ||
	       error_set(error, "%d is a thread, not a process\nGive its process's id: -p %d.", pid,
	                 leader);
}

static GHashTable *read_all_times(int pid)
{
	GHashTable *all = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GArray) tids = procfs_threads(pid);

	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		struct task_schedstat times;
		if (procfs_schedstat(pid, tid, &times) && times.slices)
			g_hash_table_insert(all, GINT_TO_POINTER(tid),
			                    g_memdup2(&times, sizeof(times)));
	}
	return all;
}

static void add_thread(struct binding_status *status, int tid, const struct task_schedstat *before,
                       const struct task_schedstat *after)
{
	struct thread_binding thread = { .tid = tid, .load = NAN, .queued = NAN };
	struct task_stat stat;

	if (!procfs_stat(status->pid, tid, &stat) || !(thread.mask = affinity_get(tid)))
		return;
	g_strlcpy(thread.name, stat.name, sizeof(thread.name));
	thread.last_cpu = stat.cpu;
	if (before && after) {
		/* The kernel adds to both only at ticks and switches, so they can overshoot. */
		double duration = status->duration_ns;
		thread.load = MIN((after->running_ns - before->running_ns) / duration, 1);
		thread.queued =
			MIN((after->queued_ns - before->queued_ns) / duration, 1 - thread.load);
	}
	g_array_append_val(status->threads, thread);
}

static GArray *find_cpu_conflicts(const struct binding_status *status)
{
	g_autoptr(CpuSet) ours = hwloc_bitmap_alloc();

	for (guint i = 0; i < status->threads->len; i++)
		if (cpuset_only(binding_status_thread(status, i)->mask) >= 0)
			hwloc_bitmap_or(ours, ours, binding_status_thread(status, i)->mask);
	g_autoptr(GHashTable) own_pids = g_hash_table_new(NULL, NULL);
	g_hash_table_add(own_pids, GINT_TO_POINTER(status->pid));
	return cpu_conflicts_find(ours, own_pids);
}

/* erl hands +sbt to its emulator as -sbt, with the type in the same word or the next. */
static bool erl_binds(int pid)
{
	size_t size = 0;
	g_autofree char *words = procfs_file(pid, "cmdline", &size);
	bool binds = false;

	for (const char *word = words; size && word < words + size; word += strlen(word) + 1) {
		if (!g_str_has_prefix(word, "-sbt") && !g_str_has_prefix(word, "-stbt"))
			continue;
		const char *type = strstr(word, "bt") + 2;
		if (!*type && type < words + size)
			type++;
		binds = *type != 'u';
	}
	return binds;
}

static void clear_thread(void *thread)
{
	hwloc_bitmap_free(((struct thread_binding *)thread)->mask);
}

static bool measure(struct binding_status *status, uint64_t duration_ns, GError **error)
{
	int pid = status->pid;

	status->meter = load_meter_create();
	uint64_t start = monotonic_ns();
	g_autoptr(GHashTable) before = read_all_times(pid);
	g_usleep(duration_ns / NS_PER_US);
	load_meter_read(status->meter);
	status->duration_ns = monotonic_ns() - start;
	g_autoptr(GHashTable) after = read_all_times(pid);

	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		add_thread(status, tid, g_hash_table_lookup(before, GINT_TO_POINTER(tid)),
		           g_hash_table_lookup(after, GINT_TO_POINTER(tid)));
	}
	if (!binding_status_check_process(pid, error))
		return false;
	return status->threads->len ||
	       error_set(error,
	                 "cannot read the threads of process %d\n"
	                 "Run treadle as its user, where sched_getaffinity is allowed.",
	                 pid);
}

struct binding_status *binding_status_create(int pid, uint64_t duration_ns, GError **error)
{
	if (!binding_status_check_process(pid, error))
		return NULL;

	struct binding_status *status = g_new0(struct binding_status, 1);
	status->pid = pid;
	status->erl_binds = erl_binds(pid);
	status->threads = g_array_new(FALSE, FALSE, sizeof(struct thread_binding));

	g_array_set_clear_func(status->threads, clear_thread);

	if (!measure(status, duration_ns, error)) {
		binding_status_destroy(status);
		return NULL;
	}
	memory_use_read(pid, &status->memory);
	status->conflicts = find_cpu_conflicts(status);
	return status;
}

void binding_status_destroy(struct binding_status *status)
{
	g_array_unref(status->threads);
	g_clear_pointer(&status->conflicts, g_array_unref);
	memory_use_deinit(&status->memory);
	load_meter_destroy(status->meter);
	g_free(status);
}
