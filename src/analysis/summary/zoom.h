/*
 * A trace summarised for drawing, in bounded memory: a row of lanes for each thread, resource and
 * CPU. When the blocks outgrow the budget, the cell doubles.
 */
#pragma once

#include "analysis/summary/axis.h"
#include "analysis/summary/lane.h"

enum row_type {
	ROW_TRACE,    /* id 0: LANE_GAP and LANE_PAUSE, which concern every row */
	ROW_THREAD,   /* any lane */
	ROW_RESOURCE, /* LANE_HOLD: who held it, or owned it while others waited; LANE_GAP */
	ROW_CPU,      /* LANE_RUNNING and LANE_SIGHTINGS of all threads */
};

/* The first lanes are the states. A wait in one of those is neither idle nor inside another. */
enum lane_kind {
	LANE_RUNNING = STATE_RUNNING,   /* on a CPU, by switch records */
	LANE_RUNNABLE = STATE_RUNNABLE, /* pre-empted, likewise */
	LANE_GIL = STATE_GIL,
	LANE_IDLE = STATE_COUNT,
	LANE_INNER, /* waits inside other waits */
	LANE_HOLD,
	LANE_OFF_CPU, /* parts of holds */
	LANE_COLLECT, /* likewise */
	LANE_GAP,
	LANE_REQUESTS, /* instants */
	LANE_SIGHTINGS,

	/* These depend on events from before a window, so only a whole replay has all of them. */
	LANE_PAUSE,    /* no switch records */
	LANE_QUEUED,   /* shares: what the run-queue counter has beyond LANE_RUNNABLE */
	LANE_CPU_TIME, /* shares: the CPU counter, where there are no switch records */
	LANE_KINDS,
};

/* Whether a thread in this lane wants to go on and cannot. */
static inline bool lane_is_waiting(int kind)
{
	return (kind > STATE_RUNNING && kind < STATE_UNKNOWN) || kind == LANE_QUEUED;
}

struct row_key {
	uint32_t type, id;
};

struct zoom_row {
	struct row_key key;
	struct lane lanes[LANE_KINDS];

	/* For zoom_feed.c. */
	bool ended, paused;
	uint64_t started_at, paused_at, preempted_ns;
	int64_t unplaced_ns; /* counted in the run queue, and not yet in LANE_QUEUED */
};

struct zoom {
	const struct catalog *catalog;
	struct window window;
	uint64_t cell;   /* a power of two, or 0 while every span is kept */
	bool merged;     /* some block stands for several spans */
	GPtrArray *rows; /* of zoom_row, in order of appearance */
	/* Past some thousands of rows, the least busy of those that have ended go. */
	uint64_t threads_dropped;
	size_t blocks, budget, rows_max;
	bool has_switches;
	guint paused_rows;
	GHashTable *index;
	struct zoom_row *recent[8192];
};

/* `cell` is rounded down to a power of two. For a picture, give half a pixel or less. */
struct zoom *zoom_create(const struct catalog *catalog, struct window window, uint64_t cell,
                         size_t budget);
void zoom_destroy(struct zoom *zoom);

/* A span_sink and an event_sink. Feed a batch of events after the spans that it ends. */
void zoom_add_spans(void *zoom, const struct span *spans, size_t count);
void zoom_add_events(void *zoom, const struct event *events, size_t count);
/* Ends the pauses that are still open. */
void zoom_finish(struct zoom *zoom);

/*
 * Feeds and finishes it with its window of `axis`. For a GIL's ticks, reading starts at `time`,
 * when the count must not yet have reached the window; it may be 0.
 */
void zoom_replay(struct zoom *zoom, struct trace *trace, struct axis axis, uint64_t time,
                 void (*progress)(double fraction));

/* Doubles the cell. */
void zoom_coarsen(struct zoom *zoom);
/* Coarsens and drops rows until it is within its limits. */
void zoom_keep_budget(struct zoom *zoom);
/* Gives the spans that a window cut at either end of a lane their whole length from `whole`. */
void zoom_restore_edges(struct zoom *zoom, const struct zoom *whole);

/* NULL for a row that nothing is known of. */
const struct zoom_row *zoom_find(const struct zoom *zoom, enum row_type type, uint32_t id);
/* Never NULL: a row that nothing is known of has empty lanes. */
const struct lane *zoom_lane(const struct zoom *zoom, enum row_type type, uint32_t id, int kind);
/* Makes the row if need be. */
struct zoom_row *zoom_obtain(struct zoom *zoom, enum row_type type, uint32_t id);

/* The time that a row spent at work or waiting, by which rows are ranked. */
uint64_t zoom_row_activity(const struct zoom_row *row);

typedef struct zoom zoom_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(zoom_t, zoom_destroy)
