#include "output/text/terminal.h"

#include <string.h>

#include "base/text.h"

enum {
	INDENT = 2,
	GAP = 2,
	NARROWEST = 8
};

char *terminal_fit(const char *text, size_t columns)
{
	g_autofree char *safe = text_printable(text);
	const char *open = strstr(safe, " ("), *close = strrchr(safe, ')');

	if (text_width(safe) <= columns || !g_str_has_prefix(safe, "Thread-") || !open || !close ||
	    close < open)
		return text_fit(safe, columns);

	g_autofree char *bare = g_strdup_printf("%.*s%s", (int)(open - safe), safe, close + 1);
	g_autofree char *target = g_strndup(open + 2, close - open - 2);
	size_t used = text_width(bare) + strlen(" ()");
	if (used + NARROWEST > columns)
		return text_fit(bare, columns);

	g_autofree char *fitted = text_fit(target, columns - used);
	return g_strdup_printf("%.*s%s%s", (int)(open + 2 - safe), safe, fitted, close);
}

void terminal_styled(const struct terminal *terminal, const char *style, const char *text)
{
	bool styled = terminal->colour && style;
	fprintf(terminal->out, "%s%s%s", styled ? style : "", text, styled ? "\033[0m" : "");
}

void terminal_heading(const struct terminal *terminal, const char *title)
{
	fputc('\n', terminal->out);
	terminal_styled(terminal, STYLE_BOLD, title);
	fputc('\n', terminal->out);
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

void terminal_wrap(const struct terminal *terminal, const char *style, const char *lead, int indent,
                   const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *text = text_printable(raw);
	size_t column = text_width(lead);

	terminal_styled(terminal, style, lead);
	for (const char *at = text, *end; *at; at = *end ? end + 1 : end) {
		end = word_end(at);
		g_autofree char *whole = g_strndup(at, end - at);
		g_autofree char *word = text_fit(whole, TERMINAL_COLUMNS - indent);
		bool spaced = at > text;
		if (column + spaced + text_width(word) > TERMINAL_COLUMNS) {
			fprintf(terminal->out, "\n%*s", indent, "");
			column = indent;
			spaced = false;
		}
		fprintf(terminal->out, "%s%s", spaced ? " " : "", word);
		column += spaced + text_width(word);
	}
	fputc('\n', terminal->out);
}

struct terminal_table {
	GStrv titles;
	size_t columns, *widths;
	GPtrArray *cells; /* row by row */
};

static const char *title_of(const struct terminal_table *table, size_t column)
{
	return table->titles[column] + (*table->titles[column] == '<');
}

struct terminal_table *terminal_table_create(const char *const *titles)
{
	struct terminal_table *table = g_new(struct terminal_table, 1);

	table->titles = g_strdupv((char **)titles);
	table->columns = g_strv_length(table->titles);
	table->widths = g_new(size_t, table->columns);
	table->cells = g_ptr_array_new_with_free_func(g_free);
	for (size_t i = 0; i < table->columns; i++)
		table->widths[i] = text_width(title_of(table, i));
	return table;
}

void terminal_table_add(struct terminal_table *table, const char *const *cells)
{
	for (size_t i = 0; i < table->columns; i++) {
		char *cell = text_printable(cells[i]);
		table->widths[i] = MAX(table->widths[i], MIN(text_width(cell), TERMINAL_COLUMNS));
		g_ptr_array_add(table->cells, cell);
	}
}

static void shrink(struct terminal_table *table)
{
	for (;;) {
		size_t total = INDENT - GAP, *widest = NULL;
		for (size_t i = 0; i < table->columns; i++) {
			total += table->widths[i] + GAP;
			if (*table->titles[i] == '<' && (!widest || table->widths[i] > *widest))
				widest = &table->widths[i];
		}
		if (total <= TERMINAL_COLUMNS || !widest || *widest <= NARROWEST)
			return;
		--*widest;
	}
}

/* Not libsmartcols: it cuts a name's end, which tells threads apart, and measures by locale. */
static void print_row(const struct terminal_table *table, const struct terminal *terminal,
                      const char *style, const char *const *cells)
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (size_t i = 0; i < table->columns; i++) {
		g_autofree char *text =
			terminal_fit(cells ? cells[i] : title_of(table, i), table->widths[i]);
		int spare = table->widths[i] - text_width(text);
		bool left = *table->titles[i] == '<';
		g_string_append_printf(line, "%*s%s%*s", (i ? GAP : INDENT) + (left ? 0 : spare),
		                       "", text, left ? spare : 0, "");
	}
	terminal_styled(terminal, style, g_strchomp(line->str));
	fputc('\n', terminal->out);
}

void terminal_table_print(struct terminal_table *table, const struct terminal *terminal)
{
	shrink(table);
	print_row(table, terminal, STYLE_DIM, NULL);
	for (guint i = 0; i < table->cells->len; i += table->columns)
		print_row(table, terminal, NULL, (const char *const *)table->cells->pdata + i);
	g_strfreev(table->titles);
	g_free(table->widths);
	g_ptr_array_unref(table->cells);
	g_free(table);
}
