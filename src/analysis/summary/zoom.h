/*
 * Spans summarised for drawing, in bounded memory. The axis is divided into cells. A span at least
 * a cell long is kept as it is; shorter ones that start in the same cell become one block, which
 * keeps their total and their longest. When the blocks outgrow the budget the cell doubles.
 */
#pragma once

#include "analysis/replay.h"

struct block {
	uint64_t start, end;
	uint64_t covered; /* by its spans; with a count of 1 that is end - start */
	uint64_t longest;
	uint32_t count;
	uint32_t thread, stack, flags; /* of the longest */
};

/* Blocks in order of time, never overlapping. */
struct lane {
	struct block *blocks;
	uint32_t count, capacity;
};

/* A lane for each kind of span but SPAN_BLAME, and two of instants. */
enum {
	LANE_REQUESTS = SPAN_KINDS,
	LANE_SIGHTINGS,
	LANE_KINDS,
	ZOOM_CPUS = 1 << 24, /* above every GIL's id */
};

/*
 * gil        thread   lanes
 * a GIL      its id   SPAN_HOLD, SPAN_WAIT, SPAN_HELD_OFF_CPU, SPAN_COLLECT, LANE_REQUESTS
 * a GIL      0        SPAN_HOLD of all its threads, SPAN_GAP
 * 0          its id   SPAN_RUN, SPAN_RUNNABLE
 * 0          0        SPAN_GAP of every GIL
 * ZOOM_CPUS  the CPU  SPAN_RUN of all threads, LANE_SIGHTINGS
 */
struct zoom_row {
	uint32_t gil, thread;
	struct lane lanes[LANE_KINDS];
};

struct zoom {
	uint64_t cell;   /* a power of two, or 0 while every span is kept */
	bool merged;     /* some block stands for several spans */
	GPtrArray *rows; /* of zoom_row, in order of appearance */
	bool sightings;  /* set it to keep where threads were seen, for want of switch records */
	size_t blocks, budget;
	GHashTable *index;
	struct zoom_row *recent[8192];
};

/* `cell` is rounded down to a power of two. For a picture, give half a pixel or less. */
struct zoom *zoom_create(uint64_t cell, size_t budget);
void zoom_destroy(struct zoom *zoom);
/* A span_sink, and an event_sink for the instants. Feed both. */
void zoom_add_spans(void *zoom, const struct span *spans, size_t count);
void zoom_add_events(void *zoom, const struct event *events, size_t count);
/* Doubles the cell. */
void zoom_coarsen(struct zoom *zoom);

/* Feeds it the part of a trace that is inside `window`. */
void zoom_replay(struct zoom *zoom, struct trace *trace, struct window window);

/*
 * Feeds it one GIL's rows with that GIL's ticks for times. `ticks` is the window on that axis;
 * reading starts at `time`, when the count must not yet have reached it, and may be 0.
 */
void zoom_replay_ticks(struct zoom *zoom, struct trace *trace, uint32_t gil, struct window ticks,
                       uint64_t time);

/* Gives the spans that a window cut at either end of a lane their whole length from `whole`. */
void zoom_restore_edges(struct zoom *zoom, const struct zoom *whole);

/* NULL for a row that has no spans. */
const struct zoom_row *zoom_find(const struct zoom *zoom, uint32_t gil, uint32_t thread);

/* Fills an empty lane with the blocks that touch `window`, merged to cells of `cell`. */
void lane_extract(const struct lane *lane, struct window window, uint64_t cell, struct lane *out);
void lane_deinit(struct lane *lane);
/* Divides `window` into `pixels` and adds to each the share of it, 0 to 1, that the lane covers. */
void lane_shares(const struct lane *lane, struct window window, size_t pixels, double *shares);

typedef struct zoom zoom_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(zoom_t, zoom_destroy)
