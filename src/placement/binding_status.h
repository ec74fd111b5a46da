/* Where a running process's threads may run, how busy they are, and who else is bound there. */
#pragma once

#include <stdint.h>

#include "placement/cpu_conflicts.h"
#include "topology/cpuset.h"
#include "topology/load.h"

struct surveyed_thread {
	int tid, last_cpu;
	char name[64];
	CpuSet *mask;
	/* Shares of the time spent running, and waiting for a CPU. NAN when not known. */
	double load, queued;
};

struct survey {
	int pid;
	uint64_t duration_ns;
	bool erl_binds;  /* its command line asks erl to bind its schedulers */
	GArray *threads; /* in order of creation; never empty */
	GArray *rivals;
	struct load_meter *meter;
};

/* Sleeps for `duration_ns` to measure the loads. */
struct survey *survey_create(int pid, uint64_t duration_ns, GError **error);
void survey_destroy(struct survey *survey);
typedef struct survey Survey;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_destroy)

static inline struct surveyed_thread *survey_thread(const struct survey *survey, guint index)
{
	return &g_array_index(survey->threads, struct surveyed_thread, index);
}

/* Fails unless the id is that of a live process, and not of one of its other threads. */
bool survey_check_process(int pid, GError **error);
