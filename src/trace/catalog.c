#include "trace/catalog.h"

#include "trace/format.h"

enum {
	NUMBERS = 2,
	STRINGS = 3,
	/* Ids that a damaged chunk may have left undefined before a defined one. */
	UNDEFINED_MAX = 1 << 16,
};

/* The shape that every kind of entry is a part of. */
struct row {
	uint32_t numbers[NUMBERS];
	const char *strings[STRINGS];
};

static const struct schema {
	int numbers, strings;
	uint32_t limit;
} schemas[TABLE_COUNT] = {
	[TABLE_PROCESS] = { 2, 2, 1 << 20 },    [TABLE_RESOURCE] = { 2, 2, 1 << 20 },
	[TABLE_THREAD] = { 2, 2, 1 << 22 },     [TABLE_FRAME] = { 2, 3, 1 << 18 },
	[TABLE_STACK] = { 2, 0, STACK_PLACES }, [TABLE_TEXT] = { 0, 1, 1 << 16 },
};

struct table {
	GArray *rows;
	GArray *changed, *released; /* of ids */
	guint encoded;              /* rows from here on are new since the last encoding */
	GHashTable *index;          /* a copy of an interned row to its id */
};

struct catalog {
	struct table tables[TABLE_COUNT];
	struct stack_table stacks; /* in place of that table's rows */
	uint32_t oldest;           /* on the clock of the stacks */
	json_t *facts;
	uint32_t undefined;
	bool never_reuses;
};

static const struct row blank = { .strings = { "", "", "" } };

/* The last string is a frame's source, which is no part of its identity. */
static guint row_hash(gconstpointer key)
{
	const struct row *row = key;
	return (row->numbers[0] * 0x9e3779b1U + row->numbers[1]) * 0x85ebca6bU +
	       g_str_hash(row->strings[0]) * 31 + g_str_hash(row->strings[1]);
}

static gboolean row_equal(gconstpointer left, gconstpointer right)
{
	const struct row *a = left, *b = right;
	return !memcmp(a->numbers, b->numbers, sizeof(a->numbers)) &&
	       !strcmp(a->strings[0], b->strings[0]) && !strcmp(a->strings[1], b->strings[1]);
}

static void row_clear(gpointer data)
{
	struct row *row = data;
	for (int i = 0; i < STRINGS; i++)
		if (*row->strings[i])
			g_ref_string_release((char *)row->strings[i]);
}

static void row_free(gpointer row)
{
	row_clear(row);
	g_free(row);
}

/* Strings are shared and counted: thousands of frames name one file. */
static struct row row_copy(struct row row)
{
	for (int i = 0; i < STRINGS; i++) {
		g_autofree char *valid =
			*row.strings[i] ? g_utf8_make_valid(row.strings[i], -1) : NULL;
		row.strings[i] = valid ? g_ref_string_new_intern(valid) : "";
	}
	return row;
}

static struct row row_from_entry(enum catalog_table table, const void *entry)
{
	const struct schema *schema = &schemas[table];
	const char *const *strings = (const void *)((const uint32_t *)entry + schema->numbers);
	struct row row = blank;

	memcpy(row.numbers, entry, schema->numbers * sizeof(uint32_t));
	for (int i = 0; i < schema->strings; i++)
		row.strings[i] = strings[i] ?: "";
	return row;
}

struct catalog *catalog_create(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	for (struct table *t = catalog->tables + 1; t < catalog->tables + TABLE_COUNT; t++) {
		t->rows = g_array_new(FALSE, FALSE, sizeof(struct row));
		g_array_set_clear_func(t->rows, row_clear);
		g_array_append_val(t->rows, blank);
		t->changed = g_array_new(FALSE, FALSE, sizeof(uint32_t));
		t->released = g_array_new(FALSE, FALSE, sizeof(uint32_t));
		t->index = g_hash_table_new_full(row_hash, row_equal, row_free, NULL);
		t->encoded = 1;
	}
	stack_table_init(&catalog->stacks);
	catalog->facts = json_object();
	return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
	for (struct table *t = catalog->tables + 1; t < catalog->tables + TABLE_COUNT; t++) {
		g_array_unref(t->rows);
		g_array_unref(t->changed);
		g_array_unref(t->released);
		g_hash_table_unref(t->index);
	}
	stack_table_deinit(&catalog->stacks);
	json_decref(catalog->facts);
	g_free(catalog);
}

uint32_t catalog_size(const struct catalog *catalog, enum catalog_table table)
{
	return (table == TABLE_STACK ? catalog->stacks.places : catalog->tables[table].rows)->len;
}

const void *catalog_get(const struct catalog *catalog, enum catalog_table table, uint32_t id)
{
	if (table == TABLE_STACK)
		return (const void *)stack_table_find(&catalog->stacks, id) ?: &blank;

	GArray *rows = catalog->tables[table].rows;
	const struct row *row = id < rows->len ? &g_array_index(rows, struct row, id) : &blank;
	return schemas[table].numbers ? (const void *)row : row->strings;
}

static void set_row(struct table *t, uint32_t id, struct row row)
{
	row = row_copy(row);
	while (id >= t->rows->len)
		g_array_append_val(t->rows, blank);
	row_clear(&g_array_index(t->rows, struct row, id));
	g_array_index(t->rows, struct row, id) = row;

	/* Past this many changes, encoding every row again is no dearer than listing them. */
	if (t->changed->len > t->rows->len) {
		g_array_set_size(t->changed, 0);
		t->encoded = 1;
	}
	if (id < t->encoded)
		g_array_append_val(t->changed, id);
}

static uint32_t note_full(struct catalog *catalog)
{
	catalog_note(catalog, "The program had more threads or stacks than one trace holds, "
	                      "so some are unnamed. Record for a shorter time.");
	return 0;
}

uint32_t catalog_add(struct catalog *catalog, enum catalog_table table, const void *entry)
{
	if (table == TABLE_STACK)
		return stack_table_intern(&catalog->stacks, *(const struct stack_entry *)entry)
		               ?: note_full(catalog);

	struct table *t = &catalog->tables[table];
	uint32_t id = t->rows->len;

	if (t->released->len) {
		id = g_array_index(t->released, uint32_t, t->released->len - 1);
		g_array_set_size(t->released, t->released->len - 1);
	} else if (id >= schemas[table].limit) {
		return note_full(catalog);
	}
	set_row(t, id, row_from_entry(table, entry));
	return id;
}

uint32_t catalog_intern(struct catalog *catalog, enum catalog_table table, const void *entry)
{
	if (table == TABLE_STACK)
		return catalog_add(catalog, table, entry);

	GHashTable *index = catalog->tables[table].index;
	struct row row = row_from_entry(table, entry);
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(index, &row));

	if (id)
		return id;
	/* Text that is not UTF-8 is filed under its repaired form. */
	row = row_copy(row);
	id = GPOINTER_TO_UINT(g_hash_table_lookup(index, &row));
	if (!id && (id = catalog_add(catalog, table, entry)))
		g_hash_table_insert(index, g_memdup2(&row, sizeof(row)), GUINT_TO_POINTER(id));
	else
		row_clear(&row);
	return id;
}

void catalog_replace(struct catalog *catalog, enum catalog_table table, uint32_t id,
                     const void *entry)
{
	if (id && id < catalog_size(catalog, table))
		set_row(&catalog->tables[table], id, row_from_entry(table, entry));
}

void catalog_release(struct catalog *catalog, enum catalog_table table, uint32_t id)
{
	struct table *t = &catalog->tables[table];

	if (!id || id >= t->rows->len)
		return;
	if (!catalog->never_reuses) {
		set_row(t, id, blank);
		g_array_append_val(t->released, id);
	} else if (id < t->encoded && !t->changed->len) {
		row_clear(&g_array_index(t->rows, struct row, id));
		g_array_index(t->rows, struct row, id) = blank;
	}
}

void catalog_never_reuse(struct catalog *catalog)
{
	catalog->never_reuses = true;
}

void catalog_swap_table(struct catalog *a, struct catalog *b, enum catalog_table table)
{
	struct table first = a->tables[table];

	a->tables[table] = b->tables[table];
	b->tables[table] = first;
}

void catalog_set_age(struct catalog *catalog, uint32_t now, uint32_t oldest)
{
	catalog->stacks.clock = now + 1;
	catalog->oldest = oldest + 1;
}

uint32_t catalog_use_stack(struct catalog *catalog, uint32_t stack)
{
	struct stack_place *place = stack_table_find(&catalog->stacks, stack);

	if (place)
		place->used_at = catalog->stacks.clock;
	return place ? stack_place_of(stack) : 0;
}

void catalog_pin_stack(struct catalog *catalog, uint32_t stack, bool pinned)
{
	struct stack_place *place = stack_table_find(&catalog->stacks, stack);

	/* A count that has reached its limit can no longer be trusted to come back to 0. */
	if (place && place->pins < UINT16_MAX)
		place->pins += pinned ? 1 : -1;
}

uint32_t catalog_stack_count(const struct catalog *catalog)
{
	return catalog->stacks.count;
}

void catalog_sweep_stacks(struct catalog *catalog)
{
	stack_table_sweep(&catalog->stacks, catalog->oldest);
}

json_t *catalog_facts(const struct catalog *catalog)
{
	return catalog->facts;
}

bool catalog_counts_ticks(const struct catalog *catalog)
{
	return !g_strcmp0(json_string_value(json_object_get(catalog->facts, "axis")), "ticks");
}

void catalog_note(struct catalog *catalog, const char *format, ...)
{
	enum {
		NOTES_MAX = 20
	};
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *text = g_utf8_make_valid(raw, -1);

	if (!json_is_array(json_object_get(catalog->facts, "notes")))
		json_object_set_new(catalog->facts, "notes", json_array());
	json_t *notes = json_object_get(catalog->facts, "notes");
	for (size_t i = 0; i < json_array_size(notes); i++)
		if (!g_strcmp0(json_string_value(json_array_get(notes, i)), text))
			return;
	if (json_array_size(notes) < NOTES_MAX)
		json_array_append_new(notes, json_string(text));
}

static void encode_row(int table, uint32_t id, const struct row *row, GByteArray *out)
{
	const struct schema *schema = &schemas[table];
	uint8_t head[(4 + NUMBERS) * VARINT_MAX], *at = head;

	at = varint_put(varint_put(at, table), id);
	at = varint_put(varint_put(at, schema->numbers), schema->strings);
	/* NOLINTBEGIN(*.CallAndMessage,*.NonNullParamChecker): the analyser cannot read schemas */
	for (int i = 0; i < schema->numbers; i++)
		at = varint_put(at, row->numbers[i]);
	g_byte_array_append(out, head, at - head);
	for (int i = 0; i < schema->strings; i++)
		g_byte_array_append(out, (const uint8_t *)row->strings[i],
		                    strlen(row->strings[i]) + 1);
	/* NOLINTEND(*.CallAndMessage,*.NonNullParamChecker) */
}

/* Also marks the frames that those stacks need. */
static void encode_stacks(struct catalog *catalog, bool all, bool *frames, GByteArray *out)
{
	GArray *places = catalog->stacks.places;
	guint *encoded = &catalog->tables[TABLE_STACK].encoded;

	if (all && catalog->oldest)
		stack_table_age_callers(&catalog->stacks);
	for (uint32_t at = all ? 1 : *encoded; at < places->len; at++) {
		const struct stack_place *place = &g_array_index(places, struct stack_place, at);
		if (place->used_at < MAX(catalog->oldest, 1))
			continue;
		encode_row(TABLE_STACK, at,
		           &(struct row){ .numbers = { stack_place_of(place->entry.caller),
		                                       place->entry.frame } },
		           out);
		if (frames && place->entry.frame < catalog_size(catalog, TABLE_FRAME))
			frames[place->entry.frame] = true;
	}
	*encoded = places->len;
}

void catalog_encode(struct catalog *catalog, bool all, GByteArray *out)
{
	g_autofree bool *frames =
		all && catalog->oldest ? g_new0(bool, catalog_size(catalog, TABLE_FRAME)) : NULL;

	encode_stacks(catalog, all, frames, out);
	for (int table = 1; table < TABLE_COUNT; table++) {
		struct table *t = &catalog->tables[table];
		const struct row *rows = (const void *)t->rows->data;
		if (table == TABLE_STACK)
			continue;
		for (guint i = 0; !all && i < t->changed->len; i++) {
			uint32_t id = g_array_index(t->changed, uint32_t, i);
			encode_row(table, id, &rows[id], out);
		}
		for (uint32_t id = all ? 1 : t->encoded; id < t->rows->len; id++) {
			bool freed = catalog->never_reuses && table <= TABLE_THREAD &&
			             !rows[id].numbers[0] && !rows[id].numbers[1];
			/* An event may name a native frame by itself. */
			bool unused = table == TABLE_FRAME && frames && !frames[id] &&
			              !(catalog_frame(catalog, id)->flags & FRAME_NATIVE);

			if (!freed && !unused)
				encode_row(table, id, &rows[id], out);
		}
		g_array_set_size(t->changed, 0);
		t->encoded = t->rows->len;
	}
}

bool catalog_decode(struct catalog *catalog, const uint8_t *data, size_t size)
{
	struct cursor cursor = { data, data + size, false };

	while (cursor.at < cursor.end) {
		uint64_t table = cursor_varint(&cursor), id = cursor_varint(&cursor);
		uint64_t numbers = cursor_varint(&cursor), strings = cursor_varint(&cursor);
		struct row row = blank;

		/* A later release may add tables, and fields at the end of an entry. */
		for (uint64_t i = 0; i < numbers && !cursor.failed; i++) {
			uint32_t number = cursor_varint(&cursor);
			if (i < NUMBERS)
				row.numbers[i] = number;
		}
		for (uint64_t i = 0; i < strings && !cursor.failed; i++) {
			const char *string = cursor_string(&cursor);
			if (i < STRINGS)
				row.strings[i] = string;
		}
		if (cursor.failed || !table || !id)
			return false;
		if (table >= TABLE_COUNT)
			continue;
		if (id >= schemas[table].limit || (table == TABLE_STACK && row.numbers[0] >= id))
			return false;
		if (table == TABLE_STACK) {
			stack_table_set(&catalog->stacks, id,
			                (struct stack_entry){ row.numbers[0], row.numbers[1] });
			continue;
		}
		/* A clip leaves out the frames that it does not use. */
		uint32_t skipped =
			table == TABLE_FRAME ? 0 : id - MIN(id, catalog_size(catalog, table));
		if (catalog->undefined + skipped > UNDEFINED_MAX)
			return false;
		catalog->undefined += skipped;
		set_row(&catalog->tables[table], id, row);
	}
	return true;
}

static bool keep_if_defined(const struct catalog *catalog, enum catalog_table table, uint32_t *id)
{
	bool defined = *id < catalog_size(catalog, table);

	*id = defined ? *id : 0;
	return defined;
}

bool catalog_drop_dangling(struct catalog *catalog)
{
	GArray *places = catalog->stacks.places;
	bool sound = true;

	for (const int *table = (const int[]){ TABLE_RESOURCE, TABLE_THREAD, 0 }; *table; table++) {
		GArray *rows = catalog->tables[*table].rows;
		for (guint id = 1; id < rows->len; id++)
			sound &= keep_if_defined(catalog, TABLE_PROCESS,
			                         &g_array_index(rows, struct row, id).numbers[0]);
	}
	for (guint at = 1; at < places->len; at++)
		sound &=
			keep_if_defined(catalog, TABLE_FRAME,
		                        &g_array_index(places, struct stack_place, at).entry.frame);
	return sound;
}
