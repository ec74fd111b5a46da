#include "output/top/paint.h"

#include <curses.h>
#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"

void paint_use_colour(void)
{
	if (start_color() == OK && use_default_colors() == OK) {
		init_pair(STYLE_HELD, COLOR_GREEN, -1);
		init_pair(STYLE_WAITING, COLOR_RED, -1);
		init_pair(STYLE_FINDING, COLOR_YELLOW, -1);
	}
}

static void use_style(enum style style)
{
	static const attr_t attributes[] = {
		[STYLE_FINDING] = A_BOLD,
		[STYLE_FAINT] = A_DIM,
		[STYLE_STRONG] = A_BOLD,
		[STYLE_BAR] = A_REVERSE,
		[STYLE_SORTED] = A_REVERSE | A_BOLD | A_UNDERLINE,
	};
	attr_set(attributes[style], COLORS && style <= STYLE_FINDING ? style : 0, NULL);
}

/* Printable, and in characters that the terminal has. */
static char *showable(const char *text)
{
	g_autofree char *safe = text_printable(text);
	return g_get_charset(NULL) ? g_steal_pointer(&safe) : g_str_to_ascii(safe, "C");
}

int paint(int y, int x, int width, enum style style, const char *text)
{
	width = width ? MIN(width, COLS - x) : COLS - x;
	if (width <= 0 || y < 0 || y >= LINES)
		return x;

	g_autofree char *safe = showable(text);
	g_autofree char *fitted = terminal_fit(safe, width);
	use_style(style);
	mvprintw(y, x, "%s%*s", fitted, width - (int)text_width(fitted), "");
	return x + width;
}

int paint_format(int y, int x, int width, enum style style, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return paint(y, x, width, style, text);
}

int paint_wrapped(int y, int end, int x, enum style style, const char *text)
{
	g_autofree char *safe = showable(text);
	size_t room = MAX(COLS - x, 1);
	g_auto(GStrv) lines = text_wrap(safe, room, room);

	for (char **each = lines; *each && y < end; each++, y++) {
		g_autoptr(GString) line = g_string_new(*each);
		if (each[1] && y + 1 == end) {
			while (text_width(line->str) + 4 > room && strchr(line->str, ' '))
				g_string_truncate(line, strrchr(line->str, ' ') - line->str);
			g_string_append(line, " ...");
		}
		paint(y, x, 0, style, line->str);
	}
	return y;
}

static void paint_glyph(int y, int x, enum style style, const char *unicode, char ascii)
{
	use_style(style);
	if (g_get_charset(NULL))
		mvaddstr(y, x, unicode);
	else
		mvaddch(y, x, ascii);
}

void paint_level(int y, int x, enum style style, int level)
{
	static const char *const bars[] = { "·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	paint_glyph(y, x, level ? style : STYLE_FAINT, bars[level], ".__--==##"[level]);
}

void paint_shade(int y, int x, enum style style, int level)
{
	static const char *const shades[] = { "░", "▒", "▓" };
	paint_glyph(y, x, style, shades[level / 3], "wwW"[level / 3]);
}
