#include "analysis/summary/zoom.h"

#include <string.h>

enum {
	OUTSIDE_DISCOUNT = 32,
	ROWS_KEPT = 8192,
	BLOCKS_A_ROW = 16, /* whatever the cell */
};

static guint row_hash(const void *data)
{
	const struct row_key *key = data;
	return key->id * 4 + key->type;
}

static gboolean row_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct row_key));
}

static void row_destroy(void *data)
{
	struct zoom_row *row = data;
	for (int kind = 0; kind < LANE_KINDS; kind++)
		lane_deinit(&row->lanes[kind]);
	g_free(row);
}

struct zoom *zoom_create(const struct catalog *catalog, struct window window, uint64_t cell,
                         size_t budget)
{
	struct zoom *zoom = g_new0(struct zoom, 1);
	const char *source =
		json_string_value(json_object_get(catalog_facts(catalog), "cpu_source"));

	zoom->catalog = catalog;
	zoom->window = window;
	zoom->cell = cell_at_most(cell);
	zoom->budget = budget;
	zoom->rows_max = (size_t)2 * ROWS_KEPT;
	zoom->has_switches = g_strcmp0(source, "proc");
	zoom->rows = g_ptr_array_new();
	zoom->index = g_hash_table_new_full(row_hash, row_equal, row_destroy, NULL);
	return zoom;
}

void zoom_destroy(struct zoom *zoom)
{
	g_hash_table_destroy(zoom->index);
	g_ptr_array_unref(zoom->rows);
	g_free(zoom);
}

const struct zoom_row *zoom_find(const struct zoom *zoom, enum row_type type, uint32_t id)
{
	return g_hash_table_lookup(zoom->index, &(struct row_key){ type, id });
}

const struct lane *zoom_lane(const struct zoom *zoom, enum row_type type, uint32_t id, int kind)
{
	static const struct lane empty;
	const struct zoom_row *row = zoom_find(zoom, type, id);

	return row ? &row->lanes[kind] : &empty;
}

struct zoom_row *zoom_obtain(struct zoom *zoom, enum row_type type, uint32_t id)
{
	struct zoom_row *row = (struct zoom_row *)zoom_find(zoom, type, id);

	if (!row) {
		row = g_new0(struct zoom_row, 1);
		row->key = (struct row_key){ type, id };
		row->started_at = zoom->window.from;
		g_ptr_array_add(zoom->rows, row);
		g_hash_table_add(zoom->index, row);
	}
	return row;
}

uint64_t zoom_row_activity(const struct zoom_row *row)
{
	uint64_t waited = 0, worked = 0;

	for (int kind = 0; kind < LANE_KINDS; kind++) {
		/* A helper that sits in one read all its life is not busy. */
		if (kind == STATE_IO || kind == STATE_SLEEP)
			waited += lane_total(&row->lanes[kind]).covered / OUTSIDE_DISCOUNT;
		else if (lane_is_waiting(kind))
			waited += lane_total(&row->lanes[kind]).covered;
		else if (kind == LANE_HOLD || kind == LANE_RUNNING || kind == LANE_CPU_TIME)
			worked = MAX(worked, lane_total(&row->lanes[kind]).covered);
	}
	return waited + worked;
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

struct ranked_row {
	uint64_t activity;
	guint index;
};

static int by_activity(const void *a, const void *b)
{
	const struct ranked_row *left = a, *right = b;
	return (left->activity < right->activity) - (left->activity > right->activity);
}

/* A row that has not ended must stay, or it would come back with a part of its spans. */
static void drop_quiet_rows(struct zoom *zoom)
{
	g_autoptr(GArray) ended = g_array_new(FALSE, FALSE, sizeof(struct ranked_row));
	guint kept = 0;

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		if (row->ended)
			g_array_append_val(ended,
			                   ((struct ranked_row){ zoom_row_activity(row), i }));
	}
	g_array_sort(ended, by_activity);
	for (guint i = ROWS_KEPT; i < ended->len; i++) {
		guint index = g_array_index(ended, struct ranked_row, i).index;
		struct zoom_row *row = g_steal_pointer(&zoom->rows->pdata[index]);
		for (int kind = 0; kind < LANE_KINDS; kind++)
			zoom->blocks -= row->lanes[kind].count;
		zoom->threads_dropped += row->key.type == ROW_THREAD;
		g_hash_table_remove(zoom->index, row);
	}
	for (guint i = 0; i < zoom->rows->len; i++)
		if (zoom->rows->pdata[i])
			zoom->rows->pdata[kept++] = zoom->rows->pdata[i];
	g_ptr_array_set_size(zoom->rows, (int)kept);
	memset((void *)zoom->recent, 0, sizeof(zoom->recent));
	zoom->rows_max = (size_t)2 * MAX(kept, ROWS_KEPT);
}

void zoom_keep_budget(struct zoom *zoom)
{
	if (zoom->rows->len > zoom->rows_max)
		drop_quiet_rows(zoom);
	while (zoom->blocks > MAX(zoom->budget, (size_t)zoom->rows->len * BLOCKS_A_ROW) &&
	       !(zoom->cell >> 63))
		zoom_coarsen(zoom);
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
		const struct zoom_row *known = zoom_find(whole, row->key.type, row->key.id);
		for (int kind = 0; known && kind < LANE_KINDS; kind++) {
			struct lane *lane = &row->lanes[kind];
			if (!lane->count)
				continue;
			restore(&lane->blocks[0], &known->lanes[kind]);
			restore(&lane->blocks[lane->count - 1], &known->lanes[kind]);
		}
	}
}
