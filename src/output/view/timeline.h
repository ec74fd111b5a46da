/*
 * A trace as the viewer sees it. One pass gives the analysis and a summary of every row; it runs
 * in steps, so that a server can show what it has so far. Finer detail is replayed on demand.
 */
#pragma once

#include "output/view/figures.h"
#include "output/view/tile.h"

struct timeline {
	struct trace *trace;
	char *title;
	struct window window;     /* the part that is shown */
	GHashTable *chosen_marks; /* as in tracker_options; they narrow the figures, not the rows */
	struct analysis *analysis;
	struct gathered gathered; /* its zoom is the summary on the trace's own axis */
	GArray *tick_maps;        /* by GIL, for those that count ticks beside times */
	uint64_t events;          /* read so far */
	bool loaded;
	/* The summary on the last GIL's ticks that were asked for. */
	struct zoom *tick_summary;
	uint32_t tick_summary_gil;
	/* The latest replay, which serves small moves without another. */
	struct zoom *detail;
	struct tile_request detail_scope;
};

/* Borrows the trace and `chosen_marks`, which may be NULL. */
struct timeline *timeline_create(struct trace *trace, const char *path, struct window window,
                                 GHashTable *chosen_marks);
void timeline_destroy(struct timeline *timeline);

/* Reads one more batch, until `loaded`. */
void timeline_step(struct timeline *timeline);
double timeline_progress(const struct timeline *timeline);

/* A GIL's ticks, or for 0 the trace's own axis. */
struct axis timeline_axis(const struct timeline *timeline, uint32_t gil);
/* All of an axis. Empty for a GIL without ticks. */
struct window timeline_extent(const struct timeline *timeline, struct axis axis);
/* A GIL's ticks need `loaded`. */
struct zoom *timeline_summary(struct timeline *timeline, struct axis axis);
/* Needs `loaded`. The caller destroys the result. */
struct zoom *timeline_replay(struct timeline *timeline, const struct tile_request *request,
                             size_t budget);
/* From the summary if that is fine enough, or while loading; else from a replay. */
json_t *timeline_tile(struct timeline *timeline, const struct tile_request *request,
                      struct names *names);

typedef struct timeline timeline_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(timeline_t, timeline_destroy)
