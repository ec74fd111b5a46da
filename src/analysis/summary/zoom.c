#include "analysis/summary/zoom.h"

static uint64_t power_of_two_below(uint64_t value)
{
	return value ? UINT64_C(1) << (63 - __builtin_clzll(value)) : 0;
}

/* Merges `next` into `last` if the cell allows. The result is the same in any order of cells. */
static inline bool block_absorb(struct block *last, const struct block *next, uint64_t cell)
{
	if ((last->start ^ next->start) >= cell || last->longest >= cell || next->longest >= cell ||
	    last->count > UINT32_MAX - next->count)
		return false;
	last->end = next->end;
	last->covered += next->covered;
	last->count += next->count;
	if (next->longest > last->longest) {
		last->longest = next->longest;
		last->thread = next->thread;
		last->stack = next->stack;
		last->flags = next->flags;
	}
	return true;
}

static void lane_reserve(struct lane *lane, uint32_t capacity)
{
	lane->capacity = capacity;
	lane->blocks = g_renew(struct block, lane->blocks, capacity);
}

/* Returns whether the lane grew. */
static inline bool lane_add(struct lane *lane, const struct block *block, uint64_t cell)
{
	if (lane->count && block_absorb(&lane->blocks[lane->count - 1], block, cell))
		return false;
	if (lane->count == lane->capacity)
		lane_reserve(lane, lane->count + lane->count / 4 + 4);
	lane->blocks[lane->count++] = *block;
	return true;
}

void lane_deinit(struct lane *lane)
{
	g_free(lane->blocks);
	*lane = (struct lane){ 0 };
}

/* The first block that ends at `time` or later. */
static uint32_t lane_search(const struct lane *lane, uint64_t time)
{
	uint32_t low = 0, high = lane->count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (lane->blocks[middle].end < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void lane_extract(const struct lane *lane, struct window window, uint64_t cell, struct lane *out)
{
	cell = power_of_two_below(cell);
	for (uint32_t i = lane_search(lane, window.from);
	     i < lane->count && lane->blocks[i].start <= window.to; i++)
		lane_add(out, &lane->blocks[i], cell);
}

void lane_shares(const struct lane *lane, struct window window, size_t pixels, double *shares)
{
	if (window.to <= window.from)
		return;
	double scale = (double)pixels / (window.to - window.from);

	for (uint32_t i = lane_search(lane, window.from);
	     i < lane->count && lane->blocks[i].start < window.to; i++) {
		const struct block *block = &lane->blocks[i];
		if (!block->covered)
			continue;
		double density = (double)block->covered / (block->end - block->start);
		double left = (MAX(block->start, window.from) - window.from) * scale;
		double right = (MIN(block->end, window.to) - window.from) * scale;
		for (size_t x = left; x < pixels && x < right; x++)
			shares[x] += density * (MIN(right, x + 1) - MAX(left, x));
	}
}

static guint row_hash(const void *key)
{
	const struct zoom_row *row = key;
	return row->gil * 601 + row->thread;
}

static gboolean row_equal(const void *a, const void *b)
{
	const struct zoom_row *left = a, *right = b;
	return left->gil == right->gil && left->thread == right->thread;
}

static void row_destroy(void *data)
{
	struct zoom_row *row = data;
	for (int kind = 0; kind < LANE_KINDS; kind++)
		lane_deinit(&row->lanes[kind]);
	g_free(row);
}

struct zoom *zoom_create(uint64_t cell, size_t budget)
{
	struct zoom *zoom = g_new0(struct zoom, 1);
	zoom->cell = power_of_two_below(cell);
	zoom->budget = budget;
	zoom->rows = g_ptr_array_new_with_free_func(row_destroy);
	zoom->index = g_hash_table_new(row_hash, row_equal);
	return zoom;
}

void zoom_destroy(struct zoom *zoom)
{
	g_hash_table_destroy(zoom->index);
	g_ptr_array_unref(zoom->rows);
	g_free(zoom);
}

const struct zoom_row *zoom_find(const struct zoom *zoom, uint32_t gil, uint32_t thread)
{
	return g_hash_table_lookup(zoom->index, &(struct zoom_row){ .gil = gil, .thread = thread });
}

static struct zoom_row *row_obtain(struct zoom *zoom, uint32_t gil, uint32_t thread)
{
	struct zoom_row *row = (struct zoom_row *)zoom_find(zoom, gil, thread);
	if (!row) {
		row = g_new0(struct zoom_row, 1);
		row->gil = gil;
		row->thread = thread;
		g_ptr_array_add(zoom->rows, row);
		g_hash_table_add(zoom->index, row);
	}
	return row;
}

static inline void add(struct zoom *zoom, uint32_t gil, uint32_t thread, int kind,
                       struct block block)
{
	size_t slot = (gil * 601 + (gil >> 15) + thread) % G_N_ELEMENTS(zoom->recent);
	struct zoom_row *row = zoom->recent[slot];
	if (G_UNLIKELY(!row || row->gil != gil || row->thread != thread))
		row = zoom->recent[slot] = row_obtain(zoom, gil, thread);

	/* Lost records can leave two threads on one CPU; the earlier one keeps the overlap. */
	struct lane *lane = &row->lanes[kind];
	if (lane->count && G_UNLIKELY(block.start < lane->blocks[lane->count - 1].end)) {
		block.start = lane->blocks[lane->count - 1].end;
		if (block.end <= block.start)
			return;
	}
	block.covered = block.longest = block.end - block.start;
	block.count = 1;
	if (lane_add(lane, &block, zoom->cell))
		zoom->blocks++;
	else
		zoom->merged = true;
}

void zoom_coarsen(struct zoom *zoom)
{
	size_t before = zoom->blocks;

	zoom->cell = zoom->cell >> 63 ? zoom->cell : MAX(zoom->cell * 2, 1);
	for (guint i = 0; i < zoom->rows->len; i++) {
		struct zoom_row *row = zoom->rows->pdata[i];
		for (struct lane *lane = row->lanes; lane < row->lanes + LANE_KINDS; lane++) {
			uint32_t count = lane->count;
			lane->count = 0;
			for (uint32_t at = 0; at < count; at++) {
				struct block block = lane->blocks[at];
				zoom->blocks -= !lane_add(lane, &block, zoom->cell);
			}
			if (lane->count < lane->capacity / 4 * 3)
				lane_reserve(lane, lane->count);
		}
	}
	zoom->merged |= zoom->blocks < before;
}

static void keep_budget(struct zoom *zoom)
{
	/* Every lane needs a few blocks whatever the cell. */
	while (zoom->blocks > MAX(zoom->budget, (size_t)zoom->rows->len * 2 * LANE_KINDS) &&
	       !(zoom->cell >> 63))
		zoom_coarsen(zoom);
}

void zoom_add_spans(void *context, const struct span *spans, size_t count)
{
	struct zoom *zoom = context;

	for (const struct span *span = spans; span < spans + count; span++) {
		/* An empty one that is cut only carries a weight. */
		if (span->end <= span->start && (span->end < span->start || span->flags & SPAN_CUT))
			continue;
		struct block block = { .start = span->start,
			               .end = span->end,
			               .thread = span->thread,
			               .stack = span->stack,
			               .flags = span->flags };
		switch (span->kind) {
		case SPAN_HOLD:
			add(zoom, span->resource, span->thread, SPAN_HOLD, block);
			add(zoom, span->resource, 0, SPAN_HOLD, block);
			break;
		case SPAN_RUN:
			add(zoom, 0, span->thread, SPAN_RUN, block);
			add(zoom, ZOOM_CPUS, span->cpu, SPAN_RUN, block);
			break;
		case SPAN_RUNNABLE:
			add(zoom, 0, span->thread, SPAN_RUNNABLE, block);
			break;
		case SPAN_GAP:
			add(zoom, span->resource, 0, SPAN_GAP, block);
			break;
		case SPAN_BLAME:
			break;
		default:
			add(zoom, span->resource, span->thread, span->kind, block);
		}
	}
	keep_budget(zoom);
}

void zoom_add_events(void *context, const struct event *events, size_t count)
{
	struct zoom *zoom = context;

	for (const struct event *event = events; event < events + count; event++) {
		struct block instant = { event->time, event->time, .thread = event->thread };

		if (event->kind == EVENT_REQUEST)
			add(zoom, event->resource, event->thread, LANE_REQUESTS, instant);
		else if (!zoom->sightings)
			continue;
		else if (event->kind == EVENT_SEEN_ON)
			add(zoom, ZOOM_CPUS, (uint16_t)event->value, LANE_SIGHTINGS, instant);
		else if (event->kind == EVENT_TAKE && take_cpu(event->value) >= 0)
			add(zoom, ZOOM_CPUS, take_cpu(event->value), LANE_SIGHTINGS, instant);
	}
	keep_budget(zoom);
}

static void restore(struct block *block, const struct lane *whole)
{
	if (block->count != 1 || !(block->flags & SPAN_CUT))
		return;
	uint32_t at = lane_search(whole, block->end);
	if (at < whole->count && whole->blocks[at].count == 1 &&
	    whole->blocks[at].start <= block->start)
		*block = whole->blocks[at];
}

void zoom_restore_edges(struct zoom *zoom, const struct zoom *whole)
{
	for (guint i = 0; i < zoom->rows->len; i++) {
		struct zoom_row *row = zoom->rows->pdata[i];
		const struct zoom_row *known = zoom_find(whole, row->gil, row->thread);
		for (int kind = 0; known && kind < LANE_KINDS; kind++) {
			struct lane *lane = &row->lanes[kind];
			if (!lane->count)
				continue;
			restore(&lane->blocks[0], &known->lanes[kind]);
			restore(&lane->blocks[lane->count - 1], &known->lanes[kind]);
		}
	}
}
