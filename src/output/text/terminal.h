/* Writing text for an 80-column terminal. Whatever is given is escaped first. */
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
 * figures. The widest text is shortened until the table fits.
 */
struct terminal_table;

struct terminal_table *terminal_table_create(const char *const *titles);
/* Takes one string a column. */
void terminal_table_add(struct terminal_table *table, const char *const *cells);
/* Prints and frees it. */
void terminal_table_print(struct terminal_table *table, const struct terminal *terminal);

#define CELLS(...) ((const char *const[]){ __VA_ARGS__, NULL })
