#include "capture/kernel/sampler.h"

#include "capture/kernel/sampled_thread.h"

/* It saves up its share of this long, for a burst. */
#define SAVINGS (2 * NS_PER_S)
/* The rings are not drained meanwhile, so one poll takes no more CPU time, or time, than this. */
#define POLL_COST_MAX ((int64_t)(2 * NS_PER_MS))
#define POLL_TIME_MAX (50 * NS_PER_MS)
/* Reading a library takes longer, but happens once, and must not blind the seconds that follow. */
#define LOOK_COST_MAX (300 * NS_PER_US)
/* Well below the length at which one wait is a finding or a stall. */
#define PIECE (30 * NS_PER_MS)
#define COARSE (500 * NS_PER_MS)

enum {
	LATE_AFTER = 3, /* periods */
};

static void thread_destroy(void *pointer)
{
	struct sampled_thread *thread = pointer;

	g_clear_pointer(&thread->stack_sampler, stack_sampler_destroy);
	g_free(thread->long_call.erlang);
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
		.credit = INT32_MAX,
		.with_samples = g_ptr_array_new(),
		.urgent = g_hash_table_new(NULL, NULL),
	};
	return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
	g_ptr_array_unref(sampler->with_samples);
	g_hash_table_unref(sampler->urgent);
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

/* NULL once it has ended. */
static const struct task *task_of(const struct sampler *sampler,
                                  const struct sampled_thread *thread)
{
	const struct task *task = task_find(sampler->tasks, thread->tid);

	return task && !task->ended && task->id == thread->id ? task : NULL;
}

static bool is_due(const struct sampler *sampler, const struct sampled_thread *thread,
                   const struct task *task)
{
	if (thread->attached || thread->over ||
	    (!thread->recorded && sampled_may_have_probe(sampler, thread)))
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
	g_hash_table_remove(sampler->urgent, thread);
	/* Its end has ended its wait. */
	if (thread->futex)
		owned_futex_leave(sampler->futexes, thread->futex, sampler->now);
	sampled_stop_samples(sampler, thread);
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

/*
 * With too many threads for a look at each in every poll, a sample stands for a long time. That
 * keeps totals right, but must not read as one long wait. So one that is over goes on in pieces.
 */
static void follow_up(void *key, void *value, void *context)
{
	struct sampler *sampler = context;
	struct sampled_thread *thread = key;
	struct task_schedstat counts;

	if (thread->looked_at == sampler->now || !task_of(sampler, thread) ||
	    sampler->now < (thread->over ? thread->piece_at + PIECE : thread->due))
		return;
	if (!thread->over) {
		uint64_t spent = thread_cpu_ns();

		thread->over = sampled_has_run(thread, &counts);
		if (!thread->over && thread->futex)
			sampled_check_owner(sampler, thread);
		sampled_put_off(sampler, thread);
		sampler->credit -= (int64_t)(thread_cpu_ns() - spent);
	} else if (sampler->now > thread->looked_at + COARSE && !sampler->coarse) {
		sampler->coarse = true;
		catalog_note(sampler->catalog,
		             "So many threads were busy that each was sampled less than twice a "
		             "second, which makes sampled times coarse. Record for longer.");
	}
	if (thread->over) {
		sampled_emit(sampler, thread, EVENT_WOKEN, 0);
		sampled_emit(sampler, thread, EVENT_WAIT, thread->stack);
		if (thread->futex)
			owned_futex_repeat(sampler->futexes, thread->futex, sampler->now);
		thread->piece_at = sampler->now;
	}
}

/* What an owner does matters now, and may be over by its own turn. */
static void look_with_owner(struct sampler *sampler, struct sampled_thread *thread,
                            const struct task *task)
{
	if (thread->looked_at != sampler->now)
		sampled_look(sampler, thread, task);
	task = thread->owner > 0 ? task_find(sampler->tasks, thread->owner) : NULL;
	thread = task ? g_hash_table_lookup(sampler->threads, GUINT_TO_POINTER(task->id)) : NULL;
	if (thread && !task->ended && thread->looked_at != sampler->now &&
	    is_due(sampler, thread, task))
		sampled_look(sampler, thread, task);
}

static void look_in_turn(struct sampler *sampler)
{
	uint64_t deadline = monotonic_ns() + POLL_TIME_MAX, spent = thread_cpu_ns();
	int64_t floor = MAX(sampler->credit - POLL_COST_MAX, 0);

	add_new_threads(sampler);
	for (guint left = sampler->line.length; left && sampler->credit > floor; left--) {
		struct sampled_thread *thread = g_queue_pop_head_link(&sampler->line)->data;
		const struct task *task = task_of(sampler, thread);

		if (!task) {
			remove_thread(sampler, thread);
			continue;
		}
		g_queue_push_tail_link(&sampler->line, &thread->link);
		if (!is_due(sampler, thread, task))
			continue;
		look_with_owner(sampler, thread, task);

		uint64_t before = spent;
		spent = thread_cpu_ns();
		sampler->credit -= (int64_t)MIN(spent - before, LOOK_COST_MAX);
		if (monotonic_ns() > deadline)
			break;
	}
	sampler->credit -= (int64_t)(thread_cpu_ns() - spent);
}

void sampler_catch_up(struct sampler *sampler, uint64_t now)
{
	g_autoptr(GList) threads = now > sampler->now + LATE_AFTER * sampler->period
	                                   ? g_hash_table_get_keys(sampler->urgent)
	                                   : NULL;
	struct task_schedstat counts;

	for (const GList *each = threads; each; each = each->next) {
		struct sampled_thread *thread = each->data;

		if (task_of(sampler, thread) && sampled_has_run(thread, &counts))
			sampled_end_wait(sampler, thread);
	}
}

void sampler_poll(struct sampler *sampler, uint64_t now)
{
	sampler->credit += (int64_t)((now - sampler->now) / sampler->share);
	sampler->credit = MIN(sampler->credit, (int64_t)(SAVINGS / sampler->share));
	sampler->now = now;
	for (guint i = 0; i < sampler->with_samples->len; i++) {
		struct sampled_thread *thread = sampler->with_samples->pdata[i];

		stack_sampler_end_burst(thread->stack_sampler, now);
	}
	if (sampler->credit > 0)
		look_in_turn(sampler);
	g_hash_table_foreach(sampler->urgent, follow_up, sampler);
	owned_futexes_retire(sampler->futexes, now);
}

void sampler_attached(struct sampler *sampler, int pid)
{
	for (const GList *link = sampler->line.head; link; link = link->next) {
		struct sampled_thread *thread = link->data;

		if (thread->pid != pid || !task_of(sampler, thread))
			continue;
		sampled_end_wait(sampler, thread);
		thread->attached = true;
		thread->probe_due = sampler->now + PROBE_DELAY;
	}
}

void sampler_forget(struct sampler *sampler, uint64_t before)
{
	owned_futexes_forget(sampler->futexes, before);
}
