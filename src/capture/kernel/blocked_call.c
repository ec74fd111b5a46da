#include "capture/kernel/blocked_call.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#include "capture/kernel/futex.h"
#include "linux/remote_memory.h"

enum subject {
	SUBJECT_NONE,
	SUBJECT_DESCRIPTOR, /* the first argument */
	SUBJECT_POLL,
	SUBJECT_SELECT,
	SUBJECT_FUTEX,
};

/* `kind` and `type` stand unless the subject says more. */
static const struct known_call {
	long number;
	enum subject subject;
	enum resource_kind kind;
	const char *type;
} known_calls[] = {
#define ON_DESCRIPTOR(call, kind)                                                                  \
	{                                                                                          \
		SYS_##call, SUBJECT_DESCRIPTOR, kind, ""                                           \
	}
#define PLAIN(call, kind, type)                                                                    \
	{                                                                                          \
		SYS_##call, SUBJECT_NONE, kind, type                                               \
	}
	{ SYS_futex, SUBJECT_FUTEX, RESOURCE_FUTEX, "futex" },
	{ SYS_ppoll, SUBJECT_POLL, RESOURCE_POLL, "poll" },
	{ SYS_pselect6, SUBJECT_SELECT, RESOURCE_POLL, "select" },
#ifdef SYS_poll
	{ SYS_poll, SUBJECT_POLL, RESOURCE_POLL, "poll" },
	{ SYS_select, SUBJECT_SELECT, RESOURCE_POLL, "select" },
	PLAIN(epoll_wait, RESOURCE_POLL, "epoll"),
	PLAIN(pause, RESOURCE_EVENT, "signal"),
	PLAIN(open, RESOURCE_FILE, "file"),
	PLAIN(vfork, RESOURCE_JOIN, "process"),
#endif
	PLAIN(epoll_pwait, RESOURCE_POLL, "epoll"),
	PLAIN(epoll_pwait2, RESOURCE_POLL, "epoll"),
	PLAIN(io_uring_enter, RESOURCE_POLL, "io_uring"),
	PLAIN(io_getevents, RESOURCE_POLL, "aio"),
	PLAIN(nanosleep, RESOURCE_SLEEP, "sleep"),
	PLAIN(clock_nanosleep, RESOURCE_SLEEP, "sleep"),
	PLAIN(rt_sigsuspend, RESOURCE_EVENT, "signal"),
	PLAIN(rt_sigtimedwait, RESOURCE_EVENT, "signal"),
	PLAIN(wait4, RESOURCE_JOIN, "process"),
	PLAIN(waitid, RESOURCE_JOIN, "process"),
	PLAIN(semop, RESOURCE_EVENT, "semaphore"),
	PLAIN(semtimedop, RESOURCE_EVENT, "semaphore"),
	PLAIN(msgrcv, RESOURCE_QUEUE, "message queue"),
	PLAIN(mq_timedreceive, RESOURCE_QUEUE, "message queue"),
	PLAIN(msgsnd, RESOURCE_FULL_QUEUE, "message queue"),
	PLAIN(mq_timedsend, RESOURCE_FULL_QUEUE, "message queue"),
	PLAIN(openat, RESOURCE_FILE, "file"),
	PLAIN(msync, RESOURCE_FILE, "file"),
	PLAIN(sync, RESOURCE_FILE, "file"),
	ON_DESCRIPTOR(read, RESOURCE_FILE),
	ON_DESCRIPTOR(readv, RESOURCE_FILE),
	ON_DESCRIPTOR(pread64, RESOURCE_FILE),
	ON_DESCRIPTOR(preadv, RESOURCE_FILE),
	ON_DESCRIPTOR(preadv2, RESOURCE_FILE),
	ON_DESCRIPTOR(write, RESOURCE_FILE),
	ON_DESCRIPTOR(writev, RESOURCE_FILE),
	ON_DESCRIPTOR(pwrite64, RESOURCE_FILE),
	ON_DESCRIPTOR(pwritev, RESOURCE_FILE),
	ON_DESCRIPTOR(pwritev2, RESOURCE_FILE),
	ON_DESCRIPTOR(sendfile, RESOURCE_FILE),
	ON_DESCRIPTOR(fsync, RESOURCE_FILE),
	ON_DESCRIPTOR(fdatasync, RESOURCE_FILE),
	ON_DESCRIPTOR(fallocate, RESOURCE_FILE),
	ON_DESCRIPTOR(ftruncate, RESOURCE_FILE),
	ON_DESCRIPTOR(getdents64, RESOURCE_FILE),
	ON_DESCRIPTOR(flock, RESOURCE_FILE),
	ON_DESCRIPTOR(fcntl, RESOURCE_FILE),
	ON_DESCRIPTOR(ioctl, RESOURCE_FILE),
	ON_DESCRIPTOR(connect, RESOURCE_SOCKET),
	ON_DESCRIPTOR(recvfrom, RESOURCE_SOCKET),
	ON_DESCRIPTOR(recvmsg, RESOURCE_SOCKET),
	ON_DESCRIPTOR(recvmmsg, RESOURCE_SOCKET),
	ON_DESCRIPTOR(sendto, RESOURCE_SOCKET),
	ON_DESCRIPTOR(sendmsg, RESOURCE_SOCKET),
	ON_DESCRIPTOR(sendmmsg, RESOURCE_SOCKET),
	ON_DESCRIPTOR(accept, RESOURCE_LISTENER),
	ON_DESCRIPTOR(accept4, RESOURCE_LISTENER),
};

static void set_kind(struct blocked_call *call, enum resource_kind kind, const char *type)
{
	call->kind = kind;
	g_strlcpy(call->type, type, sizeof(call->type));
}

void blocked_call_on(struct blocked_call *call, const struct descriptor *descriptor)
{
	static const enum resource_kind kinds[] = {
		[DESCRIPTOR_FILE] = RESOURCE_FILE,     [DESCRIPTOR_PIPE] = RESOURCE_PIPE,
		[DESCRIPTOR_SOCKET] = RESOURCE_SOCKET, [DESCRIPTOR_LISTENER] = RESOURCE_LISTENER,
		[DESCRIPTOR_NOTIFIER] = RESOURCE_POLL,
	};

	/* A wait in accept is for a connection, even when the socket could not be looked up. */
	set_kind(call, call->kind == RESOURCE_LISTENER ? call->kind : kinds[descriptor->kind],
	         descriptor->type);
	g_strlcpy(call->name, descriptor->name, sizeof(call->name));
}

void blocked_call_on_descriptor(struct descriptors *descriptors, int id, int fd,
                                struct blocked_call *call)
{
	struct descriptor descriptor;

	if (descriptor_read(descriptors, id, fd, &descriptor))
		blocked_call_on(call, &descriptor);
}

/* After a stop, a wait with a time-out goes on as restart_syscall, with its old arguments. */
static long original_call(int pid, int tid, const struct task_syscall *syscall)
{
	char function[128];

	/* A 32-bit program numbers its calls differently. */
	if (!((syscall->stack_pointer | syscall->program_counter) >> 32))
		return -1;
	if (syscall->number != SYS_restart_syscall)
		return syscall->number;
	if (!procfs_read(function, sizeof(function), "/proc/%d/task/%d/wchan", pid, tid))
		return -1;
	return strstr(function, "futex")       ? SYS_futex
	       : strstr(function, "nanosleep") ? SYS_nanosleep
	       : strstr(function, "poll")      ? SYS_ppoll
	                                       : -1;
}

static void read_subject(struct descriptors *descriptors, int pid, int tid, enum subject subject,
                         struct blocked_call *call)
{
	const uint64_t *arguments = call->syscall.arguments;
	struct pollfd only;
	struct futex futex;

	if (subject == SUBJECT_DESCRIPTOR) {
		blocked_call_on_descriptor(descriptors, tid, (int)arguments[0], call);
	} else if (subject == SUBJECT_FUTEX) {
		futex_identify(pid, tid, &call->syscall, &futex);
		set_kind(call, futex.kind, futex.type);
		call->address = futex.address;
		call->owner = futex.owner_gone ? OWNER_GONE : futex.owner;
	} else if (subject != SUBJECT_NONE && !(int)arguments[subject == SUBJECT_POLL]) {
		set_kind(call, RESOURCE_SLEEP, "sleep");
	} else if (subject == SUBJECT_POLL && (int)arguments[1] == 1 &&
	           remote_read(tid, arguments[0], &only, sizeof(only))) {
		/* This is how a socket with a time-out waits. */
		blocked_call_on_descriptor(descriptors, tid, only.fd, call);
	}
}

bool blocked_call_is_futex(int pid, int tid, const struct task_syscall *syscall)
{
	return original_call(pid, tid, syscall) == SYS_futex;
}

void blocked_call_identify(struct descriptors *descriptors, int pid, int tid,
                           const struct task_syscall *syscall, struct blocked_call *call)
{
	long number = original_call(pid, tid, syscall);

	*call = (struct blocked_call){ .syscall = *syscall, .kind = RESOURCE_KINDS };
	for (size_t i = 0; i < G_N_ELEMENTS(known_calls); i++) {
		if (known_calls[i].number == number) {
			set_kind(call, known_calls[i].kind, known_calls[i].type);
			read_subject(descriptors, pid, tid, known_calls[i].subject, call);
		}
	}
}

bool blocked_call_read(struct descriptors *descriptors, int pid, int tid,
                       const struct task_stat *stat, struct blocked_call *call)
{
	struct task_syscall syscall;

	*call = (struct blocked_call){ .kind = RESOURCE_KINDS };
	errno = stat->ending ? ESRCH : 0;
	if (stat->ending || stat->state == 'R' || !procfs_syscall(pid, tid, &syscall))
		return false;
	call->syscall = syscall;
	if (g_ascii_toupper(stat->state) == 'T')
		set_kind(call, RESOURCE_STOP, stat->state == 'T' ? "signal" : "debugger");
	else
		blocked_call_identify(descriptors, pid, tid, &syscall, call);
	return true;
}

bool blocked_call_has_owner(const struct blocked_call *call)
{
	return call->kind == RESOURCE_MUTEX || (call->kind == RESOURCE_JOIN && call->owner);
}

uint32_t blocked_call_resource(const struct blocked_call *call, struct catalog *catalog,
                               uint32_t process, uint16_t flags)
{
	struct resource_entry entry = {
		.process = process,
		.flags = flags,
		.kind = call->kind,
		.type = call->type,
		.name = call->name,
	};

	return blocked_call_has_owner(call) ? catalog_add(catalog, TABLE_RESOURCE, &entry)
	                                    : catalog_intern(catalog, TABLE_RESOURCE, &entry);
}
