#include "placement/original_mask.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "linux/procfs.h"
#include "placement/slot_table.h"

#define CHILDREN_MARK " children"

/* With the start time in its name, a note never passes to a later process of the same id. */
static char *note_path(int pid)
{
	struct task_stat stat = { 0 };

	procfs_stat(pid, pid, &stat);
	return g_strdup_printf("%s/treadle/pinned/%d-%" PRIu64, g_get_user_runtime_dir(), pid,
	                       stat.start_ticks);
}

static CpuSet *read_note(int pid, bool *children)
{
	g_autofree char *path = note_path(pid);
	g_autofree char *note = NULL;

	if (!g_file_get_contents(path, &note, NULL, NULL))
		return NULL;
	char *mark = strstr(note, CHILDREN_MARK);
	if ((*children = mark))
		*mark = '\0';
	return cpuset_parse(note, NULL);
}

bool origin_read(int pid, struct origin *origin, GError **error)
{
	*origin = (struct origin){ .mask = affinity_get(pid) };
	if (!origin->mask)
		return error_set(error,
		                 "cannot read the CPU mask of process %d: %s\n"
		                 "Check that it still runs, and that sched_getaffinity is allowed.",
		                 pid, g_strerror(errno));

	g_autoptr(CpuSet) noted =
		read_note(pid, &origin->children) ?: slot_table_announced_original_mask(pid);
	if (noted && cpuset_only(origin->mask) >= 0 && hwloc_bitmap_isincluded(origin->mask, noted))
		hwloc_bitmap_copy(origin->mask, noted);

	/* OpenMP, for one, binds the main thread too, and must not be crowded onto its CPU. */
	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		g_autoptr(CpuSet) mask = affinity_get(g_array_index(tids, int, i));
		if (mask)
			hwloc_bitmap_or(origin->mask, origin->mask, mask);
	}
	return true;
}

void origin_deinit(struct origin *origin)
{
	g_clear_pointer(&origin->mask, hwloc_bitmap_free);
}

bool origin_save(int pid, const struct origin *origin, GError **error)
{
	g_autofree char *path = note_path(pid);
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *cpus = cpuset_text(origin->mask);
	g_autofree char *note = g_strconcat(cpus, origin->children ? CHILDREN_MARK : "", NULL);

	g_mkdir_with_parents(folder, 0700);
	return g_file_set_contents_full(path, note, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
	                                NULL) ||
	       error_set(error,
	                 "cannot write in %s, where pin keeps the mask that 'pin u' restores\n"
	                 "Set XDG_RUNTIME_DIR to a folder that you can write to.",
	                 folder);
}

void origin_forget(int pid)
{
	g_autofree char *path = note_path(pid);
	unlink(path);
}
