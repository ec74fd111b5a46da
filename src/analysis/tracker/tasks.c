#include "analysis/tracker/tasks.h"

/* A loop that polls for longer had nothing ready. */
#define SLEEP NS_PER_MS
/* A shorter stretch of running may have had no sample, and then has the line of an earlier one. */
#define SAMPLED_RUN (10 * NS_PER_MS)

enum {
	/* Waking a task, or accepting a client and reading from it, takes a loop a few turns. */
	TURNS_TO_CATCH_UP = 4
};

struct thread_tasks {
	uint64_t collecting_ns;

	/* The task that runs now, plus one; 0 when nobody knows. */
	uint64_t task;
	GQueue marks; /* its open spans */
	struct progress from, seen;
	bool by_sample;        /* its latest sighting was one */
	bool confirmed;        /* it has had two */
	GHashTable *suspended; /* other tasks to their open spans */
	uint64_t away_ns;      /* between turns, or in some task's run */

	uint32_t loop;
	bool greenlets;
	uint64_t turns, poll_start;
	struct progress turn_start;
	uint64_t due; /* the earliest EVENT_LATE of the open turn, or 0 */
	/* The latest long turn, kept until it is known whether it made anything late. */
	struct work stall;
	uint64_t stall_turn;
	/* The latest long run of a task, while the loop has not caught up with it. */
	struct blocker {
		uint64_t task, turn;
		struct window when;
		struct cause cause;
	} blocker;
};

static struct thread_tasks *tasks_of(struct thread_track *thread)
{
	return thread->tasks ?: (thread->tasks = g_new0(struct thread_tasks, 1));
}

static struct progress progress_of(struct tracker *tracker, struct thread_track *thread)
{
	return (struct progress){ inside(tracker, tracker->now), tasks_of(thread)->collecting_ns,
		                  tracker_time(tracker, thread->now.id, tracker->now) };
}

static void add_progress(struct progress *sum, const struct progress *from,
                         const struct progress *to)
{
	struct thread_time gain = thread_time_since(&to->time, &from->time);

	sum->at += to->at - from->at;
	sum->collecting_ns += to->collecting_ns - from->collecting_ns;
	thread_time_add(&sum->time, &gain);
}

/* `own` is all the time that the thread spent on it. */
static void set_own_time(struct work *work, const struct progress *own)
{
	work->collecting_ns = own->collecting_ns;
	work->time = own->time;
	/* The kernel's counters are read too seldom to say anything of so short a time. */
	if (own->at < 100 * NS_PER_MS &&
	    own->time.held_ns > own->time.cpu_ns + own->time.runqueue_ns)
		work->time.has_cpu_time = false;
	thread_time_settle(&work->time, own->at);
	for (int i = 0; i < work->causes.count; i++) {
		struct cause *cause = &work->causes.largest[i];
		if (!cause->resource && cause->ns < SAMPLED_RUN)
			cause->stack = cause->culprit_stack = cause->site = cause->culprit_site = 0;
		/* A stretch of running includes its briefer waits for a CPU. */
		if (cause->state == STATE_RUNNING)
			cause->ns = MIN(cause->ns, work->time.ns[STATE_RUNNING] +
			                                   work->time.ns[STATE_UNKNOWN]);
	}
}

static void give(struct tracker *tracker, const struct work *work)
{
	struct window window = tracker->options.window;

	if (tracker->options.work &&
	    (work->start < work->end || (work->start > window.from && work->end < window.to)))
		tracker->options.work(tracker->options.context, work);
}

static void credit(struct tracker *tracker, struct thread_track *thread, struct mark_track *mark,
                   const struct progress *to, struct causes *causes)
{
	const struct progress *from =
		mark->began.at > thread->tasks->from.at ? &mark->began : &thread->tasks->from;

	add_progress(&mark->own, from, to);
	tracker_causes(tracker, thread->now.id, (struct window){ from->at, to->at }, causes);
}

static void note_blocker(struct tracker *tracker, struct thread_track *thread, struct window when)
{
	struct thread_tasks *tasks = thread->tasks;
	struct causes causes = { 0 };

	tracker_causes(tracker, thread->now.id, when, &causes);
	if (causes.count)
		tasks->blocker = (struct blocker){ tasks->task, tasks->turns, when,
			                           *causes_largest(&causes) };
}

/* A run that samples have followed goes on until something else is seen. */
static void end_run(struct tracker *tracker, struct thread_track *thread,
                    const struct progress *now)
{
	struct thread_tasks *tasks = thread->tasks;
	const struct progress *to = tasks->by_sample && tasks->confirmed ? now : &tasks->seen;
	uint64_t length = tasks->task && tasks->confirmed ? to->at - tasks->from.at : 0;

	for (GList *link = tasks->marks.head; length && link; link = link->next) {
		struct mark_track *mark = link->data;
		mark->causes = mark->causes ?: g_new0(struct causes, 1);
		credit(tracker, thread, mark, to, mark->causes);
		mark->away_before += length;
	}
	if (length >= LONG_TURN && tasks->loop)
		note_blocker(tracker, thread, (struct window){ tasks->from.at, to->at });
	if (tasks->marks.length) {
		tasks->suspended =
			tasks->suspended ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
		g_hash_table_insert(tasks->suspended, GSIZE_TO_POINTER(tasks->task),
		                    g_memdup2(&tasks->marks, sizeof(GQueue)));
	}
	tasks->from = tasks->task ? *to : tasks->from;
	tasks->away_ns += length;
	tasks->task = 0;
	g_queue_init(&tasks->marks);
}

static GQueue *suspended_marks(const struct thread_tasks *tasks, uint64_t task)
{
	return tasks->suspended ? g_hash_table_lookup(tasks->suspended, GSIZE_TO_POINTER(task))
	                        : NULL;
}

static void sight(struct tracker *tracker, struct thread_track *thread, uint64_t task,
                  bool by_sample)
{
	struct thread_tasks *tasks = tasks_of(thread);
	struct progress now = progress_of(tracker, thread);
	bool goes_on = tasks->task == task;

	if (!goes_on) {
		end_run(tracker, thread, &now);
		GQueue *marks = suspended_marks(tasks, task);
		if (marks) {
			tasks->marks = *marks;
			g_hash_table_remove(tasks->suspended, GSIZE_TO_POINTER(task));
		}
		/* A sample stands for the time before it, and a mark only for its moment. */
		tasks->from = by_sample ? tasks->from : now;
	}
	tasks->task = task;
	tasks->seen = now;
	tasks->by_sample = by_sample;
	tasks->confirmed = goes_on;
}

static void give_stall(struct tracker *tracker, struct thread_tasks *tasks)
{
	if (tasks->stall.turns)
		give(tracker, &tasks->stall);
	tasks->stall.turns = 0;
}

void tasks_turn_begins(struct tracker *tracker, struct thread_track *thread)
{
	struct thread_tasks *tasks = tasks_of(thread);

	tasks->turn_start = progress_of(tracker, thread);
	end_run(tracker, thread, &tasks->turn_start);
	tasks->from = tasks->turn_start;
	tasks->due = 0;
	tasks->turns++;

	uint64_t poll = tasks->poll_start ? tasks->from.at - tasks->poll_start : 0;
	tasks->away_ns += poll;
	if (poll > SLEEP || tasks->turns > tasks->blocker.turn + TURNS_TO_CATCH_UP)
		tasks->blocker.task = 0;
	if (tasks->turns > tasks->stall_turn + TURNS_TO_CATCH_UP)
		give_stall(tracker, tasks);
}

static void explain_turn(struct tracker *tracker, struct thread_track *thread,
                         const struct progress *now, struct work *turn)
{
	struct progress own = { 0 };

	add_progress(&own, &thread->tasks->turn_start, now);
	tracker_causes(tracker, thread->now.id, (struct window){ turn->start, turn->end },
	               &turn->causes);
	set_own_time(turn, &own);
}

/* With no end, it is a turn only if a sample has shown that the loop still ran. */
static bool is_turn(const struct resource_track *loop, const struct event *end)
{
	return end && end->kind == EVENT_DROP ? end->value != LOOP_STOPPED : loop->stack != 0;
}

static struct work turn_until_now(struct tracker *tracker, const struct resource_track *loop,
                                  struct thread_track *thread, const struct progress *now)
{
	const struct thread_tasks *tasks = thread->tasks;
	struct work turn = {
		.start = tasks->turn_start.at,
		.end = now->at,
		.thread = thread->now.id,
		.resource = loop->now.id,
		.is_turn = true,
		.cut = loop->now.held_since != tasks->turn_start.at || now->at != tracker->now,
		.unchosen = !tasks_is_chosen(tracker, thread) &&
		            thread->chosen_until <= tasks->turn_start.at,
		.turns = 1,
		.late_ns = tasks->due ? now->at - MIN(now->at, inside(tracker, tasks->due)) : 0
	};

	if (turn.end - turn.start >= LONG_TURN)
		explain_turn(tracker, thread, now, &turn);
	return turn;
}

void tasks_turn_ends(struct tracker *tracker, const struct resource_track *loop,
                     struct thread_track *thread, const struct event *cause)
{
	struct thread_tasks *tasks = tasks_of(thread);
	struct progress now = progress_of(tracker, thread);

	if (tasks->loop != loop->now.id)
		tasks->greenlets = g_str_equal(
			catalog_resource(tracker->catalog, loop->now.id)->type, "gevent");
	tasks->loop = loop->now.id;
	end_run(tracker, thread, &now);
	tasks->poll_start = is_turn(loop, cause) ? now.at : 0;
	if (!is_turn(loop, cause))
		return;

	struct work turn = turn_until_now(tracker, loop, thread, &now);
	turn.cut |= cause->kind != EVENT_DROP;
	turn.turns = cause->kind == EVENT_DROP ? turns_in(cause->value) : 1;
	if (turn.end - turn.start < LONG_TURN) {
		give(tracker, &turn);
		return;
	}
	give_stall(tracker, tasks);
	tasks->stall = turn;
	tasks->stall_turn = tasks->turns;
	if (turn.late_ns >= LONG_TURN)
		give_stall(tracker, tasks);
}

void tracker_peek_turns(struct tracker *tracker, uint64_t now, work_sink *sink, void *context)
{
	GPtrArray *resources = tracker->state.resources.live;

	tracker->now = MAX(tracker->now, now);
	for (guint i = 0; i < resources->len; i++) {
		const struct resource_track *loop = resources->pdata[i];
		struct thread_track *thread = thread_track_find(tracker, loop->now.holder);
		if (loop->kind != RESOURCE_LOOP || !loop->now.held || !thread || !thread->tasks ||
		    !is_turn(loop, NULL))
			continue;
		struct progress progress = progress_of(tracker, thread);
		struct work turn = turn_until_now(tracker, loop, thread, &progress);
		turn.cut = true;
		sink(context, &turn);
	}
}

void tasks_event(struct tracker *tracker, const struct event *event)
{
	struct thread_track *thread = thread_track(tracker, event->thread);
	struct thread_tasks *tasks = tasks_of(thread);
	struct work *stall = &tasks->stall;

	if (event->kind == EVENT_TASK) {
		sight(tracker, thread, (event->value & UINT32_MAX) + 1, true);
	} else if (stall->turns && event->value < stall->end) {
		stall->late_ns = MAX(stall->late_ns, stall->end - MAX(event->value, stall->start));
		give_stall(tracker, tasks);
	} else {
		tasks->due = MIN(tasks->due ?: UINT64_MAX, MAX(event->value, tasks->turn_start.at));
	}
}

void tasks_collecting(struct tracker *tracker, const struct resource_track *gil)
{
	struct thread_track *thread = thread_track_find(tracker, gil->now.holder);

	if (thread && thread->tasks && gil->collecting)
		thread->tasks->collecting_ns +=
			inside(tracker, tracker->now) - inside(tracker, gil->collect_end);
}

void tasks_mark_begins(void *context, struct mark_now *entry, const struct event *cause)
{
	struct tracker *tracker = context;
	struct mark_track *mark = (struct mark_track *)entry;
	struct thread_track *thread = thread_track(tracker, entry->thread);
	GHashTable *chosen = tracker->options.chosen_marks;

	tracker->follows_chains = true;
	sight(tracker, thread, mark_task(entry->value) + 1, false);
	mark->found = cause->kind == EVENT_MARK_OPEN;
	mark->chosen = chosen && g_hash_table_contains(chosen, GSIZE_TO_POINTER(entry->value));
	mark->began = thread->tasks->seen;
	mark->away_before = thread->tasks->away_ns;
	mark->link.data = mark;
	g_queue_push_head_link(&thread->tasks->marks, &mark->link);
	thread->chosen_marks += mark->chosen;
}

/* It is no sighting: the span may end on another thread, or not at all. */
static void unlink_mark(struct thread_tasks *tasks, struct mark_track *mark)
{
	uint64_t task = mark_task(mark->now.value) + 1;
	GQueue *marks = task == tasks->task ? &tasks->marks : suspended_marks(tasks, task);

	g_queue_unlink(marks, &mark->link);
	if (marks != &tasks->marks && !marks->length)
		g_hash_table_remove(tasks->suspended, GSIZE_TO_POINTER(task));
}

static void add_awaiting(const struct thread_tasks *tasks, const struct mark_track *mark,
                         struct work *work)
{
	const struct blocker *blocker = &tasks->blocker;
	uint64_t rest = work->end - work->start - MIN(work->end - work->start, mark->own.at);
	uint64_t polling =
		tasks->poll_start > tasks->turn_start.at ? work->end - tasks->poll_start : 0;
	uint64_t away = MIN(rest, tasks->away_ns + polling - mark->away_before), behind = 0;
	struct cause cause = { .thread = work->thread,
		               .state = STATE_SIGNAL,
		               .culprit_state = STATE_SIGNAL };

	if (blocker->task && blocker->task != mark_task(mark->now.value) + 1 &&
	    blocker->when.from >= work->start) {
		struct cause held = blocker->cause;
		held.ns = behind = MIN(away, blocker->when.to - blocker->when.from);
		held.stack = held.site = 0;
		held.state = STATE_SIGNAL;
		held.resource = tasks->loop;
		causes_add(&work->causes, &held);
	}
	cause.ns = away - behind;
	causes_add(&work->causes, &cause);
	work->time.ns[STATE_SIGNAL] += away;
	work->time.ns[STATE_UNKNOWN] += rest - away;
}

static void explain_mark(struct tracker *tracker, struct thread_track *thread,
                         struct mark_track *mark, struct work *work)
{
	struct thread_tasks *tasks = thread->tasks;
	struct progress now = progress_of(tracker, thread);
	bool shares_thread = tasks->turns && (mark_is_in_task(mark->now.value) || tasks->greenlets);

	if (!shares_thread) {
		mark->own = (struct progress){ 0 };
		add_progress(&mark->own, &mark->began, &now);
		tracker_causes(tracker, work->thread, (struct window){ work->start, work->end },
		               &work->causes);
		set_own_time(work, &mark->own);
		return;
	}
	if (mark->causes)
		work->causes = *mark->causes;
	if (tasks->task == mark_task(mark->now.value) + 1 && tasks->confirmed)
		credit(tracker, thread, mark, &now, &work->causes);
	set_own_time(work, &mark->own);
	add_awaiting(tasks, mark, work);
}

void tasks_mark_ends(void *context, struct mark_now *entry, const struct event *cause)
{
	struct tracker *tracker = context;
	struct mark_track *mark = (struct mark_track *)entry;
	struct thread_track *thread = thread_track(tracker, entry->thread);
	bool ended = cause->kind == EVENT_MARK_END, moved = ended && cause->thread != entry->thread;
	struct work work = { .start = mark->began.at,
		             .end = inside(tracker, tracker->now),
		             .thread = entry->thread,
		             .resource = ended ? cause->resource : entry->resource };

	work.cut = mark->found || !ended || work.start != entry->start || work.end != tracker->now;
	if (ended && !moved)
		sight(tracker, thread, mark_task(entry->value) + 1, false);
	if (moved)
		work.time.ns[STATE_UNKNOWN] = work.end - work.start;
	else
		explain_mark(tracker, thread, mark, &work);
	if (work.resource && (mark->chosen || !tracker->options.chosen_marks)) {
		give(tracker, &work);
		struct span span = { .start = entry->start,
			             .end = tracker->now,
			             .thread = work.thread,
			             .resource = work.resource,
			             .kind = SPAN_MARK,
			             .flags = work.cut ? SPAN_CUT : 0 };
		if (work.causes.count)
			span_set_cause(&span, causes_largest(&work.causes));
		emit_span(tracker, span);
	}
	unlink_mark(thread->tasks, mark);
	thread->chosen_marks -= mark->chosen;
	if (mark->chosen)
		thread->chosen_until = tracker->now;
	g_free(mark->causes);
}

void tasks_thread_ends(struct tracker *tracker, struct thread_track *thread)
{
	if (thread->tasks)
		give_stall(tracker, thread->tasks);
	tasks_thread_deinit(thread);
}

static void free_causes(const GQueue *marks)
{
	for (const GList *link = marks->head; link; link = link->next)
		g_free(((struct mark_track *)link->data)->causes);
}

void tasks_thread_deinit(struct thread_track *thread)
{
	struct thread_tasks *tasks = thread->tasks;
	GHashTableIter each;
	GQueue *marks;

	if (tasks && tasks->suspended) {
		for (g_hash_table_iter_init(&each, tasks->suspended);
		     g_hash_table_iter_next(&each, NULL, (void **)&marks);)
			free_causes(marks);
		g_hash_table_unref(tasks->suspended);
	}
	if (tasks)
		free_causes(&tasks->marks);
	g_clear_pointer(&thread->tasks, g_free);
}
