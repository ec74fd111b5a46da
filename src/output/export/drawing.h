/* The pieces of an SVG timeline: text, and lanes of spans on one axis. Lengths are in pixels. */
#pragma once

#include "analysis/summary/zoom.h"

struct drawing {
	GString *svg;
	const struct catalog *catalog;
	struct axis axis;
	struct window window; /* not empty */
	int left, width;      /* of the lanes */
};

/* Where lanes are drawn. Spans too thin to see are stacked as shares, from one of its edges. */
struct band {
	int top, height;
	bool hangs;
	double *stacked; /* the shares so far, for each pixel of the width */
};

/* How one kind of span looks. */
struct paint {
	const char *style; /* its class in the style sheet */
	const char *meaning;
	const char *label; /* the classes of the text in a wide span; NULL for no text */
	bool names_thread; /* the text says whose span it is */
};

double drawing_x(const struct drawing *drawing, uint64_t at);

/* Any text is safe. It is cut to `columns`. */
void draw_text(const struct drawing *drawing, double x, double y, const char *style,
               const char *text, size_t columns);
/* Wraps it at `columns`, and returns the baseline below the last line. */
int draw_paragraph(const struct drawing *drawing, double x, int y, const char *style,
                   const char *text, size_t columns);
/* A plain rectangle over a stretch of the axis. */
void draw_box(const struct drawing *drawing, const char *style, struct window stretch, int top,
              int height);

/* Returns whether some pixel shows a share of several spans. */
bool draw_lane(const struct drawing *drawing, const struct lane *lane, const struct paint *paint,
               const struct band *band);
/* A mark above `top` for each instant that does not crowd the one before. */
void draw_instants(const struct drawing *drawing, const struct lane *lane, int top);
/* Marks and numbers below `bottom`. */
void draw_axis(const struct drawing *drawing, int bottom);
