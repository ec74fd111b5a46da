#include "output/machine/grid.h"

#include "base/text.h"

void grid_add_column(Grid *grid, const char *heading)
{
	int flags = *heading == '>' ? SCOLS_FL_RIGHT : *heading == '+' ? SCOLS_FL_TREE : 0;
	scols_table_new_column(grid, heading + (flags != 0), 0, flags);
}

Grid *grid_create(const char *heading, ...)
{
	Grid *grid = scols_new_table();
	va_list rest;

	scols_table_set_column_separator(grid, "  ");
	/* Never cut to the terminal's width: half a list of CPUs is a wrong list. */
	scols_table_set_termforce(grid, SCOLS_TERMFORCE_NEVER);
	va_start(rest, heading);
	for (; heading; heading = va_arg(rest, const char *))
		grid_add_column(grid, heading);
	va_end(rest);
	return grid;
}

void grid_add_cell(struct libscols_line *row, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	size_t column = 0;
	while (column < scols_line_get_ncells(row) &&
	       scols_cell_get_data(scols_line_get_cell(row, column)))
		column++;
	g_autofree char *safe = text_printable(text);
	scols_line_set_data(row, column, safe);
}

void grid_print(FILE *out, Grid *grid)
{
	g_autofree char *text = NULL;

	if (scols_table_is_empty(grid) || scols_print_table_to_string(grid, &text))
		return;
	g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
	fputc('\n', out);
	for (char **line = lines; *line; line++)
		fprintf(out, "%s\n", g_strchomp(*line));
}
