#include "base/text.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* They shape Persian and Indic words, and make one emoji or flag of several. */
static bool is_joiner(gunichar c)
{
	return c == 0x200c || c == 0x200d || (c >= 0xe0020 && c <= 0xe007f);
}

char *text_printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *safe = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);
		GUnicodeType type = g_unichar_type(c);
		if (type == G_UNICODE_CONTROL || (type == G_UNICODE_FORMAT && !is_joiner(c)) ||
		    type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR)
			g_string_append_printf(safe, c < 0x100 ? "\\x%02x" : "\\u%04x", c);
		else
			g_string_append_unichar(safe, c);
	}
	return g_string_free(safe, FALSE);
}

static size_t character_width(const char *at)
{
	gunichar c = g_utf8_get_char(at);
	return g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

size_t text_width(const char *text)
{
	size_t width = 0;
	for (; *text; text = g_utf8_next_char(text))
		width += character_width(text);
	return width;
}

char *text_fit(const char *text, size_t columns)
{
	g_autofree char *safe = text_printable(text);
	if (text_width(safe) <= columns)
		return g_steal_pointer(&safe);

	/* Both ends matter: thread names and paths differ most at the end. */
	int dots = MIN(columns, 3);
	size_t room = columns - dots, used = 0;
	const char *head = safe, *tail = safe + strlen(safe);
	for (; used + character_width(head) <= room / 2; head = g_utf8_next_char(head))
		used += character_width(head);
	while (used + character_width(g_utf8_prev_char(tail)) <= room) {
		tail = g_utf8_prev_char(tail);
		used += character_width(tail);
	}
	return g_strdup_printf("%.*s%.*s%s", (int)(head - safe), safe, dots, "...", tail);
}

char *text_pool_name(const char *name)
{
	GString *key = g_string_new(NULL);

	for (const char *at = name + (*name == '-'); *at; at++)
		if (!g_ascii_isdigit(*at))
			g_string_append_c(key, *at);
		else if (!g_ascii_isdigit(at[1]))
			g_string_append_c(key, '*');
	return g_string_free(key, FALSE);
}

/* A figure stays on one line with its unit. */
static const char *word_end(const char *word)
{
	const char *end = strchrnul(word, ' ');

	if (*end && end > word && g_ascii_isdigit(end[-1])) {
		const char *unit = end + 1 + (end[1] && strchr("num", end[1]));
		if (*unit == 's' && !g_ascii_isalnum(unit[1]))
			return strchrnul(unit, ' ');
	}
	return end;
}

char **text_wrap(const char *text, size_t first_columns, size_t columns)
{
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
	g_autoptr(GString) line = g_string_new(NULL);
	size_t room = first_columns, used = 0;

	for (const char *at = text, *end; *at; at = *end ? end + 1 : end) {
		end = word_end(at);
		g_autofree char *word = g_strndup(at, end - at);
		bool spaced = at > text;
		if (used + spaced + text_width(word) > room && (used || room < columns)) {
			g_strv_builder_add(lines, line->str);
			g_string_truncate(line, 0);
			room = columns;
			used = spaced = 0;
		}
		g_string_append_printf(line, "%s%s", spaced ? " " : "", word);
		used += spaced + text_width(word);
	}
	g_strv_builder_add(lines, line->str);
	return g_strv_builder_end(lines);
}
