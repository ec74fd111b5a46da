/* A thin layer over libsmartcols for the tables in this folder. */
#pragma once

#include <glib.h>
#include <libsmartcols.h>
#include <stdio.h>

typedef struct libscols_table Grid;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grid, scols_unref_table)

/* Headings end with NULL. One that starts with '>' is right-aligned, with '+' a tree. */
G_GNUC_NULL_TERMINATED Grid *grid_create(const char *heading, ...);
void grid_add_column(Grid *grid, const char *heading);

/* Cells are filled from the left. Text from outside is made printable. */
G_GNUC_PRINTF(2, 3) void grid_add_cell(struct libscols_line *row, const char *format, ...);

/* Prints a blank line and the table, unless it has no rows. */
void grid_print(FILE *out, Grid *grid);
