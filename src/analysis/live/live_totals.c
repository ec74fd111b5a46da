#include "analysis/live/live_totals.h"

#include "analysis/sums.h"
#include "base/array.h"

struct live_totals {
	const struct catalog *catalog;
	struct tracker *tracker;
	struct live_reader reader;
	GArray *by_id;      /* of pointers to live_thread */
	GPtrArray *threads; /* owns them */
	struct sums *gils;
	uint64_t kernel_period, advanced, lost_events, throttled_ns;
};

static struct live_thread *thread_at(struct live_totals *totals, uint32_t id)
{
	struct live_thread **thread = id_array_at(totals->by_id, struct live_thread *, id);

	if (G_UNLIKELY(!*thread)) {
		*thread = g_malloc0(totals->reader.thread_size);
		**thread = (struct live_thread){ .id = id, .since = totals->advanced };
		g_ptr_array_add(totals->threads, *thread);
	}
	return *thread;
}

/* Until a lock's owner is known, its waiters may turn out to be workers that queue for work. */
static bool is_undecided(const struct live_totals *totals, const struct span *wait)
{
	enum resource_kind kind = catalog_resource(totals->catalog, wait->resource)->kind;

	return (kind == RESOURCE_LOCK || kind == RESOURCE_MUTEX) && !wait->responsible &&
	       !(wait->flags & (SPAN_ORPHANED | SPAN_DEADLOCKED)) && wait->flags & SPAN_OPEN;
}

static void count_blocked(struct live_totals *totals, const struct span *wait, bool over)
{
	bool holds_up = wait->state == STATE_LOCK || wait->state == STATE_WORLD;

	if (wait->flags & (SPAN_IDLE | SPAN_INNER) || (!holds_up && wait->state != STATE_SIGNAL) ||
	    is_undecided(totals, wait))
		return;

	struct live_thread *thread = thread_at(totals, wait->thread);
	if (holds_up)
		totals->reader.wait(totals->reader.context, thread, wait, over);
	if (!over && !wait->culprit)
		return;
	totals->reader.blame(totals->reader.context, wait->state, span_culprit_stack(wait),
	                     wait->end - CLAMP(thread->blamed_until, wait->start, wait->end));
	thread->blamed_until = wait->end;
}

static void count_turn(struct live_totals *totals, const struct span *turn)
{
	/* A loop that has stopped looks like one long turn, but no sample finds it running. */
	if (catalog_resource(totals->catalog, turn->resource)->kind != RESOURCE_LOOP ||
	    (turn->flags & SPAN_CUT && !turn->stack))
		return;

	struct live_thread *thread = thread_at(totals, turn->thread);
	thread->loop = turn->resource;
	thread->in_turns_ns += turn->end - CLAMP(thread->turns_until, turn->start, turn->end);
	thread->longest_turn_ns = MAX(thread->longest_turn_ns, turn->end - turn->start);
	thread->turns_until = turn->end;
}

static void give_ended_turn(void *context, const struct work *work)
{
	struct live_totals *totals = context;

	if (work->is_turn)
		totals->reader.turn(totals->reader.context, thread_at(totals, work->thread), work,
		                    true);
}

static void give_open_turn(void *context, const struct work *turn)
{
	struct live_totals *totals = context;

	totals->reader.turn(totals->reader.context, thread_at(totals, turn->thread), turn, false);
}

static inline void count_span(struct live_totals *totals, const struct span *span, bool over)
{
	const struct live_reader *reader = &totals->reader;

	if (span->flags & SPAN_UNCHOSEN)
		return;
	if (span->kind == SPAN_BLOCKED)
		count_blocked(totals, span, over);
	else if (span->kind == SPAN_TURN)
		count_turn(totals, span);
	else if (span->kind == SPAN_BLAME)
		reader->blame(reader->context, STATE_GIL, span->stack, span->weight);
	else if ((span->kind == SPAN_WAIT && span->end > span->start) ||
	         (span->kind == SPAN_RUNNABLE && !(span->flags & SPAN_CUT)))
		reader->wait(reader->context, thread_at(totals, span->thread), span, over);
}

static void count_ended(void *totals, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++)
		count_span(totals, span, true);
}

static void count_open(void *totals, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++) {
		struct live_thread *thread = thread_at(totals, span->thread);

		if (span->kind == SPAN_HOLD)
			thread->hold = *span;
		else if (span->kind != SPAN_TURN && !(span->flags & SPAN_INNER))
			thread->wait = *span;
		count_span(totals, span, false);
	}
}

static void add_gain(void *totals, uint32_t thread, const struct thread_time *gain)
{
	thread_time_add(&thread_at(totals, thread)->time, gain);
}

struct live_totals *live_totals_create(const struct catalog *catalog, uint64_t kernel_period,
                                       GHashTable *chosen_marks, const struct live_reader *reader)
{
	struct live_totals *totals = g_new(struct live_totals, 1);
	struct tracker_options options = { WINDOW_ALL,
		                           count_ended,
		                           add_gain,
		                           .context = totals,
		                           .work = reader->turn ? give_ended_turn : NULL,
		                           .chosen_marks = chosen_marks };

	*totals = (struct live_totals){ .catalog = catalog,
		                        .tracker = tracker_create(catalog, &options),
		                        .reader = *reader,
		                        .by_id = id_array_new(struct live_thread *),
		                        .threads = g_ptr_array_new_with_free_func(g_free),
		                        .gils = sums_create(sizeof(struct sum)),
		                        .kernel_period = kernel_period };
	return totals;
}

void live_totals_destroy(struct live_totals *totals)
{
	tracker_destroy(totals->tracker);
	g_array_unref(totals->by_id);
	g_ptr_array_unref(totals->threads);
	sums_destroy(totals->gils);
	g_free(totals);
}

void live_totals_feed(struct live_totals *totals, const struct event *events, size_t count)
{
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_FOUND) {
			totals->lost_events += event->value;
		} else if (event->kind == EVENT_INTERVAL) {
			sums_at(totals->gils, SUM_KEY(event->resource));
		} else if (event->kind == EVENT_RESOURCE_END) {
			sums_remove(totals->gils, SUM_KEY(event->resource));
		} else if (event->kind == EVENT_THROTTLED && !event->thread) {
			totals->throttled_ns += event->value;
		} else if (event->kind == EVENT_THREAD_START) {
			struct live_thread *thread = thread_at(totals, event->thread);
			thread->since = thread->started ? thread->since : event->time;
			thread->started = true;
			thread->ended = false;
		} else if (event->kind == EVENT_THREAD_END) {
			thread_at(totals, event->thread)->ended = true;
			thread_at(totals, event->thread)->until = event->time;
		}
	}
	tracker_feed(totals->tracker, events, count);
}

/*
 * The kernel's counters are read on a rhythm of their own, so one step may get a second's worth and
 * the next none. What a step does not spend, or spends in advance, is carried on to the next.
 */
static void settle(const struct live_totals *totals, struct live_thread *thread)
{
	struct thread_time *time = &thread->time;
	uint64_t cpu = time->cpu_ns, runqueue = time->runqueue_ns;
	int64_t most = 2 * totals->kernel_period;

	thread->unspent_cpu += cpu;
	thread->unspent_runqueue += runqueue;
	time->cpu_ns = MAX(thread->unspent_cpu, 0);
	time->runqueue_ns = MAX(thread->unspent_runqueue, 0);
	thread_time_settle(time, thread->life);
	thread->unspent_cpu -= time->ns[STATE_RUNNING] + time->ns[STATE_SPINNING];
	thread->unspent_runqueue -= time->ns[STATE_RUNNABLE];
	thread->unspent_cpu = CLAMP(thread->unspent_cpu, -most, most);
	thread->unspent_runqueue = CLAMP(thread->unspent_runqueue, -most, most);
	time->cpu_ns = cpu;
	time->runqueue_ns = runqueue;
}

/* False once the thread is gone. */
static bool end_step(struct live_totals *totals, struct live_thread *thread, uint64_t now)
{
	uint64_t until = thread->ended ? thread->until : now;

	/* A late event can name a thread that has ended. */
	if (!thread->started && !thread->wait.thread && !thread->time.held_ns &&
	    !thread->time.cpu_ns)
		return false;
	thread->life = until - MIN(until, thread->since);
	settle(totals, thread);
	totals->reader.step(totals->reader.context, thread);
	thread->time = (struct thread_time){ 0 };
	thread->in_turns_ns = thread->longest_turn_ns = 0;
	thread->wait.thread = thread->hold.thread = 0;
	thread->since = now;
	return !thread->ended;
}

void live_totals_advance(struct live_totals *totals, uint64_t now)
{
	tracker_peek(totals->tracker, now, count_open, totals);
	if (totals->reader.turn)
		tracker_peek_turns(totals->tracker, now, give_open_turn, totals);
	tracker_give_times(totals->tracker, now);
	for (guint i = totals->threads->len; i--;) {
		struct live_thread *thread = totals->threads->pdata[i];
		if (end_step(totals, thread, now))
			continue;
		*id_array_at(totals->by_id, struct live_thread *, thread->id) = NULL;
		g_ptr_array_remove_index_fast(totals->threads, i);
	}
	totals->advanced = now;
}

uint32_t live_totals_owner(const struct live_totals *totals, uint32_t resource)
{
	return tracker_owner(totals->tracker, resource);
}

struct live_counts live_totals_counts(const struct live_totals *totals)
{
	g_autoptr(GPtrArray) gils = sums_ranked(totals->gils);
	struct live_counts counts = { totals->lost_events, totals->throttled_ns,
		                      .gils = gils->len };

	for (guint i = 0; i < gils->len; i++) {
		uint32_t gil = ((const struct sum *)gils->pdata[i])->key.ids[0];
		counts.gils_on += !(catalog_resource(totals->catalog, gil)->flags & GIL_OFF);
	}
	return counts;
}
