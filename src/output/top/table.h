/* The table of threads, as both the screen and the plain lines show it. */
#pragma once

#include <stdio.h>

#include "analysis/live/top_model.h"

enum column {
	COLUMN_HELD,
	COLUMN_WAIT,
	COLUMN_LOCK,
	COLUMN_LONGEST,
	COLUMN_CPU,
	COLUMN_RUNQUEUE,
	COLUMN_FIGURES,
	COLUMN_NAME = COLUMN_FIGURES,
	COLUMN_COUNT,
};

struct column_info {
	const char *name, *title;
	int width;
	char key; /* sorts by it */
};

extern const struct column_info table_columns[COLUMN_COUNT];

struct selection {
	enum column sort;
	const char *filter; /* part of a name, in any case, or a glob, or a PID or TID; or empty */
};

/* The snapshot's rows that pass the filter, in order. They still belong to the snapshot. */
GPtrArray *table_rows(const struct top_snapshot *snapshot, const struct selection *selection);
struct label table_figure(const struct top_snapshot *snapshot, const struct top_row *row,
                          enum column column);
/* A column about the GIL or locks is there only for a program that has them. */
bool table_has_column(const struct top_snapshot *snapshot, enum column column);
/* The thread that keeps most others waiting, else the longest holder of a GIL; or NULL. */
const struct top_row *table_holder(const struct top_snapshot *snapshot);

/* These are the caller's, and are not yet escaped. */
char *table_summary(const struct top_snapshot *snapshot);
/* "uvloop in MainThread (4242): busy 12%, longest turn 201 ms", the longest turn first. */
GPtrArray *table_loops(const struct top_snapshot *snapshot);
/* For a cell: "running", "idle", "lock cache_lock (loader)" */
char *table_brief_state(const struct top_row *row);
/* "exporter has held the GIL for 2.00 s; 3 threads waiting" */
char *table_state(const struct top_row *row);
/* "app.py:9 in export: json.dumps(ROWS)" */
char *table_frame(const struct catalog *catalog, uint32_t frame);

/* A snapshot as plain lines. */
void table_print(FILE *out, const struct catalog *catalog, const struct top_snapshot *snapshot,
                 const struct selection *selection);
