#include "output/text/terminal.h"

#include <string.h>
#include <sys/ioctl.h>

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

/* Where text must be cut. A file or a pipe gets all of it. */
static size_t widest_line(const struct terminal *terminal)
{
	struct winsize size;

	if (ioctl(fileno(terminal->out), TIOCGWINSZ, &size))
		return INT_MAX;
	return MAX(size.ws_col, TERMINAL_COLUMNS);
}

void terminal_wrap(const struct terminal *terminal, const char *style, const char *lead, int indent,
                   const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *text = text_printable(raw);
	size_t used = MIN(text_width(lead), TERMINAL_COLUMNS), widest = widest_line(terminal);
	g_auto(GStrv) lines = text_wrap(text, TERMINAL_COLUMNS - used, TERMINAL_COLUMNS - indent);

	terminal_styled(terminal, style, lead);
	for (char **line = lines; *line; line++, used = indent) {
		g_autofree char *fitted = text_fit(*line, widest - used);
		fprintf(terminal->out, "%*s%s\n", line == lines ? 0 : indent, "", fitted);
	}
}

struct table_column {
	char *title;
	bool is_text;
	size_t width;
};

struct terminal_table {
	GArray *columns;
	GPtrArray *cells; /* row by row */
	int gap;
};

static struct table_column *column_at(const struct terminal_table *table, size_t index)
{
	return &g_array_index(table->columns, struct table_column, index);
}

void terminal_table_add_column(struct terminal_table *table, const char *title)
{
	struct table_column column = { .title = g_strdup(title + (*title == '<')),
		                       .is_text = *title == '<' };

	column.width = text_width(column.title);
	g_array_append_val(table->columns, column);
}

struct terminal_table *terminal_table_create(const char *const *titles)
{
	struct terminal_table *table = g_new(struct terminal_table, 1);

	table->columns = g_array_new(FALSE, FALSE, sizeof(struct table_column));
	table->cells = g_ptr_array_new_with_free_func(g_free);
	table->gap = GAP;
	for (; *titles; titles++)
		terminal_table_add_column(table, *titles);
	return table;
}

void terminal_table_tighten(struct terminal_table *table)
{
	table->gap = 1;
}

void terminal_table_add_cell(struct terminal_table *table, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	char *cell = text_printable(raw);
	struct table_column *column = column_at(table, table->cells->len % table->columns->len);

	/* One very long cell runs over in its own row, and does not spread all the others. */
	column->width = MAX(column->width, MIN(text_width(cell), TERMINAL_COLUMNS));
	g_ptr_array_add(table->cells, cell);
}

void terminal_table_add(struct terminal_table *table, const char *const *cells)
{
	for (size_t i = 0; i < table->columns->len; i++)
		terminal_table_add_cell(table, "%s", cells[i]);
}

static void shrink(struct terminal_table *table, size_t room)
{
	for (;;) {
		struct table_column *widest = NULL;
		size_t total = INDENT - table->gap;
		for (size_t i = 0; i < table->columns->len; i++) {
			struct table_column *column = column_at(table, i);
			total += column->width + table->gap;
			if (column->is_text && (!widest || column->width > widest->width))
				widest = column;
		}
		if (total <= room || !widest || widest->width <= NARROWEST)
			return;
		widest->width--;
	}
}

/* `cells` is NULL for the titles. */
static void print_row(const struct terminal_table *table, const struct terminal *terminal,
                      char **cells, int indent, bool cut)
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (size_t i = 0; i < table->columns->len; i++) {
		const struct table_column *column = column_at(table, i);
		g_autofree char *text = terminal_fit(cells ? cells[i] : column->title,
		                                     cut ? column->width : INT_MAX);
		int spare = MAX((int)column->width - (int)text_width(text), 0);
		g_string_append_printf(line, "%*s%s%*s",
		                       (i ? table->gap : indent) + (column->is_text ? 0 : spare),
		                       "", text, column->is_text ? spare : 0, "");
	}
	terminal_styled(terminal, cells ? NULL : STYLE_DIM, g_strchomp(line->str));
	fputc('\n', terminal->out);
}

/* Not libsmartcols: it cuts a name's end, which tells threads apart, and measures by locale. */
static void print_rows(const struct terminal_table *table, const struct terminal *terminal,
                       int indent, bool cut)
{
	print_row(table, terminal, NULL, indent, cut);
	for (guint i = 0; i + table->columns->len <= table->cells->len; i += table->columns->len)
		print_row(table, terminal, (char **)table->cells->pdata + i, indent, cut);
}

static void table_destroy(struct terminal_table *table)
{
	for (size_t i = 0; i < table->columns->len; i++)
		g_free(column_at(table, i)->title);
	g_array_unref(table->columns);
	g_ptr_array_unref(table->cells);
	g_free(table);
}

void terminal_table_print(struct terminal_table *table, const struct terminal *terminal)
{
	size_t room = widest_line(terminal);

	shrink(table, room);
	print_rows(table, terminal, INDENT, room < INT_MAX);
	table_destroy(table);
}

void terminal_table_print_whole(struct terminal_table *table, FILE *out, const char *before)
{
	if (table->cells->len) {
		fputs(before, out);
		print_rows(table, &(struct terminal){ .out = out }, 0, false);
	}
	table_destroy(table);
}
