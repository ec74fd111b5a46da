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

bool original_mask_read(int pid, struct original_mask *original, GError **error)
{
	*original = (struct original_mask){ .cpus = affinity_get(pid) };
	if (!original->cpus)
		return error_set(error,
		                 "cannot read the CPU mask of process %d: %s\n"
		                 "Check that it still runs, and that sched_getaffinity is allowed.",
		                 pid, g_strerror(errno));

	g_autoptr(CpuSet) noted =
		read_note(pid, &original->children)
			?: slot_table_announced_original_mask(pid, original->cpus);
	if (noted &&
	    (cpuset_only(original->cpus) >= 0 || hwloc_bitmap_isincluded(original->cpus, noted))) {
		if (!hwloc_bitmap_isequal(original->cpus, noted))
			original->narrowed = hwloc_bitmap_dup(original->cpus);
		hwloc_bitmap_copy(original->cpus, noted);
		return true;
	}

	/* OpenMP, for one, binds the main thread too, and must not be crowded onto its CPU. */
	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		g_autoptr(CpuSet) mask = affinity_get(g_array_index(tids, int, i));
		if (mask)
			hwloc_bitmap_or(original->cpus, original->cpus, mask);
	}
	return true;
}

void original_mask_deinit(struct original_mask *original)
{
	g_clear_pointer(&original->cpus, hwloc_bitmap_free);
	g_clear_pointer(&original->narrowed, hwloc_bitmap_free);
}

bool original_mask_save(int pid, const struct original_mask *original, GError **error)
{
	g_autofree char *path = note_path(pid);
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *cpus = cpuset_text(original->cpus);
	g_autofree char *note = g_strconcat(cpus, original->children ? CHILDREN_MARK : "", NULL);

	g_mkdir_with_parents(folder, 0700);
	return g_file_set_contents_full(path, note, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
	                                NULL) ||
	       error_set(error,
	                 "cannot write in %s, where pin keeps the mask that 'pin u' restores\n"
	                 "Set XDG_RUNTIME_DIR to a folder that you can write to.",
	                 folder);
}

void original_mask_forget(int pid)
{
	g_autofree char *path = note_path(pid);
	unlink(path);
}
