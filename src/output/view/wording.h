/* What the viewer and the SVG picture call each lane and resource, and the colour it has. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/summary/zoom.h"

struct lane_look {
	const char *name;   /* in the page's data */
	const char *title;  /* "Waiting for the GIL" */
	const char *brief;  /* "GIL wait", before a figure */
	const char *colour; /* a class or variable of the style sheets */
};

const struct lane_look *lane_look(int kind);

/* What heads a resource's row: "GIL", "Lock 'cache_lock'", "asyncio loop". The caller frees it. */
char *resource_title(const struct catalog *catalog, uint32_t resource);
/* "export · app.py:9", or for a native frame with no line "malloc in libc.so.6". Likewise. */
char *frame_title(const struct catalog *catalog, uint32_t frame);
/* "Python 3.12.1, switch interval 5 ms". The caller frees it. */
char *gil_description(const struct analysis *analysis, uint32_t gil);
/* "gunicorn 812", or "Threads" when no process is known. The caller frees it. */
char *process_title(const struct catalog *catalog, uint32_t process);

/* Adds what the picture lacks beyond what the recording lacks. */
void add_picture_notes(const struct zoom *zoom, GStrvBuilder *notes);
