/* One look at one thread, and the events that follow from it. sampler.c says when to look. */
#pragma once

#include "base/units.h"
#include "capture/kernel/long_calls.h"
#include "capture/kernel/owned_futexes.h"
#include "capture/kernel/perf.h"
#include "capture/kernel/python_knowledge.h"
#include "capture/kernel/stack_sampler.h"
#include "capture/kernel/tasks.h"
#include "capture/native/stacks.h"

/* A thread that stays blocked is looked at ever less often, but at least this often. */
#define LONGEST_PAUSE NS_PER_S
/* A probe makes itself known a poll or two after it starts to record. */
#define PROBE_DELAY (200 * NS_PER_MS)

struct sampled_thread {
	int pid, tid;
	uint32_t id;
	GList link;
	bool looked, recorded; /* `recorded`: a probe was in its process at the last look */
	bool seen_in_python;
	bool attached; /* a probe has come since then */
	uint64_t looked_at, ran_at, due, probe_due;
	struct task_schedstat counts;
	uint64_t first_cpu_ns;

	bool blocked;
	struct task_syscall call;
	/* Where a Python thread was when its probe came. That wait is reported with Python's own.
	 */
	uint64_t early_stack_pointer;
	uint32_t resource; /* of the wait or spin that is open, or 0 */
	uint32_t stack;
	bool over;         /* that wait has ended, but stands for the thread until the next look */
	uint64_t piece_at; /* when it was last begun anew, being over */
	struct owned_futex *futex;
	int owner; /* of that, when the wait was found */

	struct stack_sampler *stack_sampler;
	uint32_t spin, spin_stack; /* the resource that its last sample found it spinning for */

	struct long_call long_call; /* of one of Erlang's schedulers */
};

struct sampler {
	struct tasks *tasks;
	struct catalog *catalog;
	struct perf *perf;
	struct native_stacks *stacks;
	struct python_knowledge python;
	struct descriptors *descriptors;
	struct owned_futexes *futexes;
	GHashTable *threads;     /* by id in the catalog */
	GQueue line;             /* the same, the next to be looked at first */
	GHashTable *urgent;      /* those in a wait that is not idle */
	GPtrArray *with_samples; /* those that have a stack_sampler */
	uint64_t period, now, perf_due;
	unsigned share;
	int64_t credit; /* CPU time that may yet be spent */
	bool coarse;
};

void sampled_look(struct sampler *sampler, struct sampled_thread *thread, const struct task *task);
/* Whether it has since its last look. `counts` gets the present ones, and may be its own. */
bool sampled_has_run(const struct sampled_thread *thread, struct task_schedstat *counts);
bool sampled_may_have_probe(const struct sampler *sampler, const struct sampled_thread *thread);
/* Sets `due` for a thread that is still blocked. */
void sampled_put_off(const struct sampler *sampler, struct sampled_thread *thread);

/* These are about its open wait. */
void sampled_emit(struct sampler *sampler, const struct sampled_thread *thread,
                  enum event_kind kind, uint64_t value);
void sampled_check_owner(struct sampler *sampler, const struct sampled_thread *thread);
void sampled_end_wait(struct sampler *sampler, struct sampled_thread *thread);

void sampled_stop_samples(struct sampler *sampler, struct sampled_thread *thread);
