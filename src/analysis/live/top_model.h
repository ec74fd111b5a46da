/* What each thread of a running program has been doing lately, as `treadle top` shows it. */
#pragma once

#include "analysis/live/live_findings.h"
#include "base/units.h"
#include "capture/session.h"

enum {
	TOP_MODEL_CELLS = 240,   /* of the timeline */
	TOP_MODEL_LEVELS = 8,    /* of a share in a cell; only none at all is level 0 */
	TOP_MODEL_LATELY_S = 10, /* what the longest wait, blame and findings cover */
};

#define TOP_MODEL_CELL_NS (250 * NS_PER_MS)

struct top_row {
	uint32_t thread, pid, tid;
	char *name;
	bool python; /* has used a GIL, or has a Python stack */
	/* Since the previous snapshot. */
	uint64_t held_ns, wait_ns;
	double cpu, runqueue; /* shares of that time; below 0 when unknown */
	uint64_t longest_wait_ns;
	/* How long it has been holding or waiting; 0 when it is not. */
	uint64_t holding_ns, waiting_ns;
	uint32_t gil;
	uint32_t stack;  /* where it is now; 0 when that could not be read */
	uint32_t native; /* the native frame that its current hold was last seen in */
	uint8_t held[TOP_MODEL_CELLS], waited[TOP_MODEL_CELLS]; /* levels, oldest first */
};

struct top_blame {
	uint32_t site;
	uint64_t wait_ns;
};

/* Stays valid for as long as the catalog: frames and stacks never change their ids. */
struct top_snapshot {
	uint64_t time, period;
	size_t gils;
	uint64_t held_ns, wait_ns;
	uint64_t lost_events; /* since the start */
	GArray *rows;         /* of top_row */
	GArray *blame;        /* of top_blame, largest first */
	GArray *findings;     /* of recent_finding */
};

struct top_model;

/* `flight` as in live_findings_create(); `kernel_period` as in session_options. */
struct top_model *top_model_create(const struct catalog *catalog, const struct flight *flight,
                                   uint64_t kernel_period);
void top_model_destroy(struct top_model *top_model);
/* An event_sink. */
void top_model_feed(void *top_model, const struct event *events, size_t count);
/* The board is done with the threads and GILs that ended before this time. */
uint64_t top_model_horizon(const struct top_model *top_model);

/* Ends a period. The threads' stacks are read through `session`, unless it is NULL. */
struct top_snapshot *top_snapshot_create(struct top_model *top_model, struct session *session,
                                         uint64_t now);
void top_snapshot_destroy(struct top_snapshot *snapshot);
