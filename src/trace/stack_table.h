/*
 * The catalog's stacks. A recursive program makes new ones without end, so in a recording that
 * never ends the places of those that are no longer used are given out again. An id is a place, and
 * above that the number of times that the place has been reused: an id that somebody kept too long
 * reads as no stack, never as another one. A file holds places only.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	STACK_PLACE_BITS = 21,
	STACK_PLACES = 1 << STACK_PLACE_BITS,
};

/* A stack is its innermost frame and the stack of its caller, whose place is always lower. */
struct stack_entry {
	uint32_t caller, frame;
};

struct stack_place {
	struct stack_entry entry;
	uint32_t used_at; /* the table's clock when it was last wanted; 0 for a free place */
	uint16_t reuses, pins;
};

struct stack_table {
	GArray *places;
	uint32_t count, lowest_free;
	uint32_t clock;
	uint32_t *index; /* open addressing; `index_size` is a power of two, or 0 until first needed
	                  */
	uint32_t index_size;
};

void stack_table_init(struct stack_table *table);
void stack_table_deinit(struct stack_table *table);

static inline uint32_t stack_place_of(uint32_t id)
{
	return id & (STACK_PLACES - 1);
}

/* NULL for an id that stands for nothing. */
static inline struct stack_place *stack_table_find(const struct stack_table *table, uint32_t id)
{
	if (stack_place_of(id) >= table->places->len)
		return NULL;

	struct stack_place *place =
		&g_array_index(table->places, struct stack_place, stack_place_of(id));
	return place->used_at && place->reuses == id >> STACK_PLACE_BITS ? place : NULL;
}

/* 0 when the table is full. */
uint32_t stack_table_intern(struct stack_table *table, struct stack_entry entry);
/* For a reader of a file. */
void stack_table_set(struct stack_table *table, uint32_t place, struct stack_entry entry);

/* Makes each stack count as used whenever one that it called was. */
void stack_table_age_callers(struct stack_table *table);
/* Frees the stacks that were last used before that time of the clock, and are not pinned. */
void stack_table_sweep(struct stack_table *table, uint32_t before);
