#include "output/export/drawing.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"

enum {
	EXACT_WIDTH = 2,      /* a span this wide is drawn as itself */
	HAIRLINE_SPACING = 8, /* thinner ones are too, while there is at most one to this width */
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

struct label drawing_amount(const struct drawing *drawing, uint64_t amount)
{
	if (!drawing->ticks)
		return format_duration(amount);
	struct label label = format_count(amount);
	g_strlcat(label.text, amount == 1 ? " tick" : " ticks", sizeof(label.text));
	return label;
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

static void draw_span(const struct drawing *drawing, const struct block *block,
                      const struct paint *paint, int top, int height)
{
	double left = drawing_x(drawing, block->start);
	double width = drawing_x(drawing, block->end) - left;
	g_autofree char *place =
		block->stack ? catalog_place(drawing->catalog,
	                                     catalog_site(drawing->catalog, block->stack))
			     : NULL;

	/* A sliver of background keeps spans apart that follow one another at once. */
	double drawn = width > 4 ? width - 0.6 : MAX(width, 0.8);
	g_string_append_printf(drawing->svg,
	                       "<rect class=\"%s\" x=\"%.2f\" y=\"%d\" width=\"%.2f\" "
	                       "height=\"%d\"><title>%s: %s%s%s",
	                       paint->name, left, top, drawn, height, paint->meaning,
	                       block->flags & SPAN_CUT ? "at least " : "",
	                       drawing_amount(drawing, block->longest).text, place ? " at " : "");
	append_escaped(drawing->svg, place ?: "", 80);
	g_string_append(drawing->svg, "</title></rect>\n");
}

static void label_span(const struct drawing *drawing, const struct block *block, const char *style,
                       double middle)
{
	double left = drawing_x(drawing, block->start), right = drawing_x(drawing, block->end);
	struct label amount = drawing_amount(drawing, block->longest);
	size_t room = MAX(right - left - 4, 0) / LABEL_COLUMN;

	if (strlen(amount.text) > room || (block->flags & SPAN_CUT))
		return;
	g_autofree char *place =
		catalog_place(drawing->catalog, catalog_site(drawing->catalog, block->stack));
	g_autofree char *safe = text_printable(place);
	g_autofree char *both = g_strdup_printf("%s at %s", amount.text, safe);
	draw_text(drawing, (left + right) / 2, middle + 4, style,
	          block->stack && text_width(both) <= room ? both : amount.text, room);
}

/* One outline along the row, stepping to each pixel's share. */
static void draw_shares(const struct drawing *drawing, const struct lane *lane,
                        const struct paint *paint, int top, int height)
{
	g_autofree double *shares = g_new0(double, drawing->width);
	int base = paint->hangs ? top : top + height;
	long level = 0;

	lane_shares(lane, drawing->window, drawing->width, shares);
	g_string_append_printf(drawing->svg, "<path class=\"%s\" d=\"M%d %d", paint->name,
	                       drawing->left, base);
	for (int x = 0; x < drawing->width; x++) {
		/* In half pixels, and never none for a share that is not. */
		long halves = MAX(lround(MIN(shares[x], 1) * 2 * height), shares[x] > 0);
		if (halves == level)
			continue;
		long y = 2 * base + (paint->hangs ? halves : -halves);
		g_string_append_printf(drawing->svg, "H%dV%ld%s", drawing->left + x, y / 2,
		                       y % 2 ? ".5" : "");
		level = halves;
	}
	g_string_append_printf(drawing->svg, "H%dV%dZ\"/>\n", drawing->left + drawing->width, base);
}

static bool is_wide(const struct drawing *drawing, const struct block *block)
{
	return block->count == 1 &&
	       drawing_x(drawing, block->end) - drawing_x(drawing, block->start) >= EXACT_WIDTH;
}

bool draw_lane(const struct drawing *drawing, const struct lane *lane, const struct paint *paint,
               int top, int height)
{
	struct lane thin = { .blocks = g_new(struct block, lane->count) };
	uint64_t thin_spans = 0;

	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count; block++)
		if (!is_wide(drawing, block)) {
			thin.blocks[thin.count++] = *block;
			thin_spans += block->count;
		}
	bool crowded = thin_spans > (uint64_t)drawing->width / HAIRLINE_SPACING;
	if (crowded)
		draw_shares(drawing, &thin, paint, top, height);
	lane_deinit(&thin);
	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count;
	     block++) {
		bool wide = is_wide(drawing, block);
		if (wide || !crowded)
			draw_span(drawing, block, paint, top, height);
		if (wide && paint->label && height > 14)
			label_span(drawing, block, paint->label, top + height / 2.0);
	}
	return crowded;
}

void draw_instants(const struct drawing *drawing, const struct lane *lane, int top)
{
	g_string_append(drawing->svg, "<path class=\"request\" d=\"");
	for (uint32_t i = 0; i < lane->count; i++)
		g_string_append_printf(drawing->svg, "M%.1f %dl-3-5h6z",
		                       drawing_x(drawing, lane->blocks[i].start), top + 1);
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

/* Exact, with as many decimals as tell neighbouring marks apart. */
static struct label axis_time(uint64_t at, uint64_t step, uint64_t last)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t scale = 1;
	size_t unit = 0;
	int decimals = 0;
	struct label label;

	for (; unit + 1 < G_N_ELEMENTS(units) && last >= scale * 2000; unit++)
		scale *= 1000;
	for (; step < scale; step *= 10)
		decimals++;
	g_snprintf(label.text, sizeof(label.text), "%.*f %s", decimals, (double)at / scale,
	           units[unit]);
	return label;
}

void draw_axis(const struct drawing *drawing, int bottom, const char *title)
{
	struct window window = drawing->window;
	uint64_t step = axis_step(window.to - window.from);

	g_string_append_printf(drawing->svg, "<path class=\"axis\" d=\"M%d %d.5h%d\"/>\n",
	                       drawing->left, bottom, drawing->width);
	for (uint64_t at = (window.from + step - 1) / step * step; at <= window.to; at += step) {
		double x = drawing_x(drawing, at);
		struct label label =
			drawing->ticks ? format_count(at) : axis_time(at, step, window.to);
		g_string_append_printf(drawing->svg, "<path class=\"axis\" d=\"M%.1f %dv5\"/>", x,
		                       bottom);
		draw_text(drawing, x, bottom + 18, "mark", label.text, sizeof(label.text));
	}
	draw_text(drawing, drawing->left - 44, bottom + 18, "figure faint", title, 18);
}
