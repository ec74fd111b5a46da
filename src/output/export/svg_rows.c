#include "output/export/svg_rows.h"

#include "output/view/wording.h"

enum {
	LOWEST_WITH_MARKS = 20
};

struct painter {
	const struct drawing *drawing;
	const struct lane *lanes;
	struct legend *legend;
};

static void paint_as(const struct painter *painter, int kind, const char *style, const char *label,
                     const struct band *band)
{
	struct paint paint = { style, lane_look(kind)->title, label, false };

	painter->legend->shares |= draw_lane(painter->drawing, &painter->lanes[kind], &paint, band);
}

static void paint(const struct painter *painter, int kind, const char *label,
                  const struct band *band)
{
	paint_as(painter, kind, lane_look(kind)->colour, label, band);
	painter->legend->lanes[kind] |= painter->lanes[kind].count > 0;
}

static void draw_thread(const struct painter *painter, bool needs_gil, int top, int height)
{
	size_t width = painter->drawing->width;
	struct window window = painter->drawing->window;
	g_autofree double *stacked = g_new0(double, 6 * width);
	struct band running = { top, height, false, stacked };
	struct band holding = { top, height, false, stacked + width };
	struct band waiting = { top, height, true, stacked + 2 * width };
	/* Parts of other spans are strips, so that those and their labels stay visible. */
	struct band lower = { top + height - height / 4, height / 4, false, stacked + 3 * width };
	struct band upper = { top, height / 4, true, stacked + 4 * width };
	struct band beneath = { top + height + 1, height / 8 + 1, false, stacked + 5 * width };

	paint(painter, LANE_IDLE, NULL, &waiting);
	for (const int *kind = (const int[]){ LANE_RUNNING, LANE_CPU_TIME, -1 }; *kind >= 0;
	     kind++) {
		if (needs_gil)
			paint_as(painter, *kind, "released", NULL, &running);
		else
			paint(painter, *kind, "inside", &running);
		painter->legend->running_without_gil |= needs_gil && painter->lanes[*kind].count;
	}
	if (needs_gil)
		paint(painter, LANE_HOLD, "inside", &holding);
	for (int kind = STATE_SPINNING; kind < STATE_UNKNOWN; kind++)
		if (kind != LANE_RUNNABLE)
			paint(painter, kind, "inside dark", &waiting);
	paint(painter, LANE_RUNNABLE, needs_gil ? NULL : "inside dark",
	      needs_gil ? &beneath : &waiting);
	/* Counters always gain a little, which would draw a line under every row. */
	if (lane_total(&painter->lanes[LANE_QUEUED]).covered > (window.to - window.from) / 100)
		paint(painter, LANE_QUEUED, NULL, &beneath);
	paint(painter, LANE_OFF_CPU, NULL, &lower);
	paint(painter, LANE_COLLECT, NULL, &upper);
	if (height >= LOWEST_WITH_MARKS && painter->lanes[LANE_REQUESTS].count) {
		draw_instants(painter->drawing, &painter->lanes[LANE_REQUESTS], top);
		painter->legend->lanes[LANE_REQUESTS] = true;
	}
}

/* Hatches a lane of another row over this one. */
static void draw_missing(const struct painter *painter, const struct zoom_row *row, int kind,
                         int top, int height)
{
	for (uint32_t i = 0; row && i < row->lanes[kind].count; i++) {
		const struct block *block = &row->lanes[kind].blocks[i];
		draw_box(painter->drawing, "gap", (struct window){ block->start, block->end }, top,
		         height);
		painter->legend->lanes[kind] = true;
	}
}

void draw_row(const struct drawing *drawing, const struct zoom *zoom, const struct shown_row *row,
              int top, int height, struct legend *legend)
{
	struct painter painter = { drawing, row->row->lanes, legend };
	const struct zoom_row *trace = zoom_find(zoom, ROW_TRACE, 0);
	bool is_thread = row->row->key.type == ROW_THREAD;

	draw_box(drawing, "track",
	         is_thread && axis_is_native(drawing->axis) ? row->life : WINDOW_ALL, top, height);
	if (is_thread) {
		draw_thread(&painter, row->gil, top, height);
		draw_missing(&painter, zoom_find(zoom, ROW_RESOURCE, row->gil), LANE_GAP, top,
		             height);
		if (!row->gil) {
			draw_missing(&painter, trace, LANE_PAUSE, top, height);
			draw_missing(&painter, row->row, LANE_PAUSE, top, height);
		}
	} else {
		g_autofree double *stacked = g_new0(double, drawing->width);
		legend->shares |=
			draw_lane(drawing, &row->row->lanes[LANE_HOLD],
		                  &(struct paint){ "holder", "Held", "inside dark", true },
		                  &(struct band){ top, height, false, stacked });
		legend->holders = true;
	}
	draw_missing(&painter, trace, LANE_GAP, top, height);
}
