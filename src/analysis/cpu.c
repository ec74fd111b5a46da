#include "analysis/cpu.h"

#include "topology/cpuset.h"

/* The kernel adds to a running thread's CPU time at each timer tick, at worst this far apart. */
#define TICK ((int64_t)(10 * NS_PER_MS))
/* It adds a wait for a CPU only when that ends, so demand is allowed to arrive this late. */
#define LATENESS ((int64_t)(100 * NS_PER_MS))
/* Counters are too coarse to explain a shorter hold. */
#define EXPLAINABLE (2 * TICK)

/* What a thread's counters gained over some readings. */
struct gain {
	uint64_t cpu_ns, runqueue_ns;
};

struct thread_cpu {
	uint64_t run_ns; /* by switch records */
	struct preemption worst;
	/* Of the hold in progress, and when one of them last grew. */
	uint64_t collect_ns, asleep_ns, preempted_ns, noted_at;

	/* As of its last reading. */
	bool read;
	uint64_t read_at, throttled_at_read, held_ns, held_lately;
	struct gain latest;
	int64_t unexplained;   /* held time beyond its CPU time, not yet counted in `off_ns` */
	uint64_t off_ns;       /* held off the CPU, at least */
	uint64_t queued_ns;    /* run-queue time that may have fallen in a hold */
	struct gain over_hold; /* the readings that its open hold reaches into */
	struct hold_account pending; /* a long hold that the next reading will explain */
	struct gain over_pending;
};

/* The threads that are allowed exactly the same CPUs. */
struct crowd {
	uint32_t width; /* how many CPUs; 0 until known */
	uint64_t counted_at;
	int64_t slack;
	uint64_t excess_ns; /* wanted beyond what those CPUs can give */
};

struct cpu_state {
	const struct tracker *tracker;
	account_sink *sink;
	GArray *threads;   /* of thread_cpu */
	GArray *crowds;    /* by the text that lists their CPUs */
	GArray *throttled; /* of uint64_t, by process */
};

#define THREAD_CPU(id) id_array_at(analysis->cpu_state->threads, struct thread_cpu, id)
#define CROWD(id) id_array_at(analysis->cpu_state->crowds, struct crowd, id)
#define THROTTLED(id) (*id_array_at(analysis->cpu_state->throttled, uint64_t, id))

void cpu_create(struct analysis *analysis, const struct tracker *tracker, account_sink *sink)
{
	struct cpu_state *state = analysis->cpu_state = g_new(struct cpu_state, 1);

	state->tracker = tracker;
	state->sink = sink;
	state->threads = id_array_new(struct thread_cpu);
	state->crowds = id_array_new(struct crowd);
	state->throttled = id_array_new(uint64_t);
}

void cpu_destroy(struct analysis *analysis)
{
	struct cpu_state *state = analysis->cpu_state;

	g_array_unref(state->threads);
	g_array_unref(state->crowds);
	g_array_unref(state->throttled);
	g_free(state);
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

static void note_part_of_hold(struct analysis *analysis, const struct span *span)
{
	struct thread_cpu *cpu = THREAD_CPU(span->thread);
	uint64_t length = span->end - span->start;

	/* What earlier holds left behind is cleared by its age. */
	if (cpu->noted_at <= THREAD_FIGURES(span->thread)->last_drop)
		cpu->collect_ns = cpu->asleep_ns = cpu->preempted_ns = 0;
	cpu->noted_at = MAX(cpu->noted_at, span->end);
	if (span->kind == SPAN_COLLECT)
		cpu->collect_ns += length;
	else if (span->flags & SPAN_ASLEEP)
		cpu->asleep_ns += length;
	else
		cpu->preempted_ns += length;
}

void cpu_span(struct analysis *analysis, const struct span *span)
{
	struct thread_figures *thread = THREAD_FIGURES(span->thread);
	uint64_t length = span->end - span->start;

	if (span->kind == SPAN_COLLECT || span->kind == SPAN_HELD_OFF_CPU)
		note_part_of_hold(analysis, span);
	thread->has_switches |= span->kind != SPAN_COLLECT;
	if (span->kind == SPAN_RUN) {
		cpu_seen_on(analysis, span->thread, span->cpu);
		THREAD_CPU(span->thread)->run_ns += length;
	} else if (span->kind == SPAN_HELD_OFF_CPU) {
		*(span->flags & SPAN_ASLEEP ? &thread->held_blocked_ns
		                            : &thread->held_preempted_ns) += length;
	}
}

/* Switch records can start late, pause or be lost; then they miss some of its CPU time. */
static bool is_followed(struct analysis *analysis, uint32_t id)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);

	return thread->has_switches &&
	       THREAD_CPU(id)->run_ns >= thread->cpu_ns - thread->cpu_ns / 10;
}

static void note_preemption(struct thread_cpu *cpu, const struct span *hold, uint64_t ns)
{
	if (MIN(ns, hold->weight) > cpu->worst.ns)
		cpu->worst =
			(struct preemption){ MIN(ns, hold->weight), { hold->start, hold->end } };
}

/* Counters cannot say just when a thread queued, so all of that time is held in its favour. */
static void explain_pending(struct analysis *analysis, uint32_t id)
{
	struct thread_cpu *cpu = THREAD_CPU(id);
	struct hold_account account = cpu->pending;
	struct span hold = account.hold;
	struct gain gain = cpu->over_pending;
	uint64_t length = hold.end - hold.start;
	uint64_t off_ns = length - MIN(length, gain.cpu_ns);
	uint64_t queued_ns = MIN(length, gain.runqueue_ns);

	if (!hold.weight)
		return;
	cpu->pending.hold.weight = 0;
	note_preemption(cpu, &hold, MIN(queued_ns, off_ns));
	account.preempted_ns = queued_ns;
	account.asleep_ns = off_ns - MIN(off_ns, queued_ns + TICK);
	account.settled = account.again = true;
	analysis->cpu_state->sink(analysis, &account);
}

uint64_t cpu_throttled_ns(const struct analysis *analysis, uint32_t thread)
{
	return THROTTLED(catalog_thread(analysis->catalog, thread)->process);
}

/*
 * With no reading to come, the rest of the hold is taken to have gone as the thread's others did.
 * A few brief ones say little of a long one, so it is excused no more than they queued in all.
 */
static void settle_pending(struct analysis *analysis, uint32_t id)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);
	struct thread_cpu *cpu = THREAD_CPU(id);
	struct gain *gain = &cpu->over_pending;
	uint64_t length = cpu->pending.hold.end - cpu->pending.hold.start;
	uint64_t unread = length - MIN(length, gain->cpu_ns + gain->runqueue_ns);
	uint64_t before = MAX(thread->holds.sum - MIN(thread->holds.sum, unread), 1);
	uint64_t queued = MIN(cpu->queued_ns, before);
	uint64_t guess = MIN((uint64_t)((double)unread * queued / before), queued);

	/* Its cgroup's count outlives the thread. */
	gain->runqueue_ns += MAX(guess, cpu_throttled_ns(analysis, id) - cpu->throttled_at_read);
	/* That is a guess, so it only excuses the hold and shows no time off the CPU. */
	gain->cpu_ns = length;
	explain_pending(analysis, id);
}

void cpu_hold(struct analysis *analysis, const struct span *hold)
{
	struct thread_cpu *cpu = THREAD_CPU(hold->thread);

	if (cpu->noted_at <= hold->start)
		cpu->collect_ns = cpu->asleep_ns = cpu->preempted_ns = 0;

	struct hold_account account = {
		.hold = *hold,
		.collect_ns = cpu->collect_ns,
		.preempted_ns = cpu->preempted_ns,
		.asleep_ns = cpu->asleep_ns,
		.settled = hold->flags & SPAN_FOLLOWED || !cpu->read || hold->weight < EXPLAINABLE,
	};
	note_preemption(cpu, hold, cpu->preempted_ns);
	if (!account.settled) {
		settle_pending(analysis, hold->thread);
		cpu->pending = account;
		cpu->over_pending =
			hold->start < cpu->read_at ? cpu->over_hold : (struct gain){ 0 };
	}
	analysis->cpu_state->sink(analysis, &account);
}

static void gain_add(struct gain *gain, struct gain more)
{
	gain->cpu_ns += more.cpu_ns;
	gain->runqueue_ns += more.runqueue_ns;
}

/* Over any stretch, a thread that held for longer than it ran was off the CPU for the difference.
 */
static void bound_off_cpu(struct thread_cpu *cpu, uint64_t held)
{
	cpu->unexplained = MAX(cpu->unexplained + (int64_t)(held - cpu->latest.cpu_ns), 0);
	if (cpu->unexplained > TICK) {
		cpu->off_ns += cpu->unexplained - TICK;
		cpu->unexplained = TICK;
	}
	cpu->queued_ns += MIN(cpu->latest.runqueue_ns, held + cpu->held_lately);
	/* A thread that has not run since may be in one long wait for a CPU. */
	cpu->held_lately = held + (cpu->latest.cpu_ns ? 0 : cpu->held_lately);
}

static void count_demand(struct analysis *analysis, uint32_t affinity, struct gain gain,
                         uint64_t time)
{
	struct crowd *crowd = CROWD(affinity);

	if (!crowd->width) {
		g_autoptr(CpuSet) cpus =
			cpuset_parse(catalog_text(analysis->catalog, affinity)->text, NULL);

		crowd->width = cpus ? MAX(hwloc_bitmap_weight(cpus), 1) : 1;
		crowd->slack = LATENESS * crowd->width;
	}
	uint64_t elapsed = MIN(time - crowd->counted_at, (uint64_t)LATENESS);
	crowd->counted_at = time;
	crowd->slack = MIN(crowd->slack + (int64_t)elapsed * crowd->width, LATENESS * crowd->width);
	crowd->slack -= MIN(gain.cpu_ns, NS_PER_S) + MIN(gain.runqueue_ns, NS_PER_S);
	if (crowd->slack < 0) {
		crowd->excess_ns -= crowd->slack;
		crowd->slack = 0;
	}
}

static void count_reading(struct analysis *analysis, uint32_t id, uint64_t time)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);
	struct thread_cpu *cpu = THREAD_CPU(id);
	uint64_t open = tracker_open_hold(analysis->cpu_state->tracker, id, time);
	uint64_t held = thread->holds.sum + open;

	/* The first reading of a thread that was already running is only a base line. */
	if (cpu->read || cpu->latest.cpu_ns)
		bound_off_cpu(cpu, held - MIN(held, cpu->held_ns));
	if (open < time - cpu->read_at)
		cpu->over_hold = (struct gain){ 0 };
	gain_add(&cpu->over_hold, cpu->latest);
	cpu->read = true;
	cpu->read_at = time;
	cpu->throttled_at_read = cpu_throttled_ns(analysis, id);
	cpu->held_ns = held;
	if (thread->affinity)
		count_demand(analysis, thread->affinity, cpu->latest, time);
	gain_add(&cpu->over_pending, cpu->latest);
	explain_pending(analysis, id);
}

void cpu_event(struct analysis *analysis, const struct event *event)
{
	struct thread_figures *thread = THREAD_FIGURES(event->thread);

	switch (event->kind) {
	case EVENT_CPU_TIME:
		thread->has_cpu_time = true;
		thread->cpu_ns += event->value;
		THREAD_CPU(event->thread)->latest.cpu_ns = event->value;
		break;
	case EVENT_RUNQUEUE_TIME:
		thread->has_runqueue = true;
		thread->runqueue_ns += event->value;
		THREAD_CPU(event->thread)->latest.runqueue_ns = event->value;
		count_reading(analysis, event->thread, event->time);
		break;
	case EVENT_MIGRATIONS:
		thread->migrations += event->value;
		break;
	case EVENT_SEEN_ON:
		cpu_seen_on(analysis, event->thread, event->value);
		break;
	case EVENT_AFFINITY:
		/* A damaged trace may name any text, and these index an array. */
		if (event->value < catalog_size(analysis->catalog, TABLE_TEXT))
			thread->affinity = event->value;
		break;
	case EVENT_THROTTLED:
		THROTTLED(catalog_thread(analysis->catalog, event->thread)->process) +=
			event->value;
		break;
	default:
		break;
	}
}

static void finish_thread(struct analysis *analysis, uint32_t id)
{
	struct thread_figures *thread = THREAD_FIGURES(id);
	struct thread_cpu *cpu = THREAD_CPU(id);
	uint64_t recorded = thread->held_preempted_ns + thread->held_blocked_ns;

	settle_pending(analysis, id);
	if (!is_followed(analysis, id) && cpu->off_ns > recorded) {
		uint64_t more = cpu->off_ns - recorded;
		uint64_t queued =
			MIN(more, cpu->queued_ns - MIN(cpu->queued_ns, thread->held_preempted_ns));

		thread->held_preempted_ns += queued;
		thread->held_blocked_ns += more - queued;
	}
	thread->held_off_cpu_ns = thread->held_preempted_ns + thread->held_blocked_ns;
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
		analysis->throttled_ns = MAX(analysis->throttled_ns, throttled);
	}
}

void cpu_finish(struct analysis *analysis)
{
	for (uint32_t id = 1; id < analysis->threads->len; id++)
		finish_thread(analysis, id);
	share_throttling(analysis);
}

struct preemption cpu_worst_preemption(const struct analysis *analysis, uint32_t thread)
{
	return THREAD_CPU(thread)->worst;
}

struct crowd_demand cpu_crowd_demand(const struct analysis *analysis, uint32_t affinity)
{
	return (struct crowd_demand){ CROWD(affinity)->width, CROWD(affinity)->excess_ns };
}
