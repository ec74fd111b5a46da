#include "trace/stack_table.h"

#include "base/array.h"

#define PLACE(at) id_array_at(table->places, struct stack_place, at)

void stack_table_init(struct stack_table *table)
{
	*table = (struct stack_table){ .places = id_array_new(struct stack_place),
		                       .lowest_free = 1,
		                       .clock = 1 };
	(void)PLACE(0);
}

void stack_table_deinit(struct stack_table *table)
{
	g_array_unref(table->places);
	g_free(table->index);
}

/* Where the entry's place is in the index, or where it would go. */
static uint32_t *look_up(struct stack_table *table, struct stack_entry entry)
{
	uint64_t hash = ((uint64_t)entry.caller << 32 | entry.frame) * UINT64_C(0x9e3779b97f4a7c15);

	for (uint32_t at = hash >> 40;; at++) {
		uint32_t *place = &table->index[at & (table->index_size - 1)];
		const struct stack_entry *found = &PLACE(*place)->entry;
		if (!*place || (found->caller == entry.caller && found->frame == entry.frame))
			return place;
	}
}

static void rebuild_index(struct stack_table *table)
{
	g_free(table->index);
	table->index_size = 1U << g_bit_storage(2 * table->count + 64);
	table->index = g_new0(uint32_t, table->index_size);
	for (uint32_t at = 1; at < table->places->len; at++)
		if (PLACE(at)->used_at)
			*look_up(table, PLACE(at)->entry) = at;
}

static uint32_t free_place_from(struct stack_table *table, uint32_t at)
{
	while (at < table->places->len && PLACE(at)->used_at)
		at++;
	return at;
}

uint32_t stack_table_intern(struct stack_table *table, struct stack_entry entry)
{
	if (table->count >= table->index_size / 4 * 3)
		rebuild_index(table);

	uint32_t *indexed = look_up(table, entry);
	if (!*indexed) {
		table->lowest_free = free_place_from(table, table->lowest_free);

		uint32_t at = free_place_from(
			table, MAX(table->lowest_free, stack_place_of(entry.caller) + 1));
		if (at >= STACK_PLACES)
			return 0;
		stack_table_set(table, *indexed = at, entry);
	}
	PLACE(*indexed)->used_at = table->clock;
	return (uint32_t)PLACE(*indexed)->reuses << STACK_PLACE_BITS | *indexed;
}

void stack_table_set(struct stack_table *table, uint32_t place, struct stack_entry entry)
{
	table->count += !PLACE(place)->used_at;
	PLACE(place)->entry = entry;
	PLACE(place)->used_at = table->clock;
}

void stack_table_age_callers(struct stack_table *table)
{
	for (uint32_t at = table->places->len; --at;) {
		struct stack_place *caller = stack_table_find(table, PLACE(at)->entry.caller);
		if (caller)
			caller->used_at = MAX(caller->used_at, PLACE(at)->used_at);
	}
}

void stack_table_sweep(struct stack_table *table, uint32_t before)
{
	bool *calls_one_kept = g_new0(bool, table->places->len);

	for (uint32_t at = table->places->len; --at;) {
		struct stack_place *place = PLACE(at);
		if (!place->used_at)
			continue;
		if (place->used_at >= before || place->pins || calls_one_kept[at]) {
			calls_one_kept[stack_place_of(place->entry.caller)] = true;
			continue;
		}
		*place = (struct stack_place){ .reuses = (place->reuses + 1) &
			                                 (UINT32_MAX >> STACK_PLACE_BITS) };
		table->count--;
		table->lowest_free = MIN(table->lowest_free, at);
	}
	g_free(calls_one_kept);
	rebuild_index(table);
}
