#include "linux/procfs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/array.h"

/* The kernel's PF_EXITING. */
#define TASK_EXITING 4
#define TASK_FORKED 0x40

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

char *procfs_file(int pid, const char *name, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *contents = NULL;

	g_file_get_contents(path, &contents, size, NULL);
	return contents;
}

char *procfs_link(int pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

	return g_file_read_link(path, NULL);
}

uint64_t procfs_auxv(int pid, uint64_t type)
{
	size_t size = 0;
	g_autofree Elf64_auxv_t *vector = (void *)procfs_file(pid, "auxv", &size);

	for (size_t i = 0; i < size / sizeof(*vector); i++) {
		if (vector[i].a_type == type)
			return vector[i].a_un.a_val;
	}
	return 0;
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
	stat->forked = fields[9] & TASK_FORKED;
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

char *procfs_status_value(char *status, const char *key)
{
	g_autofree char *label = g_strdup_printf("\n%s:", key);
	char *line = status ? strstr(status, label) : NULL;

	return line ? line + strlen(label) : NULL;
}

int64_t procfs_status(int id, const char *key, unsigned base)
{
	g_autofree char *status = procfs_file(id, "status", NULL);
	const char *value = procfs_status_value(status, key);

	return value ? (int64_t)g_ascii_strtoull(value, NULL, base) : -1;
}

int procfs_own_id(int id)
{
	g_autofree char *status = procfs_file(id, "status", NULL);

	for (char *at = procfs_status_value(status, "NSpid"); at && *at == '\t';)
		id = (int)g_ascii_strtoll(at, &at, 10);
	return id;
}

int procfs_find_thread(int pid, int own_id)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d", pid, own_id);

	if (!access(path, F_OK) && procfs_own_id(own_id) == own_id)
		return own_id;
	if (procfs_own_id(pid) == pid)
		return 0;

	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		if (procfs_own_id(g_array_index(tids, int, i)) == own_id)
			return g_array_index(tids, int, i);
	}
	return 0;
}

/* "running", "-1 STACK PC" or "NUMBER ARGUMENT*6 STACK PC" */
bool procfs_syscall(int pid, int tid, struct task_syscall *call)
{
	char text[256], *at = text;

	if (!procfs_read(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, tid))
		return false;
	*call = (struct task_syscall){ .number = strtol(text, &at, 10) };
	errno = 0;
	if (at == text)
		return false;
	for (size_t i = 0; call->number >= 0 && i < G_N_ELEMENTS(call->arguments); i++)
		call->arguments[i] = strtoull(at, &at, 16);
	call->stack_pointer = strtoull(at, &at, 16);
	call->program_counter = strtoull(at, &at, 16);
	return true;
}

bool procfs_still_in(int pid, int tid, const struct task_syscall *call)
{
	struct task_syscall again;

	return procfs_syscall(pid, tid, &again) && !memcmp(&again, call, sizeof(again));
}

static void mapping_clear(void *mapping)
{
	g_free((char *)((struct mapping *)mapping)->path);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
GArray *procfs_maps(int pid)
{
	GArray *maps = g_array_new(false, false, sizeof(struct mapping));
	g_autofree char *text = procfs_file(pid, "maps", NULL);

	g_array_set_clear_func(maps, mapping_clear);
	if (text && !*text)
		errno = ESRCH;
	for (char *rest = text, *at; (at = strsep(&rest, "\n")) && *at;) {
		struct mapping mapping = { .start = strtoull(at, &at, 16) };

		mapping.end = strtoull(at + 1, &at, 16);
		mapping.protection = (at[1] == 'r' ? PROT_READ : 0) |
		                     (at[2] == 'w' ? PROT_WRITE : 0) |
		                     (at[3] == 'x' ? PROT_EXEC : 0);
		mapping.offset = strtoull(at + 5, &at, 16);
		unsigned major = strtoul(at, &at, 16);
		mapping.device = makedev(major, strtoul(at + 1, &at, 16));
		mapping.inode = strtoull(at, &at, 10);
		mapping.path = g_strdup(at + strspn(at, " "));
		g_array_append_val(maps, mapping);
	}
	return maps;
}

static int compare_address(const void *address, const void *element)
{
	const struct mapping *mapping = element;

	return *(const uint64_t *)address < mapping->start
	               ? -1
	               : *(const uint64_t *)address >= mapping->end;
}

const struct mapping *mapping_at(const GArray *maps, uint64_t address)
{
	return maps->len ? bsearch(&address, maps->data, maps->len, sizeof(struct mapping),
	                           compare_address)
	                 : NULL;
}

bool procfs_schedstat(int pid, int tid, struct task_schedstat *stat)
{
	char text[96], *at = text;

	if (!procfs_read(text, sizeof(text), "/proc/%d/task/%d/schedstat", pid, tid))
		return false;
	stat->running_ns = g_ascii_strtoull(at, &at, 10);
	stat->queued_ns = g_ascii_strtoull(at, &at, 10);
	stat->slices = g_ascii_strtoull(at, &at, 10);
	return true;
}

bool mapping_is_libc(const struct mapping *mapping)
{
	const char *name = strrchr(mapping->path, '/') ?: "";

	return g_str_has_prefix(name, "/libc.so") || g_str_has_prefix(name, "/libc-2.") ||
	       g_str_has_prefix(name, "/libpthread");
}

bool mapping_is_treadles(const struct mapping *mapping)
{
	return g_str_has_prefix(strrchr(mapping->path, '/') ?: "", "/libtreadle-");
}

GArray *procfs_cpu_ticks(void)
{
	GArray *all = id_array_new(struct cpu_ticks);
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/stat", &text, NULL, NULL);
	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		uint64_t cpu = strtoull(at + strlen("\ncpu"), &at, 10);
		if (cpu > UINT16_MAX)
			break;
		struct cpu_ticks *ticks = id_array_at(all, struct cpu_ticks, cpu);
		ticks->known = true;
		for (int column = 0; column < CPU_COLUMNS; column++)
			ticks->of[column] = strtoll(at, &at, 10);
	}
	return all;
}
