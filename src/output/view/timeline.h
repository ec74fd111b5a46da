/*
 * A trace as the viewer sees it. One pass gives the analysis and a summary of every row; it runs
 * in steps, so that a server can show what it has so far. Finer detail is replayed on demand.
 */
#pragma once

#include "analysis/analysis.h"
#include "output/view/tile.h"

struct tick_point {
	uint64_t time, tick;
};

/* A thinned list of one GIL's tick counts, ending with the latest. */
struct tick_axis {
	GArray *points;
	uint64_t seen, stride;
	struct zoom *summary; /* made at first use */
};

struct timeline {
	struct trace *trace;
	char *title;
	struct analysis *analysis;
	struct zoom *summary;
	GArray *caused;
	GArray *tick_axes; /* by GIL */
	GArray *cpu_gaps;  /* of window: where switch records are missing */
	bool in_cpu_gap;
	uint64_t events; /* read so far */
	bool loaded;
	/* The latest replay, which serves small moves without another. */
	struct zoom *detail;
	struct tile_request detail_scope;
};

/* Borrows the trace. */
struct timeline *timeline_create(struct trace *trace, const char *path);
void timeline_destroy(struct timeline *timeline);

/* Reads one more batch, until `loaded`. */
void timeline_step(struct timeline *timeline);
double timeline_progress(const struct timeline *timeline);

/* All of an axis. Empty for a GIL without ticks. */
struct window timeline_extent(const struct timeline *timeline, uint32_t axis);
/* Needs `loaded`, unless the axis is 0. */
struct zoom *timeline_summary(struct timeline *timeline, uint32_t axis);
/* Needs `loaded`. The caller destroys the result. */
struct zoom *timeline_replay(struct timeline *timeline, const struct tile_request *request,
                             size_t budget);
/* From the summary if that is fine enough, or while loading; else from a replay. */
json_t *timeline_tile(struct timeline *timeline, const struct tile_request *request, json_t *names);

typedef struct timeline timeline_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(timeline_t, timeline_destroy)
