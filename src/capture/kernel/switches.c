#include "capture/kernel/switches.h"

#include "base/units.h"

/* How long a program's start may wait for its switch records. */
#define PATIENCE NS_PER_MS
/* How long one poll may spend on following running tasks. */
#define FOLLOW_TIME (2 * NS_PER_MS)
/* A task inherits its events early in a fork and is announced late in it. */
#define FORK_TIME (500 * NS_PER_US)
/* How far /proc's date of a birth can be from the record of it. */
#define BIRTH_ERROR (200 * NS_PER_MS)

#define RATE_WINDOW (20 * NS_PER_MS)
#define FIRST_REST NS_PER_S
#define LONGEST_REST (16 * NS_PER_S)

enum {
	/* The switches a second at which recording them takes about 2% of one core. */
	RATE_MAX = 40000,
};

void switches_init(struct switches *switches, struct counters *counters, struct perf *perf,
                   struct native *native)
{
	*switches = (struct switches){
		.tasks = counters->tasks,
		.counters = counters,
		.perf = perf,
		.native = native,
		.unplaced = g_array_new(false, false, sizeof(int)),
		.rest = FIRST_REST,
	};
}

void switches_deinit(struct switches *switches)
{
	g_array_unref(switches->unplaced);
}

static void follow(struct switches *switches, struct task *task)
{
	int code = perf_follow(switches->perf, task->tid);

	if (code) {
		if (code != ESRCH && !switches->failure)
			switches->failure = code;
		return;
	}
	switches->recorded = task->followed = true;
	task->followed_at = monotonic_ns() - switches->tasks->epoch;
	g_array_append_val(switches->unplaced, task->tid);
}

void switches_follow_fresh(struct switches *switches, struct task *task)
{
	if (switches->wanted && perf_is_ready(switches->perf, PATIENCE)) {
		follow(switches, task);
		task->followed_at -= MIN(task->followed_at, FORK_TIME);
	}
}

static void place(struct switches *switches, struct task *task, enum place place, int cpu,
                  uint64_t time)
{
	static const enum event_kind kinds[] = {
		[PLACE_ON_CPU] = EVENT_RUN,
		[PLACE_PREEMPTED] = EVENT_PREEMPT,
		[PLACE_ASLEEP] = EVENT_SLEEP,
	};
	uint64_t from = MAX(task->placed_at, task->sampled_at);
	uint64_t unsampled = time - MIN(time, from);

	if (task->place == PLACE_ON_CPU) {
		task->ran_ns += time - MIN(time, task->placed_at);
		task->unsampled.cpu_ns += unsampled;
	} else if (task->place == PLACE_PREEMPTED) {
		task->unsampled.runqueue_ns += unsampled;
	}
	if (place == PLACE_ON_CPU) {
		task->unsampled.migrations += task->placed_on >= 0 && task->placed_on != cpu;
		task->placed_on = cpu;
	}
	task->place = place;
	task->placed_at = time;
	if (place != PLACE_UNKNOWN)
		tasks_emit(switches->tasks, kinds[place], task->id, time,
		           place == PLACE_ON_CPU ? cpu : 0);
}

static void switch_task(struct switches *switches, struct task *task,
                        const struct perf_record *record)
{
	bool in = record->kind == PERF_IN;

	/* A task that both inherited events and was given its own has each record twice. */
	if (task->place != PLACE_UNKNOWN && in == (task->place == PLACE_ON_CPU))
		return;
	if (task->place == PLACE_UNKNOWN && !in)
		place(switches, task, PLACE_ON_CPU, record->cpu,
		      MIN(MAX(task->followed_at, switches->tasks->latest), record->time));
	if (in)
		place(switches, task, PLACE_ON_CPU, record->cpu, record->time);
	else
		place(switches, task, record->kind == PERF_ASLEEP ? PLACE_ASLEEP : PLACE_PREEMPTED,
		      -1, record->time);
	switches->count += in;
}

static void note_birth(struct switches *switches, const struct perf_record *record)
{
	struct tasks *tasks = switches->tasks;
	const struct task *maker = task_find(tasks, (int)record->value);
	struct task *task = task_find(tasks, record->tid);

	/* /proc may have shown it first; an older task with its id is somebody else. */
	if (!task || task->process->pid != record->pid || task->born + BIRTH_ERROR < record->time) {
		task = task_add(tasks, record->pid, record->tid, NULL, record->time);
		if (maker &&
		    !*catalog_thread(task_ids_catalog(tasks->task_ids), task->id)->os_name) {
			const char *name =
				catalog_thread(task_ids_catalog(tasks->task_ids), maker->id)
					->os_name;

			task_ids_name_thread(tasks->task_ids, task->id, NULL, name);
		}
	}
	if (perf_inherits(switches->perf) && !task->followed && maker && maker->followed &&
	    (maker->followed_from_birth || maker->followed_at + FORK_TIME <= record->time)) {
		task->followed = task->followed_from_birth = true;
		task->followed_at = record->time;
	}
}

static void note_exit(struct switches *switches, struct task *task, uint64_t time)
{
	struct task_stat stat;

	if (task->place == PLACE_ON_CPU)
		place(switches, task, PLACE_ASLEEP, -1, time);
	if (!procfs_stat(task->process->pid, task->tid, &stat)) {
		task_remove(switches->tasks, task, time);
	} else if (stat.ending) {
		/* Its counters are still there, and are more exact than its records. */
		int tid = task->tid;

		counters_read(switches->counters, task, time);
		if ((task = task_find(switches->tasks, tid)))
			task_end(switches->tasks, task, time);
	} else {
		/* It lives on without our events, or another thread's exec has taken its id. */
		task->followed = task->followed_from_birth = false;
		task->place = PLACE_UNKNOWN;
		tasks_emit(switches->tasks, EVENT_SWITCHES_LOST, task->id, time, 0);
	}
}

/* After a gap, no task's place is known until its next record. */
static void lose_places(struct switches *switches, uint64_t from, uint64_t to, uint64_t count,
                        bool followed)
{
	struct tasks *tasks = switches->tasks;
	GHashTableIter each;
	void *value;

	tasks_emit(tasks, EVENT_SWITCHES_LOST, 0, from, count);
	g_array_set_size(switches->unplaced, 0);
	g_hash_table_iter_init(&each, tasks->threads);
	while (g_hash_table_iter_next(&each, NULL, &value)) {
		struct task *task = value;

		task->place = PLACE_UNKNOWN;
		task->followed &= followed;
		task->followed_from_birth = task->ran_unrecorded = false;
		task->followed_at = to;
		if (task->followed)
			g_array_append_val(switches->unplaced, task->tid);
		else if (!followed)
			g_queue_push_tail(&tasks->arrivals, GINT_TO_POINTER(task->tid));
	}
}

static void rest(struct switches *switches, uint64_t time)
{
	if (time < switches->rest_until)
		return;
	perf_unfollow_all(switches->perf);
	lose_places(switches, time, time, 0, false);
	switches->rested = true;
	switches->rest_until = time + switches->rest;
	switches->rest = MIN(2 * switches->rest, LONGEST_REST);
}

static void apply(struct switches *switches, const struct perf_record *record, uint64_t now)
{
	struct task *task = task_find(switches->tasks, record->tid);

	if (record->kind == PERF_FULL && record->value > RATE_MAX)
		rest(switches, record->time);
	else if (record->kind == PERF_FULL)
		lose_places(switches, record->time, now, 0, true);
	else if (record->kind == PERF_LOST)
		lose_places(switches, record->time, record->time, record->value, true);
	else if (record->kind == PERF_BORN && record->pid > 0)
		note_birth(switches, record);
	else if (!task || task->ended)
		return;
	else if (record->kind == PERF_EXITED)
		note_exit(switches, task, record->time);
	else if (record->kind == PERF_RENAMED)
		task_rename(switches->tasks, task, record->name);
	else if (record->kind == PERF_SAMPLE)
		native_note(switches->native, task, record->time, record->value);
	else if (task->followed && record->time + FORK_TIME >= task->followed_at)
		switch_task(switches, task, record);
}

/* A task that stays as it was when first followed has no record, so its counters place it. */
static void place_silent(struct switches *switches, uint64_t now)
{
	for (guint i = 0; i < switches->unplaced->len; i++) {
		struct task *task =
			task_find(switches->tasks, g_array_index(switches->unplaced, int, i));
		bool waiting =
			task && task->followed && !task->ended && task->place == PLACE_UNKNOWN;

		if (waiting && task->ran_unrecorded && task->cpu >= 0)
			place(switches, task, PLACE_ON_CPU, task->cpu,
			      MIN(switches->tasks->latest, now));
		else if (waiting && !task->idle)
			continue;
		g_array_remove_index_fast(switches->unplaced, i--);
	}
}

static void follow_arrivals(struct switches *switches)
{
	GQueue *arrivals = &switches->tasks->arrivals;
	uint64_t deadline = monotonic_ns() + FOLLOW_TIME;

	while (!g_queue_is_empty(arrivals) && monotonic_ns() < deadline) {
		struct task *task =
			task_find(switches->tasks, GPOINTER_TO_INT(g_queue_peek_head(arrivals)));

		if (task && !task->followed && !task->ended) {
			if (!perf_is_ready(switches->perf, 0))
				return;
			follow(switches, task);
		}
		g_queue_pop_head(arrivals);
	}
}

static void rest_if_costly(struct switches *switches, uint64_t now)
{
	uint64_t span = now - switches->counted_since;
	if (span < RATE_WINDOW)
		return;

	if (switches->count * NS_PER_S / span > RATE_MAX)
		rest(switches, now);
	switches->count = 0;
	switches->counted_since = now;
}

static bool is_followed(void *tasks, int tid)
{
	const struct task *task = task_find(tasks, tid);

	return task && task->followed && !task->ended;
}

void switches_poll(struct switches *switches, uint64_t now, bool last)
{
	const GArray *records = perf_drain(switches->perf, now);

	for (guint i = 0; i < records->len; i++)
		apply(switches, &g_array_index(records, struct perf_record, i), now);
	place_silent(switches, now);
	perf_prune(switches->perf, is_followed, switches->tasks);
	if (!switches->wanted)
		g_queue_clear(&switches->tasks->arrivals);
	else if (!last && now >= switches->rest_until)
		follow_arrivals(switches);
	rest_if_costly(switches, now);
}
