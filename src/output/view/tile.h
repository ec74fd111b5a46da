/*
 * A tile is what the viewer draws from: some rows of a zoom, over one window, at one cell size.
 * viewer/lane.js decodes it.
 */
#pragma once

#include "analysis/summary/zoom.h"
#include "output/view/names.h"

struct tile_request {
	struct axis axis;
	struct window window;
	uint64_t cell;
	bool hasty;         /* the view is moving, so a coarse answer beats a slow one */
	const GArray *rows; /* of row_key; NULL for all */
};

/* A row's key is its type's letter and its id: "t12". */
#define ROW_LETTERS "gtrc"
struct label row_key_text(struct row_key key);

/* `whole` gives the lanes that only a whole replay has; it may be `zoom` itself. */
json_t *tile_json(const struct zoom *zoom, const struct zoom *whole,
                  const struct tile_request *request, struct names *names);
