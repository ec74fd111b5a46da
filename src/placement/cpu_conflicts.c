#include "placement/cpu_conflicts.h"

#include <unistd.h>

#include "base/text.h"
#include "linux/procfs.h"

/* The CPUs among `ours` to which a process has bound a thread. */
static CpuSet *shared_cpus(int pid, const CpuSet *ours)
{
	g_autoptr(GArray) tids = procfs_threads(pid);
	CpuSet *shared = hwloc_bitmap_alloc();

	for (guint i = 0; i < tids->len; i++) {
		g_autoptr(CpuSet) mask = affinity_get(g_array_index(tids, int, i));
		if (mask && cpuset_only(mask) >= 0 && hwloc_bitmap_intersects(mask, ours))
			hwloc_bitmap_or(shared, shared, mask);
	}
	return shared;
}

/* The kernel's per-CPU threads have no command line. */
static bool is_program(int pid)
{
	char command[2];
	return procfs_read(command, sizeof(command), "/proc/%d/cmdline", pid) && *command;
}

static void clear_conflict(void *conflict)
{
	hwloc_bitmap_free(((struct cpu_conflict *)conflict)->cpus);
}

GArray *cpu_conflicts_find(const CpuSet *ours, GHashTable *own_pids)
{
	GArray *conflicts = g_array_new(FALSE, FALSE, sizeof(struct cpu_conflict));

	g_array_set_clear_func(conflicts, clear_conflict);
	if (hwloc_bitmap_iszero(ours) || sysconf(_SC_NPROCESSORS_ONLN) == 1)
		return conflicts;

	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
	for (const char *entry; processes && (entry = g_dir_read_name(processes));) {
		struct cpu_conflict conflict = { .pid = g_ascii_strtoll(entry, NULL, 10) };
		if (!conflict.pid || conflict.pid == getpid() ||
		    g_hash_table_contains(own_pids, GINT_TO_POINTER(conflict.pid)) ||
		    !is_program(conflict.pid))
			continue;

		g_autoptr(CpuSet) shared = shared_cpus(conflict.pid, ours);
		struct task_stat stat;
		if (hwloc_bitmap_iszero(shared) || !procfs_stat(conflict.pid, conflict.pid, &stat))
			continue;
		g_strlcpy(conflict.name, stat.name, sizeof(conflict.name));
		conflict.cpus = g_steal_pointer(&shared);
		g_array_append_val(conflicts, conflict);
	}
	return conflicts;
}

char *cpu_conflicts_warning(const GArray *conflicts)
{
	const guint named_max = 8;

	if (!conflicts->len)
		return NULL;
	GString *text = g_string_new("warning: other processes are bound to the same CPUs\n");
	for (guint i = 0; i < MIN(conflicts->len, named_max); i++) {
		const struct cpu_conflict *conflict =
			&g_array_index(conflicts, struct cpu_conflict, i);
		g_autofree char *cpus = cpuset_text(conflict->cpus);
		g_autofree char *name = text_printable(conflict->name);
		g_string_append_printf(text, "%s (%d) on %s\n", name, conflict->pid, cpus);
	}
	if (conflicts->len > named_max)
		g_string_append_printf(text, "and %u more\n", conflicts->len - named_max);
	g_string_append(text, "Give each program its own CPUs with --within; 'treadle topo --split "
	                      "N' makes the sets.");
	return g_string_free(text, FALSE);
}
