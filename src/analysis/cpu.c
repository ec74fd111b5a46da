#include "analysis/cpu.h"

#define READING_MAX (86400 * NS_PER_S)

struct live_thread {
	struct held_time held;
	struct crowd_member member;
	uint64_t cpu_ns; /* of a reading whose run-queue time is yet to come */
};

struct process_notes {
	uint64_t throttled_ns, stopped_until;
	uint32_t affinity; /* of its thread that was read last */
};

struct cpu_state {
	account_sink *sink;
	GHashTable *threads; /* of live_thread, by id */
	GArray *processes;   /* of process_notes; entry 0 has each cgroup's throttling once */
	struct crowds *crowds;
	bool any_stop;
};

void cpu_create(struct analysis *analysis, account_sink *sink)
{
	struct cpu_state *state = analysis->cpu_state = g_new0(struct cpu_state, 1);

	state->sink = sink;
	state->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	state->processes = id_array_new(struct process_notes);
	state->crowds = crowds_create();
}

void cpu_destroy(struct analysis *analysis)
{
	struct cpu_state *state = analysis->cpu_state;

	g_hash_table_unref(state->threads);
	g_array_unref(state->processes);
	crowds_destroy(state->crowds);
	g_free(state);
}

static struct live_thread *live_thread(struct analysis *analysis, uint32_t id)
{
	GHashTable *threads = analysis->cpu_state->threads;
	struct live_thread *thread = g_hash_table_lookup(threads, GUINT_TO_POINTER(id));

	if (!thread) {
		thread = g_new0(struct live_thread, 1);
		thread->held.thread = id;
		g_hash_table_insert(threads, GUINT_TO_POINTER(id), thread);
	}
	return thread;
}

static struct process_notes *process_of(const struct analysis *analysis, uint32_t thread)
{
	uint32_t process = catalog_thread(analysis->catalog, thread)->process;
	return id_array_at(analysis->cpu_state->processes, struct process_notes, process);
}

static struct held_context context_of(struct analysis *analysis, uint32_t thread)
{
	const struct process_notes *process = process_of(analysis, thread);
	const struct crowd *crowd = crowds_find(analysis->cpu_state->crowds, process->affinity);

	return (struct held_context){ analysis, analysis->cpu_state->sink, process->throttled_ns,
		                      process->stopped_until, crowd && crowd->is_crowded };
}

void cpu_seen_on(struct analysis *analysis, uint32_t id, uint32_t cpu)
{
	struct thread_figures *thread = THREAD_FIGURES(id);
	guint at = 0;

	if (cpu < 64 && thread->low_cpus >> cpu & 1)
		return;
	thread->low_cpus |= cpu < 64 ? UINT64_C(1) << cpu : 0;
	if (!thread->cpus)
		thread->cpus = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	while (at < thread->cpus->len && g_array_index(thread->cpus, uint32_t, at) < cpu)
		at++;
	if (at == thread->cpus->len || g_array_index(thread->cpus, uint32_t, at) != cpu)
		g_array_insert_val(thread->cpus, at, cpu);
}

void cpu_span(struct analysis *analysis, const struct span *span)
{
	struct held_context context = context_of(analysis, span->thread);

	THREAD_FIGURES(span->thread)->has_switches |= span->kind != SPAN_COLLECT;
	if (span->kind == SPAN_RUN)
		cpu_seen_on(analysis, span->thread, span->cpu);
	if (span->kind != SPAN_RUNNABLE)
		held_time_span(&live_thread(analysis, span->thread)->held, &context, span);
}

void cpu_hold(struct analysis *analysis, const struct span *hold)
{
	struct held_context context = context_of(analysis, hold->thread);

	held_time_hold(&live_thread(analysis, hold->thread)->held, &context, hold);
}

static void count_reading(struct analysis *analysis, const struct event *event,
                          uint64_t runqueue_ns)
{
	struct live_thread *thread = live_thread(analysis, event->thread);
	struct held_context context = context_of(analysis, event->thread);
	struct reading reading = { thread->cpu_ns, runqueue_ns };
	uint32_t affinity = THREAD_FIGURES(event->thread)->affinity;

	thread->cpu_ns = 0;
	held_time_read(&thread->held, &context, reading, event->time);
	/* A thread that ended before its CPUs were asked for had most likely inherited them. */
	if (affinity)
		process_of(analysis, event->thread)->affinity = affinity;
	crowds_read(analysis->cpu_state->crowds, analysis,
	            process_of(analysis, event->thread)->affinity, &thread->member, reading,
	            event->time);
}

void cpu_event(struct analysis *analysis, const struct event *event)
{
	struct thread_figures *thread = THREAD_FIGURES(event->thread);
	/* A damaged trace may claim any amount, and these are multiplied as doubles. */
	uint64_t ns = MIN(event->value, READING_MAX);

	switch (event->kind) {
	case EVENT_CPU_TIME:
		thread->has_cpu_time = true;
		thread->cpu_ns += ns;
		live_thread(analysis, event->thread)->cpu_ns = ns;
		break;
	case EVENT_RUNQUEUE_TIME:
		thread->has_runqueue = true;
		thread->runqueue_ns += ns;
		count_reading(analysis, event, ns);
		break;
	case EVENT_MIGRATIONS:
		thread->migrations += event->value;
		break;
	case EVENT_SEEN_ON:
		cpu_seen_on(analysis, event->thread, event->value);
		live_thread(analysis, event->thread)->member.cpu = event->value + 1;
		break;
	case EVENT_AFFINITY:
		thread->affinity = event->value;
		break;
	case EVENT_THROTTLED:
		process_of(analysis, event->thread)->throttled_ns += event->value;
		break;
	case EVENT_THREAD_START:
		live_thread(analysis, event->thread)->held.held_at_read = thread->holds.sum;
		break;
	case EVENT_CPU_LOAD:
		crowds_load(analysis->cpu_state->crowds, analysis, event);
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
	case EVENT_WOKEN:
		analysis->cpu_state->any_stop = true;
		process_of(analysis, event->thread)->stopped_until =
			event->kind == EVENT_WOKEN ? event->time : UINT64_MAX;
		break;
	default:
		break;
	}
}

void cpu_thread_end(struct analysis *analysis, uint32_t id)
{
	struct held_context context = context_of(analysis, id);

	held_time_finish(&live_thread(analysis, id)->held, &context);
	g_hash_table_remove(analysis->cpu_state->threads, GUINT_TO_POINTER(id));
}

/* A thread stopped by a quota looks pre-empted; the group's own count says how much of it was. */
static void share_throttling(struct analysis *analysis)
{
	g_autoptr(GArray) preempted = id_array_new(uint64_t);

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		*id_array_at(preempted, uint64_t, THREAD_FIGURES(id)->gil) +=
			THREAD_FIGURES(id)->held_preempted_ns;
	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		struct thread_figures *thread = THREAD_FIGURES(id);
		uint64_t throttled = cpu_throttled_ns(analysis, id);
		uint64_t total = *id_array_at(preempted, uint64_t, thread->gil);
		uint64_t own = thread->held_preempted_ns;

		thread->held_throttled_ns =
			throttled >= total ? own
					   : MIN(own, (uint64_t)((double)own * throttled / total));
		thread->held_preempted_ns -= thread->held_throttled_ns;
	}
}

void cpu_finish(struct analysis *analysis)
{
	struct cpu_state *state = analysis->cpu_state;
	g_autoptr(GList) ids = g_hash_table_get_keys(state->threads);

	for (GList *id = ids; id; id = id->next)
		cpu_thread_end(analysis, GPOINTER_TO_UINT(id->data));
	share_throttling(analysis);
	crowds_finish(state->crowds, analysis);
	/* Version-1 traces have only each process's count, so the largest stands for them all. */
	for (guint id = 0; id < state->processes->len; id++)
		analysis->throttled_ns =
			MAX(analysis->throttled_ns,
		            g_array_index(state->processes, struct process_notes, id).throttled_ns);
}

uint64_t cpu_throttled_ns(const struct analysis *analysis, uint32_t thread)
{
	return process_of(analysis, thread)->throttled_ns;
}

bool cpu_was_stopped(const struct analysis *analysis, uint32_t thread, uint64_t since)
{
	return analysis->cpu_state->any_stop && process_of(analysis, thread)->stopped_until > since;
}

const struct crowds *cpu_crowds(const struct analysis *analysis)
{
	return analysis->cpu_state->crowds;
}
