#include "process/attach/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process/attach/refusal.h"

enum {
	LOCK_WAIT_MS = 200,
};

char *process_file(int pid, const char *name, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *contents = NULL;
	g_file_get_contents(path, &contents, size, NULL);
	return contents;
}

int64_t process_status(int pid, const char *key, unsigned base)
{
	g_autofree char *status = process_file(pid, "status", NULL);
	g_autofree char *label = g_strdup_printf("\n%s:", key);
	const char *line = status ? strstr(status, label) : NULL;
	return line ? g_ascii_strtoll(line + strlen(label), NULL, base) : -1;
}

int process_own_id(int pid)
{
	g_autofree char *status = process_file(pid, "status", NULL);
	char *at = status ? strstr(status, "\nNSpid:") : NULL;
	for (at = at ? strchr(at, '\t') : NULL; at && *at == '\t';)
		pid = (int)g_ascii_strtoll(at, &at, 10);
	return pid;
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static void parse_maps(struct process *process)
{
	for (char *rest = process->maps, *line; (line = strsep(&rest, "\n")) && *line;) {
		struct mapping mapping = { .start = g_ascii_strtoull(line, &line, 16) };
		mapping.end = g_ascii_strtoull(line + 1, &line, 16);
		mapping.protection = (line[1] == 'r' ? PROT_READ : 0) |
		                     (line[2] == 'w' ? PROT_WRITE : 0) |
		                     (line[3] == 'x' ? PROT_EXEC : 0);
		for (int field = 0; field < 4; field++) {
			line += strspn(line, " ");
			line += strcspn(line, " ");
		}
		mapping.path = line + strspn(line, " ");
		g_array_append_val(process->mappings, mapping);
	}
}

bool process_init(struct process *process, int pid, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
	*process = (struct process){
		.pid = pid,
		.mappings = g_array_new(false, false, sizeof(struct mapping)),
	};
	process->memory = open(path, O_RDWR | O_CLOEXEC);
	if (process->memory < 0)
		return refusal_explain(pid, pid, errno, error);
	for (int i = 0; flock(process->memory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; i++) {
		if (i == LOCK_WAIT_MS)
			return refuse(error, pid, "another treadle is attaching to it\nTry again.");
		g_usleep(1000);
	}
	process->maps = process_file(pid, "maps", NULL);
	if (!process->maps || !*process->maps)
		return refusal_explain(pid, pid, ESRCH, error);
	parse_maps(process);
	return true;
}

void process_deinit(struct process *process)
{
	if (!process->mappings)
		return;
	if (process->memory >= 0)
		close(process->memory);
	g_clear_pointer(&process->mappings, g_array_unref);
	g_free(process->maps);
}

bool process_is_same(const struct process *process)
{
	/* Address 0 is an error in a live process, and the end of the file in one that is gone. */
	char byte;
	return pread(process->memory, &byte, 1, 0) != 0;
}

const struct mapping *process_mapping(const struct process *process, uint64_t address)
{
	for (unsigned i = 0; i < process->mappings->len; i++) {
		const struct mapping *mapping =
			&g_array_index(process->mappings, struct mapping, i);
		if (address >= mapping->start && address < mapping->end)
			return mapping;
	}
	return NULL;
}

bool process_read(const struct process *process, uint64_t address, void *out, size_t size)
{
	return pread(process->memory, out, size, (off_t)address) == (ssize_t)size;
}

uint64_t process_word(const struct process *process, uint64_t address)
{
	uint64_t word;
	return process_read(process, address, &word, sizeof(word)) ? word : 0;
}

bool process_write(const struct process *process, uint64_t address, const void *data, size_t size)
{
	return pwrite(process->memory, data, size, (off_t)address) == (ssize_t)size;
}
