#include "capture/kernel/sampler.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/kernel/owned_futexes.h"
#include "capture/kernel/stack_sampler.h"
#include "capture/native/runtimes.h"

#define CREDIT_MAX ((int64_t)(20 * NS_PER_MS))
/* The rings are not drained meanwhile, so one poll takes no more CPU time, or time, than this. */
#define POLL_COST_MAX ((int64_t)(2 * NS_PER_MS))
#define POLL_TIME_MAX (50 * NS_PER_MS)
/* Reading a library takes longer, but happens once, and must not blind the seconds that follow. */
#define LOOK_COST_MAX (300 * NS_PER_US)
/* A thread that stays blocked is looked at ever less often, but at least this often. */
#define LONGEST_PAUSE NS_PER_S
/* A timer costs a sampled thread up to 2.5 us a switch. This keeps that to 0.5% of its time. */
#define REST_A_SWITCH (500 * NS_PER_US)
#define LONGEST_REST (2 * NS_PER_S)
/* A thread gets perf's samples once it has run this long, and loses them after a pause. */
#define BUSY_AFTER (2 * NS_PER_MS)
#define QUIET_AFTER NS_PER_S
#define PROBE_DELAY (200 * NS_PER_MS)

enum {
	PAUSE_SHARE = 16, /* of the wait so far, which bounds the error in its length */
	STACK_SAMPLERS_MAX = 64,
};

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
	struct owned_futex *futex;

	struct stack_sampler *stack_sampler;
	uint64_t rest_until;
	bool resting;
	uint32_t spin, spin_stack; /* the resource that its last sample found it spinning for */
};

struct sampler {
	struct tasks *tasks;
	struct catalog *catalog;
	struct perf *perf;
	struct native_stacks *stacks;
	struct python_knowledge python;
	struct descriptors *descriptors;
	struct owned_futexes *futexes;
	GHashTable *threads; /* by id in the catalog */
	GQueue line;         /* the same, the next to be looked at first */
	int stack_samplers;
	uint64_t period, now, perf_due;
	unsigned share;
	int64_t credit;
};

static void thread_destroy(void *pointer)
{
	struct sampled_thread *thread = pointer;

	g_clear_pointer(&thread->stack_sampler, stack_sampler_destroy);
	g_free(thread);
}

struct sampler *sampler_create(struct tasks *tasks, struct perf *perf, struct native_stacks *stacks,
                               const struct python_knowledge *python)
{
	struct sampler *sampler = g_new(struct sampler, 1);

	*sampler = (struct sampler){
		.tasks = tasks,
		.catalog = task_ids_catalog(tasks->task_ids),
		.perf = perf,
		.stacks = stacks,
		.python = *python,
		.descriptors = descriptors_create(),
		.futexes = owned_futexes_create(tasks),
		.threads = g_hash_table_new_full(NULL, NULL, NULL, thread_destroy),
		.credit = CREDIT_MAX,
	};
	return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
	g_hash_table_unref(sampler->threads);
	owned_futexes_destroy(sampler->futexes);
	descriptors_destroy(sampler->descriptors);
	g_free(sampler);
}

void sampler_set_pace(struct sampler *sampler, uint64_t period, unsigned share)
{
	sampler->period = period;
	sampler->share = share;
}

static void emit(struct sampler *sampler, const struct sampled_thread *thread, enum event_kind kind,
                 uint64_t value)
{
	tasks_emit_about(sampler->tasks, kind, thread->id, thread->resource, sampler->now, value);
}

static void end_wait(struct sampler *sampler, struct sampled_thread *thread)
{
	if (thread->resource)
		emit(sampler, thread, EVENT_WOKEN,
		     thread->futex
		             ? owned_futex_leave(sampler->futexes, thread->futex, sampler->now)
		             : 0);
	thread->resource = 0;
	thread->futex = NULL;
	thread->blocked = false;
}

/* A probe makes itself known a poll or two after it starts to record. */
static bool may_have_probe(const struct sampler *sampler, const struct sampled_thread *thread)
{
	return thread->recorded || sampler->now < thread->probe_due;
}

static bool runs_python(const struct sampler *sampler, const struct sampled_thread *thread)
{
	return thread->recorded &&
	       (thread->seen_in_python ||
	        sampler->python.runs_python(sampler->python.context, thread->id));
}

static void stop_samples(struct sampler *sampler, struct sampled_thread *thread)
{
	sampler->stack_samplers -= !!thread->stack_sampler;
	g_clear_pointer(&thread->stack_sampler, stack_sampler_destroy);
	thread->first_cpu_ns = thread->counts.running_ns;
	thread->spin = 0;
}

static void start_samples(struct sampler *sampler, struct sampled_thread *thread)
{
	if (!sampler->perf || sampler->now < sampler->perf_due ||
	    thread->counts.running_ns < thread->first_cpu_ns + BUSY_AFTER ||
	    sampler->stack_samplers >= MIN(STACK_SAMPLERS_MAX, getdtablesize() / 16) ||
	    !perf_is_ready(sampler->perf, 0))
		return;
	/* A little under the time between looks, so that each finds a sample of a busy thread. */
	thread->stack_sampler = stack_sampler_create(thread->tid, sampler->period * 61 / 100);
	thread->resting = false;
	if (thread->stack_sampler)
		sampler->stack_samplers++;
	else if (errno != ESRCH)
		sampler->perf_due = sampler->now + LONGEST_PAUSE;
}

/* `switches`: how often it was put on a CPU since the last look. */
static void tend_samples(struct sampler *sampler, struct sampled_thread *thread, uint64_t switches)
{
	uint64_t now = sampler->now, rest = MIN(switches * REST_A_SWITCH, LONGEST_REST);

	if (now > thread->ran_at + QUIET_AFTER || runs_python(sampler, thread)) {
		stop_samples(sampler, thread);
	} else if (!thread->stack_sampler) {
		start_samples(sampler, thread);
	} else {
		if (!thread->resting)
			thread->rest_until = thread->looked_at + rest;
		thread->resting = now < thread->rest_until && rest > now - thread->looked_at;
		stack_sampler_switch(thread->stack_sampler, !thread->resting);
	}
}

/* Returns the stack of a new sample in which it did work, or 0. */
static uint32_t take_sample(struct sampler *sampler, struct sampled_thread *thread,
                            const struct task *task)
{
	struct unwind_start start;

	if (!thread->stack_sampler || !stack_sampler_take(thread->stack_sampler, &start))
		return 0;

	const struct native_trace *trace =
		native_trace_from(sampler->stacks, thread->pid, &start, sampler->now);
	if (may_have_probe(sampler, thread)) {
		thread->seen_in_python = runtime_python_boundary(trace).found;
		/* The interpreter may be in the part of the stack that the sample lacks. */
		if (thread->seen_in_python || (thread->recorded && !trace->whole))
			return thread->spin = 0;
	}

	struct resource_entry spin = { task->process->id, RESOURCE_SAMPLED, RESOURCE_SPIN,
		                       .type = runtime_spinning(trace, thread->tid) };
	thread->spin_stack = native_stack(sampler->stacks, trace->count, 0);
	thread->spin = spin.type ? catalog_intern(sampler->catalog, TABLE_RESOURCE, &spin) : 0;
	return spin.type ? 0 : thread->spin_stack;
}

/* The probe reports what passes through its hooks, and the interpreter's futexes are its own. */
static bool is_probes_wait(const struct sampled_thread *thread, struct python_boundary python)
{
	return python.hooked ||
	       (python.direct && blocked_call_is_futex(thread->pid, thread->tid, &thread->call));
}

/* `found`: the wait began before the recording. */
static void begin_wait(struct sampler *sampler, struct sampled_thread *thread,
                       const struct task *task, bool found)
{
	const struct native_trace *trace = native_trace_blocked(
		sampler->stacks, thread->pid, thread->tid, &thread->call, sampler->now);
	struct python_boundary python = { 0 };
	struct blocked_call call;

	thread->blocked = true;
	if (may_have_probe(sampler, thread))
		python = runtime_python_boundary(trace);
	bool in_python = python.found || runs_python(sampler, thread);
	if (in_python && is_probes_wait(thread, python))
		return;
	blocked_call_identify(sampler->descriptors, thread->pid, thread->tid, &thread->call, &call);
	/* A hook may hide in the part of a stack that could not be read, but none takes a mutex. */
	bool doubtful = !python.found || thread->call.stack_pointer == thread->early_stack_pointer;
	if (call.kind == RESOURCE_KINDS || (in_python && doubtful && call.kind != RESOURCE_MUTEX))
		return;
	runtime_describe_wait(sampler->stacks, trace, &call);

	uint32_t stack = in_python ? sampler->python.stack(sampler->python.context, thread->id) : 0;
	/* The kernel tells of a new thread before its probe's records are read. */
	if (in_python && !stack && sampler->now < thread->ran_at + PROBE_DELAY) {
		thread->blocked = false;
		return;
	}
	/* A stack that moved while it was read may be nonsense, but the call was real. */
	stack = procfs_still_in(thread->pid, thread->tid, &thread->call)
	                ? native_stack(sampler->stacks, stack ? python.frames : trace->count, stack)
	                : 0;
	thread->futex = owned_futex_enter(sampler->futexes, task, &call);
	thread->resource = thread->futex
	                           ? owned_futex_resource(thread->futex)
	                           : blocked_call_resource(&call, sampler->catalog,
	                                                   task->process->id, RESOURCE_SAMPLED);
	if (!thread->resource)
		return;
	emit(sampler, thread, found ? EVENT_WAITING : EVENT_WAIT, found ? 0 : stack);
	if (found)
		emit(sampler, thread, EVENT_WAIT_STACK, stack);
	if (thread->futex)
		owned_futex_seen(sampler->futexes, thread->futex, call.owner, sampler->now);
}

/* A lock can pass from hand to hand while one of its waiters sleeps on. */
static void check_owner(struct sampler *sampler, const struct sampled_thread *thread)
{
	struct blocked_call call;

	blocked_call_identify(sampler->descriptors, thread->pid, thread->tid, &thread->call, &call);
	owned_futex_seen(sampler->futexes, thread->futex, call.owner, sampler->now);
}

static void note_refusal(struct sampler *sampler, const struct task *task)
{
	if (!sampler->python.records(sampler->python.context, task->process->pid))
		catalog_note(
			sampler->catalog,
			"What some threads waited for was not seen, since treadle may not trace "
			"their process. Run treadle as root, or with CAP_SYS_PTRACE.");
}

/* Having run, it is in another wait than before, if in any. */
static void read_state(struct sampler *sampler, struct sampled_thread *thread,
                       const struct task *task, bool found)
{
	bool blocked = procfs_syscall(thread->pid, thread->tid, &thread->call);
	bool refused = !blocked && (errno == EPERM || errno == EACCES);
	uint32_t sample = take_sample(sampler, thread, task);

	if (blocked || thread->blocked || thread->resource != thread->spin)
		end_wait(sampler, thread);
	if (sample)
		tasks_emit(sampler->tasks, EVENT_SAMPLE, thread->id, sampler->now, sample);
	if (found && blocked)
		thread->early_stack_pointer = thread->call.stack_pointer;
	if (blocked) {
		begin_wait(sampler, thread, task, found);
	} else if (refused) {
		/* A process is out of reach for a moment as it changes user or ends. */
		if (sampler->now > task->process->seen + LONGEST_PAUSE / 4 && thread->due)
			note_refusal(sampler, task);
		thread->due = sampler->now + LONGEST_PAUSE / 2;
	} else if (thread->spin && !thread->resource) {
		thread->resource = thread->spin;
		emit(sampler, thread, EVENT_SPIN, thread->spin_stack);
	}
}

static void look(struct sampler *sampler, struct sampled_thread *thread, const struct task *task)
{
	struct task_schedstat before = thread->counts;
	bool recorded = sampler->python.records(sampler->python.context, thread->pid);
	bool counted = procfs_schedstat(thread->pid, thread->tid, &thread->counts);
	bool ran = !counted || !thread->looked || before.slices != thread->counts.slices ||
	           before.running_ns != thread->counts.running_ns;
	bool found = thread->attached || (!thread->looked && task->old);
	/* With the probe comes the Python stack. */
	bool stale = found || !thread->blocked || recorded != thread->recorded;

	if (!thread->looked && task->old)
		thread->first_cpu_ns = (before = thread->counts).running_ns;
	thread->recorded = recorded;
	if (ran)
		thread->ran_at = sampler->now;
	if (ran || stale)
		read_state(sampler, thread, task, found);
	else if (thread->futex)
		check_owner(sampler, thread);
	tend_samples(sampler, thread, thread->counts.slices - before.slices);
	if (thread->blocked)
		thread->due = sampler->now +
		              MIN((sampler->now - thread->ran_at) / PAUSE_SHARE, LONGEST_PAUSE);
	thread->looked = true;
	thread->attached = false;
	thread->looked_at = sampler->now;
}

static bool is_due(const struct sampler *sampler, const struct sampled_thread *thread,
                   const struct task *task)
{
	if (thread->attached || (!thread->recorded && may_have_probe(sampler, thread)))
		return true;
	/* Switch records, where there are any, say whether it has stirred. */
	if (thread->blocked && task->place != PLACE_UNKNOWN && task->placed_at >= thread->looked_at)
		return true;
	if (thread->blocked && task->place == PLACE_ASLEEP && !thread->futex)
		return sampler->now >= thread->looked_at + LONGEST_PAUSE;
	return sampler->now >= thread->due;
}

static void remove_thread(struct sampler *sampler, struct sampled_thread *thread)
{
	/* Its end has ended its wait. */
	if (thread->futex)
		owned_futex_leave(sampler->futexes, thread->futex, sampler->now);
	stop_samples(sampler, thread);
	g_hash_table_remove(sampler->threads, GUINT_TO_POINTER(thread->id));
}

static void add_new_threads(struct sampler *sampler)
{
	for (const GList *link = sampler->tasks->busy.head; link; link = link->next) {
		const struct task *task = link->data;

		if (task->ended ||
		    g_hash_table_contains(sampler->threads, GUINT_TO_POINTER(task->id)))
			continue;
		struct sampled_thread *thread = g_new0(struct sampled_thread, 1);
		*thread = (struct sampled_thread){ task->process->pid, task->tid, task->id,
			                           .link.data = thread,
			                           .probe_due = task->process->seen + PROBE_DELAY };
		g_hash_table_insert(sampler->threads, GUINT_TO_POINTER(task->id), thread);
		g_queue_push_tail_link(&sampler->line, &thread->link);
	}
}

void sampler_poll(struct sampler *sampler, uint64_t now)
{
	sampler->credit += (int64_t)((now - sampler->now) / sampler->share);
	sampler->credit = MIN(sampler->credit, CREDIT_MAX);
	sampler->now = now;
	if (sampler->credit <= 0)
		return;

	uint64_t deadline = monotonic_ns() + POLL_TIME_MAX, spent = thread_cpu_ns();
	int64_t floor = MAX(sampler->credit - POLL_COST_MAX, 0);
	add_new_threads(sampler);
	for (guint left = sampler->line.length; left && sampler->credit > floor; left--) {
		struct sampled_thread *thread = g_queue_pop_head_link(&sampler->line)->data;
		const struct task *task = task_find(sampler->tasks, thread->tid);

		if (!task || task->ended || task->id != thread->id) {
			remove_thread(sampler, thread);
			continue;
		}
		g_queue_push_tail_link(&sampler->line, &thread->link);
		if (!is_due(sampler, thread, task))
			continue;
		look(sampler, thread, task);

		uint64_t before = spent;
		spent = thread_cpu_ns();
		sampler->credit -= (int64_t)MIN(spent - before, LOOK_COST_MAX);
		if (monotonic_ns() > deadline)
			break;
	}
	sampler->credit -= (int64_t)(thread_cpu_ns() - spent);
	owned_futexes_retire(sampler->futexes, now);
}

void sampler_attached(struct sampler *sampler, int pid)
{
	for (const GList *link = sampler->line.head; link; link = link->next) {
		struct sampled_thread *thread = link->data;
		const struct task *task = task_find(sampler->tasks, thread->tid);

		if (thread->pid != pid || !task || task->ended || task->id != thread->id)
			continue;
		end_wait(sampler, thread);
		thread->attached = true;
		thread->probe_due = sampler->now + PROBE_DELAY;
	}
}

void sampler_forget(struct sampler *sampler, uint64_t before)
{
	owned_futexes_forget(sampler->futexes, before);
}
