#include "preload/waits/calls.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/stacks.h"

enum {
	NAME_BYTES = 256
};

/*
 * A thread that is running Python code gets no stack. It may be in a signal handler, between two
 * steps of a call. If it keeps the GIL for long, the recorder samples it from outside.
 */
static uint64_t stack_at_call(struct wait_lane *lane)
{
	const struct python *python = waits->python;
	uintptr_t state = lanes_own_state();

	/* Nor must the recorder read a state that has been lent. */
	lane->state = state;
	if (!state || !python || !python->cpy.layout || (uintptr_t)python->current_state() == state)
		return 0;
	return lane_stack(lane, state);
}

struct call call_begin_blocking(enum wait_record_kind kind, int fd, const char *subject)
{
	KEEP_ERRNO;
	struct call call = { .ring = lanes_ring(), .lane = lane_of_caller() };

	if (!call.lane || call.lane->current.time)
		return call;
	struct wait_record wait = { .kind = kind, .number = fd, .stack = stack_at_call(call.lane) };
	if (kind == WAIT_LOOKUP)
		lane_put(call.lane,
		         &(struct wait_record){ .kind = WAIT_SUBJECT,
		                                .text_size = subject ? strnlen(subject, NAME_BYTES)
		                                                     : 0 },
		         subject);
	wait.time = call.start = ring_clock(settings.cycles);
	lane_show(call.lane, &wait);
	return call;
}

/* A call can also be slow because it has much to copy, or because the thread lost its CPU. */
static bool may_have_slept(struct wait_lane *lane)
{
	struct rusage usage;

	if (syscall(SYS_getrusage, RUSAGE_THREAD, &usage))
		return true;
	uint32_t before = lane->sleeps;
	lane->sleeps = usage.ru_nvcsw;
	return lane->sleeps != before;
}

static size_t read_link(int fd, char text[NAME_BYTES])
{
	char path[32], *start = path + sizeof(path);

	*--start = '\0';
	do
		*--start = (char)('0' + (unsigned)fd % 10);
	while ((fd = (int)((unsigned)fd / 10)));
	start -= strlen("/proc/self/fd/");
	memcpy(start, "/proc/self/fd/", strlen("/proc/self/fd/")); /* NOLINT(*-not-null-*) */
	long size = syscall(SYS_readlinkat, AT_FDCWD, start, text, NAME_BYTES - 1);
	return size > 0 ? size : 0;
}

/* The program may close the descriptor before the recorder can ask what it is. */
static void describe_descriptor(struct wait_record *wait, char text[NAME_BYTES])
{
	struct stat file;

	if (syscall(SYS_fstat, wait->number, &file))
		return;
	wait->inode = file.st_ino;
	wait->mode = file.st_mode;
	if (!S_ISSOCK(file.st_mode))
		wait->text_size = read_link(wait->number, text);
}

void call_record(struct wait_lane *lane, uint64_t end, bool gave_up)
{
	KEEP_ERRNO;
	struct wait_record wait = lane->current;
	char text[NAME_BYTES];

	wait.end = end;
	wait.text_size = 0;
	wait.flags |= gave_up ? WAIT_GAVE_UP : 0;
	if (!may_have_slept(lane)) {
		wait.flags |= WAIT_NEVER_BLOCKED;
	} else {
		wait.stack = wait.stack ?: stack_at_call(lane);
		if (wait.number >= 0)
			describe_descriptor(&wait, text);
	}
	lane_put(lane, &wait, text);
}

static void put_socket(struct wait_lane *lane, int fd, struct wait_record *record, const void *peer)
{
	struct stat file;

	if (syscall(SYS_fstat, fd, &file))
		return;
	record->kind = WAIT_SOCKET;
	record->inode = file.st_ino;
	lane_put(lane, record, peer);
}

void call_note_connecting(int fd, const void *peer, size_t size)
{
	KEEP_ERRNO;
	struct wait_lane *lane = lane_of_caller();
	int type;

	if (lane && peer && size <= sizeof(struct sockaddr_un) &&
	    !syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }))
		put_socket(lane, fd, &(struct wait_record){ .text_size = size, .mode = type },
		           peer);
}

void call_note_accepted(int fd)
{
	KEEP_ERRNO;
	struct wait_lane *lane = fd < 0 ? NULL : lane_of_caller();
	struct wait_record record = { .mode = SOCK_STREAM };
	union {
		struct sockaddr_in internet; /* IPv6 has its port in the same place */
		struct sockaddr_un local;
	} address;
	socklen_t size = sizeof(address);

	if (!lane || syscall(SYS_getsockname, fd, &address, &size))
		return;
	/* The client of a Unix socket has no name, so the server's stands for it. */
	if (address.local.sun_family != AF_UNIX) {
		record.number = __builtin_bswap16(address.internet.sin_port);
		size = sizeof(address);
		if (syscall(SYS_getpeername, fd, &address, &size))
			return;
	}
	record.text_size = size < sizeof(address) ? size : sizeof(address);
	put_socket(lane, fd, &record, &address);
}
