#include "output/page.h"

#include <libsmartcols.h>

#include "base/text.h"

enum {
	INDENT = 2,
	GAP = 2,
	NARROWEST = 8
};

void page_styled(const struct page *page, const char *style, const char *text)
{
	bool styled = page->colour && style;
	fprintf(page->out, "%s%s%s", styled ? style : "", text, styled ? "\033[0m" : "");
}

void page_heading(const struct page *page, const char *title)
{
	fputc('\n', page->out);
	page_styled(page, STYLE_BOLD, title);
	fputc('\n', page->out);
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

void page_wrap(const struct page *page, const char *style, const char *lead, int indent,
               const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *text = text_printable(raw);
	size_t column = text_width(lead);

	page_styled(page, style, lead);
	for (const char *at = text, *end; *at; at = *end ? end + 1 : end) {
		end = word_end(at);
		g_autofree char *whole = g_strndup(at, end - at);
		g_autofree char *word = text_fit(whole, PAGE_COLUMNS - indent);
		bool spaced = at > text;
		if (column + spaced + text_width(word) > PAGE_COLUMNS) {
			fprintf(page->out, "\n%*s", indent, "");
			column = indent;
			spaced = false;
		}
		fprintf(page->out, "%s%s", spaced ? " " : "", word);
		column += spaced + text_width(word);
	}
	fputc('\n', page->out);
}

struct page_table {
	GStrv titles;
	size_t columns, *widths;
	GPtrArray *cells; /* row by row */
};

static const char *title_of(const struct page_table *table, size_t column)
{
	return table->titles[column] + (*table->titles[column] == '<');
}

struct page_table *page_table_create(const char *const *titles)
{
	struct page_table *table = g_new(struct page_table, 1);

	table->titles = g_strdupv((char **)titles);
	table->columns = g_strv_length(table->titles);
	table->widths = g_new(size_t, table->columns);
	table->cells = g_ptr_array_new_with_free_func(g_free);
	for (size_t i = 0; i < table->columns; i++)
		table->widths[i] = text_width(title_of(table, i));
	return table;
}

void page_table_add(struct page_table *table, const char *const *cells)
{
	for (size_t i = 0; i < table->columns; i++) {
		char *cell = text_printable(cells[i]);
		table->widths[i] = MAX(table->widths[i], MIN(text_width(cell), PAGE_COLUMNS));
		g_ptr_array_add(table->cells, cell);
	}
}

/* Done here because libsmartcols would cut a name's end, which is what tells threads apart. */
static void shrink(struct page_table *table)
{
	for (;;) {
		size_t total = INDENT - GAP, *widest = NULL;
		for (size_t i = 0; i < table->columns; i++) {
			total += table->widths[i] + GAP;
			if (*table->titles[i] == '<' && (!widest || table->widths[i] > *widest))
				widest = &table->widths[i];
		}
		if (total <= PAGE_COLUMNS || !widest || *widest <= NARROWEST)
			return;
		--*widest;
	}
}

void page_table_print(struct page_table *table, const struct page *page)
{
	struct libscols_table *layout = scols_new_table();
	struct libscols_line *line = NULL;
	g_autofree char *text = NULL;

	shrink(table);
	scols_table_set_termforce(layout, SCOLS_TERMFORCE_NEVER);
	scols_table_enable_noencoding(layout, true);
	scols_table_set_column_separator(layout, "  ");
	for (size_t i = 0; i < table->columns; i++)
		scols_table_new_column(layout, title_of(table, i), 0,
		                       *table->titles[i] == '<' ? 0 : SCOLS_FL_RIGHT);
	for (guint i = 0; i < table->cells->len; i++) {
		size_t column = i % table->columns;
		if (!column)
			line = scols_table_new_line(layout, NULL);
		scols_line_refer_data(line, column,
		                      text_fit(table->cells->pdata[i], table->widths[column]));
	}
	scols_print_table_to_string(layout, &text);

	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
	for (char **each = lines; *each && **each; each++) {
		fprintf(page->out, "%*s", INDENT, "");
		page_styled(page, each == lines ? STYLE_DIM : NULL, g_strchomp(*each));
		fputc('\n', page->out);
	}
	scols_unref_table(layout);
	g_strfreev(table->titles);
	g_free(table->widths);
	g_ptr_array_unref(table->cells);
	g_free(table);
}
