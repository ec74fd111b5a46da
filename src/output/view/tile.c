#include "output/view/tile.h"

/* The low bits of a block's third number; the rest is its count less one. */
enum {
	BIT_REQUESTED = 1,
	BIT_CUT = 2,
	BIT_ASLEEP = 4,
	BIT_RETAKEN = 8,
	BIT_NEW_THREAD = 16,
	BIT_NEW_CAUSE = 32,
	COUNT_SHIFT = 6,
};

struct label row_key_text(struct row_key key)
{
	struct label label;

	g_snprintf(label.text, sizeof(label.text), "%c%u", ROW_LETTERS[key.type], key.id);
	return label;
}

static void put(GString *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		g_string_append_c(out, value | 0x80);
	g_string_append_c(out, value);
}

static unsigned bits_of(const struct block *block, const struct block *last)
{
	bool same_cause = block->resource == last->resource && block->culprit == last->culprit &&
	                  block->culprit_stack == last->culprit_stack &&
	                  block->culprit_state == last->culprit_state &&
	                  block->responsible_stack == last->responsible_stack &&
	                  block->responsible_state == last->responsible_state;

	return (block->flags & SPAN_REQUESTED ? BIT_REQUESTED : 0) |
	       (block->flags & SPAN_CUT ? BIT_CUT : 0) |
	       (block->flags & SPAN_ASLEEP ? BIT_ASLEEP : 0) |
	       (block->flags & SPAN_RETAKEN ? BIT_RETAKEN : 0) |
	       (block->thread != last->thread ? BIT_NEW_THREAD : 0) |
	       (same_cause ? 0 : BIT_NEW_CAUSE);
}

/* Varints: the kind and the count, then each block, less what it shares with the one before. */
static void put_lane(GString *out, int kind, const struct lane *lane, struct names *names)
{
	static const struct block none;
	const struct block *last = &none;

	put(out, kind);
	put(out, lane->count);
	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count;
	     last = block++) {
		unsigned bits = bits_of(block, last);
		put(out, block->start - last->end);
		put(out, block->end - block->start);
		put(out, (uint64_t)(block->count - 1) << COUNT_SHIFT | bits);
		if (block->count > 1) {
			put(out, block->covered);
			put(out, block->longest);
		}
		put(out,
		    block->stack == last->stack ? block->stack : names_stack(names, block->stack));
		if (bits & BIT_NEW_THREAD)
			put(out, names_thread(names, block->thread));
		if (bits & BIT_NEW_CAUSE) {
			put(out, names_resource(names, block->resource));
			put(out, names_stack(names, block->responsible_stack));
			put(out, MIN(block->responsible_state, STATE_UNKNOWN));
			put(out, names_thread(names, block->culprit));
			put(out, names_stack(names, block->culprit_stack));
			put(out, MIN(block->culprit_state, STATE_UNKNOWN));
		}
	}
}

static void add_row(json_t *rows, struct row_key key, const struct zoom *zoom,
                    const struct zoom *whole, const struct tile_request *request,
                    struct names *names)
{
	const struct zoom_row *own = zoom_find(zoom, key.type, key.id);
	const struct zoom_row *complete = zoom_find(whole, key.type, key.id);
	g_autoptr(GString) bytes = g_string_new(NULL);

	for (int kind = 0; kind < LANE_KINDS; kind++) {
		const struct zoom_row *row = kind < LANE_PAUSE ? own : complete;
		struct lane part = { 0 };
		if (row)
			lane_extract(&row->lanes[kind], request->window, request->cell, &part);
		if (part.count)
			put_lane(bytes, kind, &part, names);
		lane_deinit(&part);
	}
	g_autofree char *text = g_base64_encode((const guchar *)bytes->str, bytes->len);
	if (bytes->len)
		json_object_set_new(rows, row_key_text(key).text, json_string_nocheck(text));
}

json_t *tile_json(const struct zoom *zoom, const struct zoom *whole,
                  const struct tile_request *request, struct names *names)
{
	json_t *rows = json_object();
	guint count = request->rows ? request->rows->len : zoom->rows->len;

	for (guint i = 0; i < count; i++)
		add_row(rows,
		        request->rows ? g_array_index(request->rows, struct row_key, i)
		                      : ((const struct zoom_row *)zoom->rows->pdata[i])->key,
		        zoom, whole, request, names);
	return json_pack("{sI sI sI sI so}", NUMBER("axis", request->axis.gil),
	                 NUMBER("from", request->window.from), NUMBER("to", request->window.to),
	                 NUMBER("cell", MAX(request->cell, zoom->merged ? zoom->cell : 0)), "rows",
	                 rows);
}
