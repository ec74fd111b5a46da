/* Putting text on the terminal screen, within the edges and whatever characters it holds. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum style {
	STYLE_PLAIN,
	STYLE_HELD,
	STYLE_WAITING,
	STYLE_FINDING,
	STYLE_FAINT,
	STYLE_STRONG,
	STYLE_BAR,
	STYLE_SORTED,
};

void paint_use_colour(void);

/* Fills exactly `width` columns, or up to the edge for 0. Returns the column after them. */
int paint(int y, int x, int width, enum style style, const char *text);
G_GNUC_PRINTF(5, 6)
int paint_format(int y, int x, int width, enum style style, const char *format, ...);
/* Fills rows from `y` up to before `end`, breaking at spaces. Returns the next free row. */
int paint_wrapped(int y, int end, int x, enum style style, const char *text);

/* One column whose height shows a level from 0 to 8. */
void paint_level(int y, int x, enum style style, int level);
/* One column that shows a level from 1 to 8, and differs from paint_level() without colour. */
void paint_shade(int y, int x, enum style style, int level);
