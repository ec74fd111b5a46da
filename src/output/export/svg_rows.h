/* The rows of the SVG picture: a thread's states, or a resource's holders. */
#pragma once

#include "output/export/drawing.h"
#include "output/view/rows.h"

/* What the legend must explain. */
struct legend {
	bool lanes[LANE_KINDS];
	bool running_without_gil, holders, shares;
};

void draw_row(const struct drawing *drawing, const struct zoom *zoom, const struct shown_row *row,
              int top, int height, struct legend *legend);
