/* Which rows of a zoom a picture shows, and what they are called. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/summary/zoom.h"

enum {
	ROW_NAME_COLUMNS = 20
};

struct shown_row {
	const struct zoom_row *row;
	uint32_t process;
	uint32_t gil;       /* of a thread that needs one to run Python */
	struct window life; /* of a thread; empty until the analysis is finished */
	uint64_t lived;     /* less than that where brief threads share an id */
	uint64_t activity;
	char *name; /* printable, short, and unlike the others of its process */
};

/* The state that a thread waited in most. Both lanes of waiting for a CPU count as one. */
struct main_wait {
	int lane;
	uint64_t time;
	uint64_t longest; /* of any state */
};

struct main_wait row_main_wait(const struct zoom_row *row);

/* A new array of shown_row: the threads and resources, busiest first. */
GArray *rows_to_show(const struct zoom *zoom, const struct analysis *analysis, bool finished);
