#include "output/export/drawing.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"

enum {
	EXACT_WIDTH = 2,      /* a span this wide is drawn as itself */
	HAIRLINE_SPACING = 8, /* thinner ones are too, while there is at most one to this width */
	INSTANT_SPACING = 14,
	LINE_HEIGHT = 17,
	LABEL_COLUMN = 7,
	AXIS_MARKS = 10,
};

double drawing_x(const struct drawing *drawing, uint64_t at)
{
	struct window window = drawing->window;
	return drawing->left + (double)(CLAMP(at, window.from, window.to) - window.from) *
	                               drawing->width / (window.to - window.from);
}

static void append_escaped(GString *svg, const char *text, size_t columns)
{
	g_autofree char *fitted = terminal_fit(text, columns);
	g_autofree char *escaped = g_markup_escape_text(fitted, -1);

	/* Valid UTF-8, but not allowed in XML. */
	for (const char *at = escaped; *at; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);
		g_string_append_unichar(svg, c == 0xfffe || c == 0xffff ? 0xfffd : c);
	}
}

void draw_text(const struct drawing *drawing, double x, double y, const char *style,
               const char *text, size_t columns)
{
	g_string_append_printf(drawing->svg, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\">", style, x,
	                       y);
	append_escaped(drawing->svg, text, columns);
	g_string_append(drawing->svg, "</text>\n");
}

int draw_paragraph(const struct drawing *drawing, double x, int y, const char *style,
                   const char *text, size_t columns)
{
	g_autofree char *safe = text_fit(text, 6 * columns);
	g_auto(GStrv) lines = text_wrap(safe, columns, columns);

	for (char **line = lines; *line; line++, y += LINE_HEIGHT)
		draw_text(drawing, x, y, style, *line, columns);
	return y;
}

void draw_box(const struct drawing *drawing, const char *style, struct window stretch, int top,
              int height)
{
	double left = drawing_x(drawing, stretch.from);

	g_string_append_printf(drawing->svg,
	                       "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" "
	                       "height=\"%d\"/>\n",
	                       style, left, top, MAX(drawing_x(drawing, stretch.to) - left, 0.5),
	                       height);
}

/* "hog: at least 20.0 ms at app.py:9", or with `brief` no line. */
static char *describe_span(const struct drawing *drawing, const struct block *block,
                           const struct paint *paint, bool brief)
{
	GString *text = g_string_new(NULL);

	if (paint->names_thread && block->thread)
		g_string_printf(text, "%s: ", catalog_thread_name(drawing->catalog, block->thread));
	g_string_append_printf(text, "%s%s", block->flags & SPAN_CUT ? "at least " : "",
	                       axis_amount(drawing->axis, block->longest).text);
	if (block->stack && !brief) {
		g_autofree char *place = catalog_place(
			drawing->catalog, catalog_site(drawing->catalog, block->stack));
		g_string_append_printf(text, " at %s", place);
	}
	g_autofree char *raw = g_string_free(text, FALSE);
	return text_printable(raw);
}

static void draw_span(const struct drawing *drawing, const struct block *block,
                      const struct paint *paint, const struct band *band)
{
	double left = drawing_x(drawing, block->start);
	double width = drawing_x(drawing, block->end) - left;
	g_autofree char *description = describe_span(drawing, block, paint, false);

	/* A sliver of background keeps spans apart that follow one another at once. */
	double drawn = width > 4 ? width - 0.6 : MAX(width, 0.8);
	g_string_append_printf(drawing->svg,
	                       "<rect class=\"%s\" x=\"%.2f\" y=\"%d\" width=\"%.2f\" "
	                       "height=\"%d\"><title>%s: ",
	                       paint->style, left, band->top, drawn, band->height, paint->meaning);
	append_escaped(drawing->svg, description, 160);
	g_string_append(drawing->svg, "</title></rect>\n");
}

static void label_span(const struct drawing *drawing, const struct block *block,
                       const struct paint *paint, double middle)
{
	double left = drawing_x(drawing, block->start), right = drawing_x(drawing, block->end);
	size_t room = MAX(right - left - 4, 0) / LABEL_COLUMN;

	for (int brief = 0; room && brief < 2; brief++) {
		g_autofree char *text = describe_span(drawing, block, paint, brief);
		if (text_width(text) <= room) {
			draw_text(drawing, (left + right) / 2, middle + 4, paint->label, text,
			          room);
			return;
		}
	}
}

/* Steps from pixel to pixel along the edge of what is stacked, forwards or backwards. */
static void trace_edge(const struct drawing *drawing, const struct band *band, bool forwards)
{
	long base = 2L * (band->hangs ? band->top : band->top + band->height), level = -1;

	for (int step = 0; step < drawing->width; step++) {
		int x = forwards ? step : drawing->width - 1 - step;
		/* In half pixels, and never none for a share that is not. */
		long halves = MAX(lround(MIN(band->stacked[x], 1) * 2 * band->height),
		                  band->stacked[x] > 0);
		if (halves == level)
			continue;
		long y = base + (band->hangs ? halves : -halves);
		g_string_append_printf(drawing->svg, "H%dV%ld%s", drawing->left + x + !forwards,
		                       y / 2, y % 2 ? ".5" : "");
		level = halves;
	}
	g_string_append_printf(drawing->svg, "H%d",
	                       drawing->left + (forwards ? (uint32_t)drawing->width : 0));
}

/* One outline, between the band's stack before this lane's shares and after them. */
static void draw_shares(const struct drawing *drawing, const struct lane *lane,
                        const struct paint *paint, const struct band *band)
{
	g_string_append_printf(drawing->svg, "<path class=\"%s\" d=\"M%d %d", paint->style,
	                       drawing->left + drawing->width, band->top);
	trace_edge(drawing, band, false);
	lane_shares(lane, drawing->window, drawing->width, band->stacked);
	trace_edge(drawing, band, true);
	g_string_append(drawing->svg, "Z\"/>\n");
}

static bool is_wide(const struct drawing *drawing, const struct block *block)
{
	return block->count == 1 &&
	       drawing_x(drawing, block->end) - drawing_x(drawing, block->start) >= EXACT_WIDTH;
}

bool draw_lane(const struct drawing *drawing, const struct lane *lane, const struct paint *paint,
               const struct band *band)
{
	if (!lane->count)
		return false;

	struct lane thin = { .blocks = g_new(struct block, lane->count) };
	uint64_t thin_spans = 0;

	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count; block++)
		if (!is_wide(drawing, block)) {
			thin.blocks[thin.count++] = *block;
			/* What a counter gained has no spans to draw as bars. */
			thin_spans += block->count > 1 && !block->longest ? (uint32_t)drawing->width
			                                                  : block->count;
		}
	bool crowded = thin_spans > (uint64_t)drawing->width / HAIRLINE_SPACING;
	if (crowded)
		draw_shares(drawing, &thin, paint, band);
	lane_deinit(&thin);
	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count;
	     block++) {
		bool wide = is_wide(drawing, block);
		if (wide || !crowded)
			draw_span(drawing, block, paint, band);
		if (wide && paint->label && band->height > 14)
			label_span(drawing, block, paint, band->top + band->height / 2.0);
	}
	return crowded;
}

void draw_instants(const struct drawing *drawing, const struct lane *lane, int top)
{
	double free_from = 0;

	g_string_append(drawing->svg, "<path class=\"request\" d=\"");
	for (uint32_t i = 0; i < lane->count; i++) {
		double x = drawing_x(drawing, lane->blocks[i].start);
		if (x < free_from)
			continue;
		g_string_append_printf(drawing->svg, "M%.1f %dl-3-5h6z", x, top + 1);
		free_from = x + INSTANT_SPACING;
	}
	g_string_append(drawing->svg, "\"/>\n");
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t axis_step(uint64_t length)
{
	for (uint64_t power = 1;; power *= 10)
		for (const char *digit = "125"; *digit; digit++)
			if (power * (*digit - '0') * AXIS_MARKS >= length)
				return power * (*digit - '0');
}

void draw_axis(const struct drawing *drawing, int bottom)
{
	struct window window = drawing->window;
	uint64_t step = axis_step(window.to - window.from);

	g_string_append_printf(drawing->svg, "<path class=\"axis\" d=\"M%d %d.5h%d\"/>\n",
	                       drawing->left, bottom, drawing->width);
	for (uint64_t at = (window.from + step - 1) / step * step; at <= window.to; at += step) {
		double x = drawing_x(drawing, at);
		struct label label = axis_mark(drawing->axis, at, step, window.to);
		g_string_append_printf(drawing->svg, "<path class=\"axis\" d=\"M%.1f %dv5\"/>", x,
		                       bottom);
		draw_text(drawing, x, bottom + 18, "mark", label.text, sizeof(label.text));
	}
	draw_text(drawing, drawing->left - 44, bottom + 18, "figure faint",
	          axis_name(drawing->axis), 18);
}
