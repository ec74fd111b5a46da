/*
 * What a futex belongs to. It counts as one of glibc's locks only when the call is the one that
 * glibc makes and every field of the memory around it is as glibc keeps it while it is held.
 */
#pragma once

#include "linux/procfs.h"
#include "trace/resource.h"

struct futex {
	enum resource_kind kind; /* RESOURCE_MUTEX, RESOURCE_JOIN or RESOURCE_FUTEX */
	const char *type;
	uint64_t address; /* of the whole lock */
	int owner;        /* our id of the thread; 0 when not known, as for readers */
	bool owner_gone;
};

/* `call` is the futex call in which the thread `tid` is blocked. */
void futex_identify(int pid, int tid, const struct task_syscall *call, struct futex *futex);
