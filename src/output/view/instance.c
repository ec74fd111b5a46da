#include "output/view/instance.h"

#include "output/view/wording.h"

struct instance instance_of_stall(const struct stall *stall)
{
	return (struct instance){
		stall->thread,
		LANE_GIL,
		{ .start = stall->start,
		  .end = stall->start + stall->wait_ns,
		  .thread = stall->culprit_thread,
		  .stack = stall->stack,
		  .responsible_stack = stall->culprit_stack,
		  .culprit = stall->culprit_thread,
		  .culprit_stack = stall->culprit_stack,
		  .resource = stall->gil,
		  .flags = stall->cut ? SPAN_CUT : 0 },
	};
}

struct instance instance_of_wait(const struct span *wait)
{
	return (struct instance){ wait->thread, MIN(wait->state, STATE_UNKNOWN),
		                  block_of_wait(wait) };
}

/* The longest hold at the finding's line, for a finding that names no instance. */
static struct window longest_hold(const struct finding *finding, const struct zoom *zoom)
{
	const struct lane *holds = zoom_lane(zoom, ROW_THREAD, finding->thread, LANE_HOLD);
	uint32_t site = catalog_site(zoom->catalog, finding->stack);
	struct window best = { 0 };

	for (const struct block *hold = holds->blocks; hold < holds->blocks + holds->count; hold++)
		if (hold->count == 1 && hold->longest > best.to - best.from &&
		    hold->flags & SPAN_CONTENDED &&
		    catalog_site(zoom->catalog, hold->stack) == site)
			best = (struct window){ hold->start, hold->end };
	return best;
}

/* The part of their union that a wait shares with the window; 0 unless it has half of that. */
static double likeness(const struct block *wait, struct window window)
{
	uint64_t from = MAX(wait->start, window.from), to = MIN(wait->end, window.to);

	if (wait->count > 1 || to <= from || to - from < (window.to - window.from) / 2)
		return 0;
	return (double)(to - from) / (MAX(wait->end, window.to) - MIN(wait->start, window.from));
}

/* A span that has half of the window has its middle. */
static uint64_t middle_of(struct window window)
{
	return window.from + (window.to - window.from) / 2;
}

static bool concerns(const struct finding *finding, const struct instance *wait,
                     const struct catalog *catalog)
{
	if (finding->victim)
		return wait->thread == finding->victim;
	if (wait->lane == LANE_GIL)
		return catalog_thread(catalog, wait->thread)->process ==
		       catalog_thread(catalog, finding->thread)->process;
	return wait->thread == finding->thread || wait->block.thread == finding->thread ||
	       wait->block.culprit == finding->thread;
}

static struct instance likest_wait(const struct finding *finding, const struct zoom *zoom,
                                   struct window window)
{
	struct instance best = { 0 };
	double most = 0;

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		for (int kind = 0; row->key.type == ROW_THREAD && kind < STATE_COUNT; kind++) {
			const struct lane *lane = &row->lanes[kind];
			uint32_t at = lane_search(lane, middle_of(window));
			if (!lane_is_waiting(kind) || at == lane->count)
				continue;
			struct instance wait = { row->key.id, kind, lane->blocks[at] };
			double score = likeness(&wait.block, window);
			if (score > most && concerns(finding, &wait, zoom->catalog)) {
				most = score;
				best = wait;
			}
		}
	}
	return best;
}

struct instance instance_of_finding(const struct finding *finding, const struct zoom *zoom)
{
	struct window window = { finding->start, finding->end };

	if (window.to <= window.from)
		window = longest_hold(finding, zoom);
	if (window.to <= window.from)
		return (struct instance){ 0 };

	/* No thread waits for a loop or a scheduler, so its turn is the instance. */
	const struct lane *turns = zoom_lane(zoom, ROW_RESOURCE, finding->resource, LANE_HOLD);
	uint32_t at = lane_search(turns, middle_of(window));
	if (catalog_traits(zoom->catalog, finding->resource)->state == STATE_UNKNOWN &&
	    at < turns->count && likeness(&turns->blocks[at], window) > 0)
		return (struct instance){ turns->blocks[at].thread, LANE_HOLD, turns->blocks[at] };

	struct instance wait = likest_wait(finding, zoom, window);
	if (!wait.thread)
		return (struct instance){ finding->thread,
			                  LANE_HOLD,
			                  { window.from, window.to, .stack = finding->stack } };
	if (wait.lane == LANE_GIL && wait.thread != finding->thread) {
		wait.block.thread = wait.block.culprit = finding->thread;
		wait.block.responsible_stack = wait.block.culprit_stack = finding->stack;
	}
	return wait;
}

json_t *instance_json(const struct instance *instance, struct names *names)
{
	const struct block *block = &instance->block;

	if (!instance->thread)
		return json_null();
	return json_pack("{sI ss sI sI sb sI sI sI sI ss sI sI ss}",
	                 NUMBER("thread", names_thread(names, instance->thread)), "lane",
	                 lane_look(instance->lane)->name, NUMBER("start", block->start),
	                 NUMBER("end", block->end), "cut", block->flags & SPAN_CUT,
	                 NUMBER("stack", names_stack(names, block->stack)),
	                 NUMBER("resource", names_resource(names, block->resource)),
	                 NUMBER("responsible", names_thread(names, block->thread)),
	                 NUMBER("responsibleStack", names_stack(names, block->responsible_stack)),
	                 "responsibleLane",
	                 lane_look(MIN(block->responsible_state, STATE_UNKNOWN))->name,
	                 NUMBER("culprit", names_thread(names, block->culprit)),
	                 NUMBER("culpritStack", names_stack(names, block->culprit_stack)),
	                 "culpritLane", lane_look(MIN(block->culprit_state, STATE_UNKNOWN))->name);
}
