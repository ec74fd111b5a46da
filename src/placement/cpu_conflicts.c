#include "placement/cpu_conflicts.h"

#include <unistd.h>

#include "linux/procfs.h"
#include "base/text.h"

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

static void clear_rival(void *rival)
{
	hwloc_bitmap_free(((struct rival *)rival)->cpus);
}

GArray *rivals_find(const CpuSet *ours, GHashTable *friends)
{
	GArray *rivals = g_array_new(FALSE, FALSE, sizeof(struct rival));

	g_array_set_clear_func(rivals, clear_rival);
	if (hwloc_bitmap_iszero(ours) || sysconf(_SC_NPROCESSORS_ONLN) == 1)
		return rivals;

	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
	for (const char *entry; processes && (entry = g_dir_read_name(processes));) {
		struct rival rival = { .pid = g_ascii_strtoll(entry, NULL, 10) };
		if (!rival.pid || rival.pid == getpid() ||
		    g_hash_table_contains(friends, GINT_TO_POINTER(rival.pid)) ||
		    !is_program(rival.pid))
			continue;

		g_autoptr(CpuSet) shared = shared_cpus(rival.pid, ours);
		struct task_stat stat;
		if (hwloc_bitmap_iszero(shared) || !procfs_stat(rival.pid, rival.pid, &stat))
			continue;
		g_strlcpy(rival.name, stat.name, sizeof(rival.name));
		rival.cpus = g_steal_pointer(&shared);
		g_array_append_val(rivals, rival);
	}
	return rivals;
}

char *rivals_warning(const GArray *rivals)
{
	const guint named_max = 8;

	if (!rivals->len)
		return NULL;
	GString *text = g_string_new("warning: other processes are bound to the same CPUs\n");
	for (guint i = 0; i < MIN(rivals->len, named_max); i++) {
		const struct rival *rival = &g_array_index(rivals, struct rival, i);
		g_autofree char *cpus = cpuset_text(rival->cpus);
		g_autofree char *name = text_printable(rival->name);
		g_string_append_printf(text, "%s (%d) on %s\n", name, rival->pid, cpus);
	}
	if (rivals->len > named_max)
		g_string_append_printf(text, "and %u more\n", rivals->len - named_max);
	g_string_append(text, "Give each program its own CPUs with --cpus, or unbind them.");
	return g_string_free(text, FALSE);
}
