/*
 * The threads and processes being watched, and the events gathered about them. Private to this
 * folder: counters.c fills it from /proc, and switches.c from the kernel's records.
 */
#pragma once

#include "capture/task_ids.h"
#include "linux/cgroup.h"
#include "linux/procfs.h"
#include "trace/event.h"

/* The tasks of one process. */
struct task_group {
	int pid;
	uint32_t id;        /* in the catalog */
	int tasks, running; /* those in the table, and those of them that have not ended */
	bool relist;        /* it has threads that are not in the table */
	struct cgroup *cgroup;
	uint64_t throttled; /* the group's count at the last reading */
	uint64_t seen, examine_at;
	const char *launcher; /* that set its CPUs, such as "taskset"; or NULL */
	uint64_t queued_ns,
		describe_at; /* its settings are read when the first reaches the second */
	bool has_gil;
	uint64_t judge_at; /* when to look whether it lacks a probe */
	bool judged;
};

struct counts {
	uint64_t cpu_ns, runqueue_ns, slices, migrations;
};

enum place {
	PLACE_UNKNOWN,
	PLACE_ON_CPU,
	PLACE_PREEMPTED,
	PLACE_ASLEEP,
};

struct task {
	int tid;
	uint32_t id; /* in the catalog */
	struct task_group *process;
	uint64_t born;        /* to within a clock tick; 0 for one older than the recording */
	uint64_t start_ticks; /* tells it from a later task with its id; 0 until read */

	/* What its counters say. */
	GList link; /* in the busy or the idle queue */
	uint64_t sampled_at, changed_at;
	struct counts counts;
	struct counts weighed; /* when it was last considered for native samples */
	int cpu;
	uint32_t affinity;
	uint32_t stop; /* the RESOURCE_STOP that it waits for, or 0 */

	/* What switch records say. */
	uint64_t followed_at, placed_at, ran_ns;
	struct counts unsampled; /* since `sampled_at` */
	enum place place;
	int placed_on;

	bool ended; /* it stays in the table while /proc lists it, lest it be found again */
	bool old;   /* born before the recording, so its first counts are only a base line */
	bool idle, sampled;
	bool followed, followed_from_birth;
	bool ran_unrecorded; /* its counters rose over a time in which it was followed */
};

struct tasks {
	struct task_ids *task_ids;
	struct cgroups *cgroups;
	uint64_t epoch, epoch_ticks;
	GHashTable *threads, *processes; /* by the kernel's id */
	GQueue busy, idle;               /* of tasks, the longest unread first */
	GQueue arrivals;                 /* of the ids of tasks added since it was last emptied */
	GArray *events;
	uint64_t latest; /* no later event may be earlier than this */
};

void tasks_init(struct tasks *tasks, struct task_ids *task_ids, uint64_t epoch);
void tasks_deinit(struct tasks *tasks);

void tasks_emit(struct tasks *tasks, enum event_kind kind, uint32_t thread, uint64_t time,
                uint64_t value);
void tasks_emit_about(struct tasks *tasks, enum event_kind kind, uint32_t thread, uint32_t resource,
                      uint64_t time, uint64_t value);

bool process_has_gil(const struct tasks *tasks, struct task_group *process);

struct task *task_find(const struct tasks *tasks, int tid);
/* Adds a task, in place of any other with its id. `stat` is NULL for one seen being born. */
struct task *task_add(struct tasks *tasks, int pid, int tid, const struct task_stat *stat,
                      uint64_t time);
/* Takes the kernel's name for it. */
void task_rename(struct tasks *tasks, struct task *task, const char *name);
/* `by` is "signal" or "debugger", or NULL when it goes on. A repeated call changes nothing. */
void task_set_stopped(struct tasks *tasks, struct task *task, const char *by, uint64_t time);
void task_end(struct tasks *tasks, struct task *task, uint64_t time);
void task_remove(struct tasks *tasks, struct task *task, uint64_t time);
/* Puts it last in line for a reading. */
void task_requeue(struct tasks *tasks, struct task *task, bool idle);

/* When /proc shows a thread gone. The poll may have begun long before, if we lost our CPU. */
uint64_t tasks_present(const struct tasks *tasks);
