/* Preloaded into treadle: acts as proc_mem.force_override=ptrace does on writes to memory files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int traces(const char *task)
{
	char path[300], line[256];
	long tracer = 0;

	snprintf(path, sizeof(path), "%s/status", task);
	FILE *status = fopen(path, "r");
	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "TracerPid:", 10))
			tracer = strtol(line + 10, NULL, 10);
	}
	if (status)
		fclose(status);
	return tracer == gettid();
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	char link[64], path[256] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	ssize_t length = readlink(link, path, sizeof(path) - 1);
	if (length > 4 && !strcmp(path + length - 4, "/mem")) {
		path[length - 4] = '\0';
		/* This call respects the memory's protection. */
		if (!traces(path))
			return process_vm_writev(atoi(strrchr(path, '/') + 1),
			                         &(struct iovec){ (void *)data, size }, 1,
			                         &(struct iovec){ (void *)offset, size }, 1, 0);
	}
	return syscall(SYS_pwrite64, fd, data, size, offset);
}
