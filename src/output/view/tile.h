/*
 * A tile is what the viewer draws from: some rows of a zoom, over one window, at one cell size.
 * viewer/lane.js decodes it.
 */
#pragma once

#include "analysis/summary/zoom.h"

struct row_key {
	uint32_t gil, thread;
};

struct tile_request {
	uint32_t axis; /* 0 for the trace's own, else the GIL whose ticks are wanted */
	struct window window;
	uint64_t cell;
	bool hasty;         /* the view is moving, so a coarse answer beats a slow one */
	const GArray *rows; /* of row_key; NULL for all */
};

/* Adds the stacks that the tile uses to `names`. */
json_t *tile_json(const struct zoom *zoom, const struct tile_request *request,
                  const struct catalog *catalog, json_t *names);
