/* The pieces of an SVG timeline: text, and lanes of spans on one axis. Lengths are in pixels. */
#pragma once

#include "analysis/summary/zoom.h"
#include "base/units.h"
#include "trace/catalog.h"

struct drawing {
	GString *svg;
	const struct catalog *catalog;
	struct window window; /* not empty */
	bool ticks;
	int left, width; /* of the lanes */
};

/* How one kind of span looks. */
struct paint {
	const char *name; /* its class in the style sheet */
	const char *meaning;
	int lane;
	bool hangs;        /* a share grows from the top, to leave the bottom to the holds */
	const char *label; /* the classes of the text in a wide span; NULL for no text */
};

double drawing_x(const struct drawing *drawing, uint64_t at);
/* A length on the axis: "5.1 ms" or "1,200 ticks". */
struct label drawing_amount(const struct drawing *drawing, uint64_t amount);

/* Any text is safe. It is cut to `columns`. */
void draw_text(const struct drawing *drawing, double x, double y, const char *style,
               const char *text, size_t columns);
/* Wraps it at `columns`, and returns the baseline below the last line. */
int draw_paragraph(const struct drawing *drawing, double x, int y, const char *style,
                   const char *text, size_t columns);

/* Returns whether some pixel shows a share of several spans. */
bool draw_lane(const struct drawing *drawing, const struct lane *lane, const struct paint *paint,
               int top, int height);
/* A mark above `top` for each instant. */
void draw_instants(const struct drawing *drawing, const struct lane *lane, int top);
/* Marks and numbers below `bottom`. */
void draw_axis(const struct drawing *drawing, int bottom, const char *title);
