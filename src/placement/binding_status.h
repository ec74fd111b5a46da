/* Where a running process's threads may run, how busy they are, and who else is bound there. */
#pragma once

#include <stdint.h>

#include "placement/cpu_conflicts.h"
#include "placement/memory.h"
#include "topology/cpuset.h"
#include "topology/load.h"

struct thread_binding {
	int tid, last_cpu;
	char name[64];
	CpuSet *mask;
	/* Shares of the time spent running, and waiting for a CPU. NAN when not known. */
	double load, queued;
};

struct binding_status {
	int pid;
	uint64_t duration_ns;
	bool erl_binds;  /* its command line asks erl to bind its schedulers */
	GArray *threads; /* in order of creation; never empty */
	GArray *conflicts;
	struct load_meter *meter;
	struct memory_use memory;
};

/* Sleeps for `duration_ns` to measure the loads. */
struct binding_status *binding_status_create(int pid, uint64_t duration_ns, GError **error);
void binding_status_destroy(struct binding_status *status);
typedef struct binding_status BindingStatus;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BindingStatus, binding_status_destroy)

static inline struct thread_binding *binding_status_thread(const struct binding_status *status,
                                                           guint index)
{
	return &g_array_index(status->threads, struct thread_binding, index);
}

/* Fails unless the id is that of a live process, and not of one of its other threads. */
bool binding_status_check_process(int pid, GError **error);
