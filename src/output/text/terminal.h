/*
 * Writing text for people. Whatever is given is escaped first. Paragraphs are 80 columns wide, and
 * what is too long for a terminal is cut there, but never in a file or a pipe.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

enum {
	TERMINAL_COLUMNS = 80
};

#define STYLE_BOLD "\033[1m"
#define STYLE_DIM "\033[2m"
#define STYLE_RED "\033[31m"
#define STYLE_GREEN "\033[32m"
#define STYLE_YELLOW "\033[33m"

struct terminal {
	FILE *out;
	bool colour;
};

/* Text that is ours, in a style when there is colour. `style` may be NULL. */
void terminal_styled(const struct terminal *terminal, const char *style, const char *text);
/* A blank line, then a title. */
void terminal_heading(const struct terminal *terminal, const char *title);

/* As text_fit(), but Python's "Thread-12 (target)" keeps its number and loses its target first. */
char *terminal_fit(const char *text, size_t columns);

/* A paragraph after `lead`, which is ours; later lines are indented by `indent`. */
G_GNUC_PRINTF(5, 6)
void terminal_wrap(const struct terminal *terminal, const char *style, const char *lead, int indent,
                   const char *format, ...);

/*
 * A table. Titles end with NULL; one that starts with '<' is of a column of text, the others hold
 * figures. The widest text is shortened until the table fits the terminal.
 */
struct terminal_table;

struct terminal_table *terminal_table_create(const char *const *titles);
/* One space between columns, and not two. */
void terminal_table_tighten(struct terminal_table *table);
/* Only before the first cell. */
void terminal_table_add_column(struct terminal_table *table, const char *title);
/* Cells fill each row from the left. */
G_GNUC_PRINTF(2, 3)
void terminal_table_add_cell(struct terminal_table *table, const char *format, ...);
/* Takes one string a column. */
void terminal_table_add(struct terminal_table *table, const char *const *cells);
/* Prints and frees it. */
void terminal_table_print(struct terminal_table *table, const struct terminal *terminal);
/* The same after `before`, but at the margin, never cut, and not at all if it has no rows. */
void terminal_table_print_whole(struct terminal_table *table, FILE *out, const char *before);

#define CELLS(...) ((const char *const[]){ __VA_ARGS__, NULL })
