#include "linux/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The kernel's PF_EXITING. */
#define TASK_EXITING 4

bool procfs_read(char *text, size_t size, const char *path, ...)
{
	char name[PATH_MAX];
	va_list arguments;

	va_start(arguments, path);
	vsnprintf(name, sizeof(name), path, arguments);
	va_end(arguments);

	int fd = open(name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t length = read(fd, text, size - 1);
	close(fd);
	text[MAX(length, 0)] = '\0';
	return length >= 0;
}

bool procfs_field(const char *text, const char *key, uint64_t *value)
{
	for (const char *at = text; (at = strstr(at, key)); at++) {
		const char *after = at + strlen(key);
		size_t gap = strspn(after, " \t:");

		if ((at == text || at[-1] == '\n') && gap && g_ascii_isdigit(after[gap])) {
			*value = strtoull(after + gap, NULL, 10);
			return true;
		}
	}
	return false;
}

bool procfs_stat(int pid, int tid, struct task_stat *stat)
{
	char text[1024];

	if (!procfs_read(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid))
		return false;
	/* The name may hold spaces and brackets of its own. */
	char *name = strchr(text, '('), *rest = strrchr(text, ')');
	if (!name || !rest || strlen(rest) < 4)
		return false;
	*rest = '\0';
	g_strlcpy(stat->name, name + 1, sizeof(stat->name));
	stat->state = rest[2];

	/* Numbered as in proc(5). */
	uint64_t fields[40];
	rest += 3;
	for (size_t i = 4; i < G_N_ELEMENTS(fields); i++)
		fields[i] = strtoull(rest, &rest, 10);
	stat->parent_pid = fields[4];
	stat->ending = (fields[9] & TASK_EXITING) || stat->state == 'Z' || stat->state == 'X';
	stat->threads = fields[20];
	stat->start_ticks = fields[22];
	stat->cpu = fields[39];
	return true;
}

GArray *procfs_threads(int pid)
{
	GArray *tids = g_array_new(false, false, sizeof(int));
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		int tid = atoi(name);

		g_array_append_val(tids, tid);
	}
	return tids;
}

GArray *procfs_children(int pid, int tid)
{
	GArray *pids = g_array_new(false, false, sizeof(int));
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/children", pid, tid);
	g_autofree char *text = NULL;

	if (g_file_get_contents(path, &text, NULL, NULL)) {
		char *at = text;

		for (int child; (child = strtol(at, &at, 10)) > 0;)
			g_array_append_val(pids, child);
	}
	return pids;
}
