/*
 * What a blocked thread waits for, read from outside without stopping it. It takes the right to
 * ptrace the process. A thread may move on at any moment, so an answer is only a sample.
 */
#pragma once

#include "linux/descriptor.h"
#include "linux/procfs.h"
#include "trace/catalog.h"

enum {
	OWNER_GONE = -1 /* it ended while it held the lock, or a fork left it behind */
};

struct blocked_call {
	struct task_syscall syscall;
	enum resource_kind kind; /* RESOURCE_KINDS for a call that treadle does not know */
	char type[16];           /* "pthread_mutex", "TCP", "epoll" */
	char name[256];          /* a path, a peer, or empty */
	uint64_t address;        /* of the futex; for a RESOURCE_MUTEX, of the mutex or rwlock */
	/* Our id of the thread that holds the mutex or is being joined; 0 when not known. */
	int owner;
};

/*
 * `stat` is the thread's, just read. False for a thread that runs or wants to, with errno 0, and
 * when the kernel will not say, with its errno.
 */
bool blocked_call_read(struct descriptors *descriptors, int pid, int tid,
                       const struct task_stat *stat, struct blocked_call *call);
/* The same for a thread that is known to be blocked in `syscall`, and not stopped. */
void blocked_call_identify(struct descriptors *descriptors, int pid, int tid,
                           const struct task_syscall *syscall, struct blocked_call *call);
bool blocked_call_is_futex(int pid, int tid, const struct task_syscall *syscall);
/* Whether it waits for a mutex, or for one thread to end. */
bool blocked_call_has_owner(const struct blocked_call *call);
/* Fills in what a wait on a descriptor is for. `id` is the process or one of its threads. */
void blocked_call_on_descriptor(struct descriptors *descriptors, int id, int fd,
                                struct blocked_call *call);
/* The same for a descriptor that is already known. */
void blocked_call_on(struct blocked_call *call, const struct descriptor *descriptor);

/*
 * The call's resource in the catalog. One with an owner gets a new entry each time, which the
 * caller keeps by its address; the others are interned. `process` is an id in the catalog.
 */
uint32_t blocked_call_resource(const struct blocked_call *call, struct catalog *catalog,
                               uint32_t process, uint16_t flags);
