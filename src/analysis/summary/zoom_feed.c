/* Which lane each span and event goes to. */
#include "analysis/summary/zoom.h"

/* Counters are read at least this often, so what one has gained is spread no further back. */
#define READING_PERIOD (100 * NS_PER_MS)

static inline struct zoom_row *row_of(struct zoom *zoom, enum row_type type, uint32_t id)
{
	struct zoom_row **row = &zoom->recent[(id + type * 2731) % G_N_ELEMENTS(zoom->recent)];

	if (G_UNLIKELY(!*row || (*row)->key.type != type || (*row)->key.id != id))
		*row = zoom_obtain(zoom, type, id);
	return *row;
}

static inline void add_block(struct zoom *zoom, struct lane *lane, const struct block *block)
{
	if (lane_add(lane, block, zoom->cell))
		zoom->blocks++;
	else
		zoom->merged = true;
}

/* Of two spans that overlap, as on one CPU after lost records, the earlier keeps the overlap. */
static inline void add(struct zoom *zoom, struct zoom_row *row, int kind, struct block block)
{
	struct lane *lane = &row->lanes[kind];

	if (G_UNLIKELY(block.start < lane_end(lane))) {
		block.start = lane_end(lane);
		block.flags |= SPAN_CUT;
		if (block.end <= block.start)
			return;
	}
	block.covered = block.longest = block.end - block.start;
	block.count = 1;
	add_block(zoom, lane, &block);
}

static struct block block_of_turn(const struct span *turn)
{
	struct block block = block_of_wait(turn);

	block.thread = turn->thread;
	block.stack = turn->stack ?: turn->responsible_stack;
	if (!turn->responsible)
		block.responsible_state = STATE_UNKNOWN;
	return block;
}

/* An owner is known only once it lets go. Then its waits meanwhile turn out not to be idle. */
static void move_out_of_idle(struct zoom *zoom, const struct span *owned)
{
	struct zoom_row *row = row_of(zoom, ROW_THREAD, owned->thread);
	struct lane *idle = &row->lanes[LANE_IDLE];
	uint32_t count = idle->count;

	for (; idle->count; idle->count--, zoom->blocks--) {
		const struct block *last = &idle->blocks[idle->count - 1];
		if (last->count > 1 || last->start / 2 + last->end / 2 < owned->start)
			break;
	}
	for (uint32_t i = idle->count; i < count; i++)
		add(zoom, row, catalog_traits(zoom->catalog, idle->blocks[i].resource)->state,
		    idle->blocks[i]);
}

/* Fills the end of a lock's row, where no owner has let go. */
static void add_last_owner(struct zoom *zoom, const struct span *wait)
{
	struct zoom_row *row = row_of(zoom, ROW_RESOURCE, wait->resource);
	bool only = lane_end(&row->lanes[LANE_HOLD]) <= wait->start;
	struct block block =
		only ? block_of_wait(wait)
		     : (struct block){ wait->start, wait->end, .resource = wait->resource };

	block.stack = block.responsible_stack;
	block.flags = SPAN_CUT;
	if (only || wait->flags & SPAN_CUT)
		add(zoom, row, LANE_HOLD, block);
}

static void add_wait(struct zoom *zoom, const struct span *wait)
{
	int state = wait->kind == SPAN_WAIT ? STATE_GIL : MIN(wait->state, STATE_UNKNOWN);

	add(zoom, row_of(zoom, ROW_THREAD, wait->thread),
	    wait->flags & SPAN_INNER  ? LANE_INNER
	    : wait->flags & SPAN_IDLE ? LANE_IDLE
	                              : state,
	    block_of_wait(wait));
	if (state == STATE_LOCK && !(wait->flags & SPAN_IDLE))
		add_last_owner(zoom, wait);
}

/* Marked spans overlap freely. The slow ones matter, so a longer one replaces those it overlaps. */
static void add_mark(struct zoom *zoom, const struct span *mark)
{
	struct zoom_row *row = row_of(zoom, ROW_RESOURCE, mark->resource);
	struct lane *lane = &row->lanes[LANE_HOLD];
	struct block block = block_of_turn(mark);
	uint64_t length = mark->end - mark->start;

	if (length >= zoom->cell) {
		uint32_t first = lane_search(lane, mark->start + 1);
		for (uint32_t i = first; i < lane->count; i++)
			if (lane->blocks[i].longest >= length)
				return;
		zoom->blocks -= lane->count - first;
		lane->count = first;
	}
	add(zoom, row, LANE_HOLD, block);
}

static inline void add_span(struct zoom *zoom, const struct span *span)
{
	struct block block = { .start = span->start,
		               .end = span->end,
		               .stack = span->stack,
		               .resource = span->resource,
		               .flags = (uint8_t)span->flags };
	struct zoom_row *row;

	switch (span->kind) {
	case SPAN_HOLD:
		block.thread = span->thread;
		add(zoom, row_of(zoom, ROW_RESOURCE, span->resource), LANE_HOLD, block);
		add(zoom, row_of(zoom, ROW_THREAD, span->thread), LANE_HOLD, block);
		break;
	case SPAN_TURN:
		add(zoom, row_of(zoom, ROW_RESOURCE, span->resource), LANE_HOLD,
		    block_of_turn(span));
		break;
	case SPAN_MARK:
		add_mark(zoom, span);
		break;
	case SPAN_OWNED:
		if (span->flags & SPAN_IDLE)
			break;
		block = block_of_turn(span);
		block.flags = SPAN_CUT;
		add(zoom, row_of(zoom, ROW_RESOURCE, span->resource), LANE_HOLD, block);
		move_out_of_idle(zoom, span);
		break;
	case SPAN_WAIT:
	case SPAN_BLOCKED:
		add_wait(zoom, span);
		break;
	case SPAN_RUN:
		block.thread = span->thread;
		add(zoom, row_of(zoom, ROW_THREAD, span->thread), LANE_RUNNING, block);
		add(zoom, row_of(zoom, ROW_CPU, span->cpu), LANE_RUNNING, block);
		break;
	case SPAN_RUNNABLE:
		add(zoom, row = row_of(zoom, ROW_THREAD, span->thread), LANE_RUNNABLE, block);
		row->preempted_ns += span->end - span->start;
		break;
	case SPAN_HELD_OFF_CPU:
	case SPAN_COLLECT:
		add(zoom, row_of(zoom, ROW_THREAD, span->thread),
		    span->kind == SPAN_COLLECT ? LANE_COLLECT : LANE_OFF_CPU, block);
		break;
	case SPAN_GAP:
		add(zoom, row_of(zoom, span->resource ? ROW_RESOURCE : ROW_TRACE, span->resource),
		    LANE_GAP, block);
		break;
	default:
		break;
	}
}

void zoom_add_spans(void *zoom, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++)
		/* An empty one that is cut only carries a weight. */
		if (span->end > span->start ||
		    (span->end == span->start && !(span->flags & SPAN_CUT)))
			add_span(zoom, span);
	zoom_keep_budget(zoom);
}

/* Spreads a counter's gain over the time before its reading. Returns how much found room. */
static uint64_t add_share(struct zoom *zoom, struct zoom_row *row, int kind, uint64_t time,
                          uint64_t gain)
{
	struct lane *lane = &row->lanes[kind];
	uint64_t room = time - MIN(time, MAX(lane_end(lane), row->started_at));
	struct block block = { .start = time - MIN(room, MAX(gain, READING_PERIOD)),
		               .end = time,
		               .covered = MIN(gain, room),
		               .count = 2 };

	if (block.covered)
		zoom->blocks += lane_add(lane, &block, zoom->cell);
	return block.covered;
}

/*
 * Switch records show a pre-empted thread's wait for a CPU, but not that of a thread that has just
 * woken. The counter has both, so the rest is what it gained beyond the spans that have ended.
 */
static void add_queued(struct zoom *zoom, struct zoom_row *row, const struct event *reading)
{
	const struct lane *preempted = &row->lanes[LANE_RUNNABLE];
	uint64_t later = 0;

	for (uint32_t i = lane_search(preempted, reading->time + 1); i < preempted->count; i++)
		later += preempted->blocks[i].covered;
	row->unplaced_ns += (int64_t)MIN(reading->value, INT32_MAX * NS_PER_MS);
	int64_t rest = row->unplaced_ns - (int64_t)(row->preempted_ns - later);
	if (rest > 0)
		row->unplaced_ns -= (int64_t)add_share(zoom, row, LANE_QUEUED, reading->time, rest);
}

static void set_paused(struct zoom *zoom, struct zoom_row *row, bool paused, uint64_t time)
{
	if (row->paused == paused)
		return;
	if (!paused)
		add(zoom, row, LANE_PAUSE, (struct block){ .start = row->paused_at, .end = time });
	zoom->paused_rows += paused ? 1 : -1;
	row->paused = paused;
	row->paused_at = time;
}

static void add_instant(struct zoom *zoom, struct zoom_row *row, int kind,
                        const struct event *event)
{
	add(zoom, row, kind, (struct block){ event->time, event->time, .thread = event->thread });
}

static void add_event(struct zoom *zoom, const struct event *event)
{
	struct zoom_row *row;

	switch (event->kind) {
	case EVENT_REQUEST:
		add_instant(zoom, row_of(zoom, ROW_THREAD, event->thread), LANE_REQUESTS, event);
		break;
	case EVENT_TAKE:
	case EVENT_SEEN_ON: {
		int cpu =
			event->kind == EVENT_TAKE ? take_cpu(event->value) : (uint16_t)event->value;
		if (!zoom->has_switches && cpu >= 0)
			add_instant(zoom, row_of(zoom, ROW_CPU, cpu), LANE_SIGHTINGS, event);
		break;
	}
	case EVENT_CPU_TIME:
		row = row_of(zoom, ROW_THREAD, event->thread);
		if (!zoom->has_switches || row->paused || row_of(zoom, ROW_TRACE, 0)->paused)
			add_share(zoom, row, LANE_CPU_TIME, event->time, event->value);
		break;
	case EVENT_RUNQUEUE_TIME:
		add_queued(zoom, row_of(zoom, ROW_THREAD, event->thread), event);
		break;
	case EVENT_SWITCHES_LOST:
		set_paused(zoom,
		           row_of(zoom, event->thread ? ROW_THREAD : ROW_TRACE, event->thread),
		           true, event->time);
		break;
	case EVENT_RUN:
	case EVENT_PREEMPT:
	case EVENT_SLEEP:
		if (!zoom->paused_rows)
			break;
		set_paused(zoom, row_of(zoom, ROW_TRACE, 0), false, event->time);
		set_paused(zoom, row_of(zoom, ROW_THREAD, event->thread), false, event->time);
		break;
	case EVENT_THREAD_START:
		row = row_of(zoom, ROW_THREAD, event->thread);
		row->started_at = event->time;
		row->ended = false;
		break;
	case EVENT_THREAD_END:
		set_paused(zoom, row = row_of(zoom, ROW_THREAD, event->thread), false, event->time);
		row->ended = true;
		break;
	case EVENT_RESOURCE_END:
		if ((row = (struct zoom_row *)zoom_find(zoom, ROW_RESOURCE, event->resource)))
			row->ended = true;
		break;
	default:
		break;
	}
}

void zoom_add_events(void *context, const struct event *events, size_t count)
{
	struct zoom *zoom = context;

	for (const struct event *event = events; event < events + count; event++)
		if (event->kind > EVENT_WAIT || !zoom->has_switches)
			add_event(zoom, event);
	zoom_keep_budget(zoom);
}

void zoom_finish(struct zoom *zoom)
{
	for (guint i = 0; i < zoom->rows->len; i++)
		set_paused(zoom, zoom->rows->pdata[i], false, zoom->window.to);
}
