#include "preload/bind/reserve.h"

#include <fcntl.h>

#include "preload/bind/decimal.h"
#include "wire/bind_reserve.h"

/* What getdents64 writes. opendir() would allocate. */
struct kernel_entry {
	uint64_t inode, offset;
	unsigned short length;
	unsigned char type;
	char name[];
};

static int open_threads(int pid)
{
	char path[] = "/proc/1234567890/task";
	char *at = path + sizeof(path) - sizeof("/task");

	for (; pid; pid /= 10)
		*--at = (char)('0' + pid % 10);
	at -= strlen("/proc/");
	memmove(at, path, strlen("/proc/"));
	return syscall(SYS_openat, AT_FDCWD, at, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void reserve_clear_process(struct bind_table *table, int pid)
{
	_Alignas(struct kernel_entry) char entries[512];
	int folder = open_threads(pid);

	if (folder < 0)
		return;
	for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + size;) {
			const struct kernel_entry *entry = (const void *)at;
			const char *name = entry->name;
			int tid = decimal_read(&name);
			/* The /proc of another PID namespace lists strangers. */
			if (tid && !syscall(SYS_tgkill, pid, tid, 0))
				bind_keep_off_reserved(table, pid, tid);
			at += entry->length;
		}
	}
	syscall(SYS_close, folder);
}
