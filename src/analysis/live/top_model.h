/* What each thread of a running program has been doing lately, as `treadle top` shows it. */
#pragma once

#include "analysis/live/live_findings.h"
#include "base/units.h"
#include "capture/session.h"

enum {
	BOARD_CELLS = 240,   /* of the timeline */
	BOARD_LEVELS = 8,    /* of a share in a cell; only none at all is level 0 */
	BOARD_LATELY_S = 10, /* what the longest wait, blame and findings cover */
};

#define BOARD_CELL_NS (250 * NS_PER_MS)

struct board_row {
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
	uint8_t held[BOARD_CELLS], waited[BOARD_CELLS]; /* levels, oldest first */
};

struct board_blame {
	uint32_t site;
	uint64_t wait_ns;
};

/* Stays valid for as long as the catalog: frames and stacks never change their ids. */
struct board_snapshot {
	uint64_t time, period;
	size_t gils;
	uint64_t held_ns, wait_ns;
	uint64_t lost_events; /* since the start */
	GArray *rows;         /* of board_row */
	GArray *blame;        /* of board_blame, largest first */
	GArray *findings;     /* of recent_finding */
};

struct board;

/* `flight` as in rolling_create(); `kernel_period` as in session_options. */
struct board *board_create(const struct catalog *catalog, const struct flight *flight,
                           uint64_t kernel_period);
void board_destroy(struct board *board);
/* An event_sink. */
void board_feed(void *board, const struct event *events, size_t count);
/* The board is done with the threads and GILs that ended before this time. */
uint64_t board_horizon(const struct board *board);

/* Ends a period. The threads' stacks are read through `session`, unless it is NULL. */
struct board_snapshot *board_snapshot_create(struct board *board, struct session *session,
                                             uint64_t now);
void board_snapshot_destroy(struct board_snapshot *snapshot);
