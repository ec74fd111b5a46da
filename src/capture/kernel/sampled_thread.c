#include "capture/kernel/sampled_thread.h"

#include <errno.h>
#include <unistd.h>

#include "capture/native/runtimes.h"

/* A thread gets perf's samples once it has run this long, and loses them after a pause. */
#define BUSY_AFTER (2 * NS_PER_MS)
#define QUIET_AFTER NS_PER_S

enum {
	PAUSE_SHARE = 16, /* of the wait so far, which bounds the error in its length */
	STACK_SAMPLERS_MAX = 64,
};

void sampled_emit(struct sampler *sampler, const struct sampled_thread *thread,
                  enum event_kind kind, uint64_t value)
{
	tasks_emit_about(sampler->tasks, kind, thread->id, thread->resource, sampler->now, value);
}

void sampled_end_wait(struct sampler *sampler, struct sampled_thread *thread)
{
	if (thread->resource)
		sampled_emit(sampler, thread, EVENT_WOKEN,
		             thread->futex ? owned_futex_leave(sampler->futexes, thread->futex,
		                                               sampler->now)
		                           : 0);
	thread->resource = 0;
	thread->futex = NULL;
	thread->owner = 0;
	thread->blocked = thread->over = false;
	g_hash_table_remove(sampler->urgent, thread);
}

bool sampled_may_have_probe(const struct sampler *sampler, const struct sampled_thread *thread)
{
	return thread->recorded || sampler->now < thread->probe_due;
}

static bool runs_python(const struct sampler *sampler, const struct sampled_thread *thread)
{
	return thread->recorded &&
	       (thread->seen_in_python ||
	        sampler->python.runs_python(sampler->python.context, thread->id));
}

/* It may be named again long after its sample. */
static void keep_spin_stack(struct sampler *sampler, struct sampled_thread *thread, uint32_t stack)
{
	catalog_pin_stack(sampler->catalog, thread->spin_stack, false);
	catalog_pin_stack(sampler->catalog, thread->spin_stack = stack, true);
}

void sampled_stop_samples(struct sampler *sampler, struct sampled_thread *thread)
{
	if (thread->stack_sampler)
		g_ptr_array_remove_fast(sampler->with_samples, thread);
	g_clear_pointer(&thread->stack_sampler, stack_sampler_destroy);
	thread->first_cpu_ns = thread->counts.running_ns;
	thread->spin = 0;
	keep_spin_stack(sampler, thread, 0);
}

static void start_samples(struct sampler *sampler, struct sampled_thread *thread)
{
	if (!sampler->perf || sampler->now < sampler->perf_due ||
	    thread->counts.running_ns < thread->first_cpu_ns + BUSY_AFTER ||
	    (int)sampler->with_samples->len >= MIN(STACK_SAMPLERS_MAX, getdtablesize() / 16) ||
	    !perf_is_ready(sampler->perf, 0))
		return;
	thread->stack_sampler = stack_sampler_create(thread->tid);
	if (thread->stack_sampler)
		g_ptr_array_add(sampler->with_samples, thread);
	else if (errno != ESRCH)
		sampler->perf_due = sampler->now + LONGEST_PAUSE;
}

/* `before` is what its counters read at the last look. */
static void tend_samples(struct sampler *sampler, struct sampled_thread *thread,
                         const struct task_schedstat *before)
{
	/* A little under the time between looks, so that each finds a sample of a busy thread. */
	uint64_t period = sampler->period * 61 / 100;
	const struct task_schedstat gain = { .running_ns =
		                                     thread->counts.running_ns - before->running_ns,
		                             .slices = thread->counts.slices - before->slices };

	if (sampler->now > thread->ran_at + QUIET_AFTER || runs_python(sampler, thread))
		sampled_stop_samples(sampler, thread);
	else if (!thread->stack_sampler)
		start_samples(sampler, thread);
	if (thread->stack_sampler)
		stack_sampler_pace(thread->stack_sampler, period, &gain,
		                   sampler->now - thread->looked_at, sampler->now);
}

/* A thread gets its name a moment after it starts. */
static void follow_erlang(struct sampler *sampler, struct sampled_thread *thread)
{
	if (!thread->long_call.erlang)
		thread->long_call =
			(struct long_call){ sampler->tasks,
			                    erlang_thread_create(sampler->stacks, sampler->catalog,
			                                         thread->id),
			                    .thread = thread->id };
	long_call_check(&thread->long_call, thread->counts.running_ns, sampler->now);
}

/* Fills in `wait` if the scheduler waits inside the virtual machine. */
static uint32_t scheduler_stack(struct sampler *sampler, struct sampled_thread *thread,
                                const struct native_trace *trace, bool blocked,
                                struct resource_entry *wait)
{
	struct erlang_thread *erlang = thread->long_call.erlang;

	return erlang_waits_for(erlang, trace, blocked, wait)
	               ? erlang_stack(erlang, trace)
	               : long_call_stack(&thread->long_call, trace, blocked, sampler->now);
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
	if (sampled_may_have_probe(sampler, thread)) {
		thread->seen_in_python = runtime_python_boundary(trace).found;
		/* The interpreter may be in the part of the stack that the sample lacks. */
		if (thread->seen_in_python || (thread->recorded && !trace->whole))
			return thread->spin = 0;
	}

	struct resource_entry spin = { task->process->id, RESOURCE_SAMPLED, RESOURCE_SPIN,
		                       .type = runtime_spinning(trace, thread->tid) };
	uint32_t stack = thread->long_call.erlang
	                         ? scheduler_stack(sampler, thread, trace, false, &spin)
	                         : native_stack(sampler->stacks, trace->count, 0);
	/* Erlang's waits for locks are brief, so each sample has found another. */
	if (spin.kind == RESOURCE_MUTEX)
		sampled_end_wait(sampler, thread);
	keep_spin_stack(sampler, thread, spin.type ? stack : 0);
	thread->spin = spin.type ? catalog_intern(sampler->catalog, TABLE_RESOURCE, &spin) : 0;
	return spin.type ? 0 : stack;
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
	if (sampled_may_have_probe(sampler, thread))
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
	/* Erlang's helpers read pipes of their own while they have nothing to do. */
	if (call.kind == RESOURCE_PIPE &&
	    thread_in_erlang(sampler->catalog, thread->id).role == BEAM_HELPER)
		call.kind = RESOURCE_POLL;

	uint32_t stack = in_python ? sampler->python.stack(sampler->python.context, thread->id) : 0;
	/* Where no memory can be read, only the probe's records tell a Python thread. */
	bool undecided = trace->count <= 1 && sampled_may_have_probe(sampler, thread);
	/* The kernel tells of a new thread before its probe's records are read. */
	if ((in_python || undecided) && !stack && sampler->now < thread->ran_at + PROBE_DELAY) {
		thread->blocked = false;
		return;
	}
	/* A stack that moved while it was read may be nonsense, but the call was real. */
	struct resource_entry inner = { task->process->id, .flags = RESOURCE_SAMPLED };
	if (!procfs_still_in(thread->pid, thread->tid, &thread->call))
		stack = 0;
	else if (thread->long_call.erlang)
		stack = scheduler_stack(sampler, thread, trace, true, &inner);
	else
		stack = native_stack(sampler->stacks, stack ? python.frames : trace->count, stack);
	thread->futex = owned_futex_enter(sampler->futexes, task, &call);
	thread->resource = thread->futex ? owned_futex_resource(thread->futex)
	                   : inner.type
	                           ? catalog_intern(sampler->catalog, TABLE_RESOURCE, &inner)
	                           : blocked_call_resource(&call, sampler->catalog,
	                                                   task->process->id, RESOURCE_SAMPLED);
	if (!thread->resource)
		return;
	thread->stack = stack;
	if (!catalog_traits(sampler->catalog, thread->resource)->idle)
		g_hash_table_add(sampler->urgent, thread);
	sampled_emit(sampler, thread, found ? EVENT_WAITING : EVENT_WAIT, found ? 0 : stack);
	if (found)
		sampled_emit(sampler, thread, EVENT_WAIT_STACK, stack);
	if (thread->futex)
		owned_futex_seen(sampler->futexes, thread->futex, thread->owner = call.owner,
		                 sampler->now);
}

/* A lock can pass from hand to hand while one of its waiters sleeps on. */
void sampled_check_owner(struct sampler *sampler, const struct sampled_thread *thread)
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
		sampled_end_wait(sampler, thread);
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
		sampled_emit(sampler, thread, EVENT_SPIN, thread->spin_stack);
	}
}

bool sampled_has_run(const struct sampled_thread *thread, struct task_schedstat *counts)
{
	struct task_schedstat before = thread->counts;

	return !procfs_schedstat(thread->pid, thread->tid, counts) ||
	       before.slices != counts->slices || before.running_ns != counts->running_ns;
}

void sampled_put_off(const struct sampler *sampler, struct sampled_thread *thread)
{
	thread->due =
		sampler->now + MIN((sampler->now - thread->ran_at) / PAUSE_SHARE, LONGEST_PAUSE);
}

void sampled_look(struct sampler *sampler, struct sampled_thread *thread, const struct task *task)
{
	struct task_schedstat before = thread->counts;
	bool recorded = sampler->python.records(sampler->python.context, thread->pid);
	bool ran = sampled_has_run(thread, &thread->counts) || !thread->looked;
	bool found = thread->attached || (!thread->looked && task->old);
	/* With the probe comes the Python stack. */
	bool stale = found || !thread->blocked || recorded != thread->recorded;

	if (!thread->looked && task->old)
		thread->first_cpu_ns = (before = thread->counts).running_ns;
	thread->recorded = recorded;
	if (ran)
		thread->ran_at = sampler->now;
	if (ran || stale) {
		follow_erlang(sampler, thread);
		read_state(sampler, thread, task, found);
		if (thread->long_call.erlang && thread->spin)
			tasks_emit_about(sampler->tasks, EVENT_SPIN_TIME, thread->id, thread->spin,
			                 sampler->now,
			                 thread->counts.running_ns - before.running_ns);
	} else if (thread->futex) {
		sampled_check_owner(sampler, thread);
	}
	tend_samples(sampler, thread, &before);
	if (thread->blocked)
		sampled_put_off(sampler, thread);
	thread->looked = true;
	thread->attached = false;
	thread->looked_at = sampler->now;
}
