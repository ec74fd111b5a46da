#include "analysis/state.h"

struct cpu_state {
	GArray *throttled; /* of uint64_t, by thread */
};

void cpu_create(struct analysis *analysis)
{
	analysis->state->cpu = g_new(struct cpu_state, 1);
	analysis->state->cpu->throttled = id_array_new(uint64_t);
}

void cpu_destroy(struct analysis *analysis)
{
	g_array_unref(analysis->state->cpu->throttled);
	g_free(analysis->state->cpu);
}

void cpu_seen_on(struct analysis *analysis, uint32_t id, uint32_t cpu)
{
	struct thread_figures *thread = THREAD_FIGURES(id);
	guint at = 0;

	if (!thread->cpus)
		thread->cpus = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	while (at < thread->cpus->len && g_array_index(thread->cpus, uint32_t, at) < cpu)
		at++;
	if (at == thread->cpus->len || g_array_index(thread->cpus, uint32_t, at) != cpu)
		g_array_insert_val(thread->cpus, at, cpu);
}

void cpu_span(struct analysis *analysis, const struct span *span)
{
	struct thread_figures *thread = THREAD_FIGURES(span->thread);
	uint64_t length = span->end - span->start;

	thread->has_switches = true;
	if (span->kind == SPAN_RUN)
		cpu_seen_on(analysis, span->thread, span->cpu);
	if (span->kind == SPAN_HELD_OFF_CPU) {
		thread->held_off_cpu_ns += length;
		*(span->flags & SPAN_ASLEEP ? &thread->held_blocked_ns
		                            : &thread->held_preempted_ns) += length;
	}
}

void cpu_event(struct analysis *analysis, const struct event *event)
{
	struct thread_figures *thread = THREAD_FIGURES(event->thread);

	switch (event->kind) {
	case EVENT_CPU_TIME:
		thread->has_cpu_time = true;
		thread->cpu_ns += event->value;
		break;
	case EVENT_RUNQUEUE_TIME:
		thread->has_runqueue = true;
		thread->runqueue_ns += event->value;
		break;
	case EVENT_MIGRATIONS:
		thread->migrations += event->value;
		break;
	case EVENT_SEEN_ON:
		cpu_seen_on(analysis, event->thread, event->value);
		break;
	case EVENT_AFFINITY:
		thread->affinity = event->value;
		break;
	case EVENT_THROTTLED:
		*id_array_at(analysis->state->cpu->throttled, uint64_t, event->thread) +=
			event->value;
		break;
	default:
		break;
	}
}

void cpu_finish(struct analysis *analysis)
{
	GArray *throttled = analysis->state->cpu->throttled;

	for (guint i = 0; i < throttled->len; i++)
		analysis->throttled_ns =
			MAX(analysis->throttled_ns, g_array_index(throttled, uint64_t, i));
}
