/*
 * A seccomp filter may kill whoever makes a system call, as systemd's do, and a process cannot read
 * its own filters. So treadle and the probe try a call in a child first. Only raw system calls are
 * made here, which suits a library inside somebody else's program.
 */
#pragma once

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* With the arguments that filters are known to look at, and otherwise with no effect. */
#define PROBE_CALLS(CALL)                                                                          \
	CALL(mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, -1)                                   \
	CALL(madvise, 0, 1, MADV_WIPEONFORK)                                                       \
	CALL(madvise, 0, 1, MADV_DONTFORK)                                                         \
	CALL(memfd_create, 0, MFD_CLOEXEC | MFD_ALLOW_SEALING)                                     \
	CALL(ftruncate, -1)                                                                        \
	CALL(fcntl, -1, F_ADD_SEALS)                                                               \
	CALL(flock, -1)                                                                            \
	CALL(prlimit64, 0)                                                                         \
	CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)                       \
	CALL(connect, -1)                                                                          \
	CALL(sendmsg, -1)                                                                          \
	CALL(close, -1)                                                                            \
	CALL(getrusage, RUSAGE_THREAD)                                                             \
	CALL(fstat, -1)                                                                            \
	CALL(newfstatat, AT_FDCWD)                                                                 \
	CALL(readlinkat, AT_FDCWD)                                                                 \
	CALL(getsockname, -1)                                                                      \
	CALL(getpeername, -1)                                                                      \
	CALL(getsockopt, -1, SOL_SOCKET, SO_TYPE)                                                  \
	CALL(getsockopt, -1, IPPROTO_TCP, TCP_INFO)                                                \
	CALL(getpid, 0)                                                                            \
	CALL(gettid, 0)

struct system_call {
	const char *name;
	long number, arguments[6];
};

#define SYSTEM_CALL(name, ...) { #name, SYS_##name, { __VA_ARGS__ } },

static inline unsigned seccomp_number_after(const char *line, const char *key)
{
	unsigned number = 0;

	if (!strncmp(line, key, strlen(key)))
		for (line += strlen(key); *line >= '0' && *line <= '9'; line++)
			number = number * 10 + (*line - '0');
	return number;
}

/* The calling thread's. Before Linux 5.9 it is 1 for any number of them. */
static inline unsigned seccomp_filter_count(void)
{
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	char text[512], line[32] = "";
	unsigned length = 0, mode = 0, count = 0;

	if (fd < 0)
		return 0;
	for (long size; (size = syscall(SYS_read, fd, text, sizeof(text))) > 0;) {
		for (long i = 0; i < size; i++) {
			if (text[i] == '\n') {
				line[length] = '\0';
				mode += seccomp_number_after(line, "Seccomp:\t");
				count += seccomp_number_after(line, "Seccomp_filters:\t");
				length = 0;
			} else if (length + 1 < sizeof(line)) {
				line[length++] = text[i];
			}
		}
	}
	syscall(SYS_close, fd);
	return count ?: mode != 0;
}

/* Whether a child dies of making these calls. It sends no SIGCHLD, and wait() does not see it. */
static inline bool seccomp_kills_for(const struct system_call *calls, size_t count)
{
	uint64_t all = UINT64_MAX, blocked;
	int status = 0;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked, sizeof(all));
	long child = syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
	if (!child) {
		syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
		for (size_t i = 0; i < count; i++) {
			const long *with = calls[i].arguments;
			syscall(calls[i].number, with[0], with[1], with[2], with[3], with[4],
			        with[5]);
		}
		syscall(SYS_exit_group, 0);
	}
	if (child > 0)
		syscall(SYS_wait4, child, &status, __WCLONE, NULL);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof(all));
	return WIFSIGNALED(status);
}
