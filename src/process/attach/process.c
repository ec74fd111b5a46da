#include "process/attach/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "process/attach/refusal.h"

enum {
	LOCK_WAIT_MS = 200,
};

bool process_init_reading(struct remote_process *process, int pid, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
	*process =
		(struct remote_process){ .pid = pid, .memory = open(path, O_RDONLY | O_CLOEXEC) };
	int failure = errno;
	process->mappings = procfs_maps(pid);
	if (process->memory < 0)
		return refusal_explain(pid, pid, failure, error);
	return process->mappings->len || refusal_explain(pid, pid, ESRCH, error);
}

bool process_init(struct remote_process *process, int pid, GError **error)
{
	if (!process_init_reading(process, pid, error))
		return false;
	for (int i = 0; flock(process->memory, LOCK_EX | LOCK_NB); i++) {
		if (errno != EWOULDBLOCK)
			break;
		if (i == LOCK_WAIT_MS)
			return refuse(error, pid, "another treadle is attaching to it\nTry again.");
		g_usleep(1000);
	}
	/* Until now, another treadle could still map its probe. */
	g_array_unref(process->mappings);
	process->mappings = procfs_maps(pid);
	return true;
}

void process_deinit(struct remote_process *process)
{
	if (!process->mappings)
		return;
	if (process->memory >= 0)
		close(process->memory);
	g_clear_pointer(&process->mappings, g_array_unref);
}

bool process_is_same(const struct remote_process *process)
{
	/* Address 0 is an error in a live process, and the end of the file in one that is gone. */
	char byte;
	return pread(process->memory, &byte, 1, 0) != 0;
}

bool process_read(const struct remote_process *process, uint64_t address, void *out, size_t size)
{
	return pread(process->memory, out, size, (off_t)address) == (ssize_t)size;
}

uint64_t process_word(const struct remote_process *process, uint64_t address)
{
	uint64_t word;
	return process_read(process, address, &word, sizeof(word)) ? word : 0;
}

bool process_write(const struct remote_process *process, uint64_t address, const void *data,
                   size_t size)
{
	return pwrite(process->memory, data, size, (off_t)address) == (ssize_t)size;
}
