#include "output/view/tile.h"

#include "output/view/names.h"

static void put(GString *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		g_string_append_c(out, value | 0x80);
	g_string_append_c(out, value);
}

/* Varints: the kind and the count, then each block. A lone span leaves out what follows from it. */
static void put_lane(GString *out, int kind, const struct lane *lane, bool shared,
                     const struct catalog *catalog, json_t *names)
{
	uint64_t previous = 0;
	uint32_t named = 0;

	put(out, kind);
	put(out, lane->count);
	for (const struct block *block = lane->blocks; block < lane->blocks + lane->count;
	     block++) {
		put(out, block->start - previous);
		put(out, block->end - block->start);
		put(out, (uint64_t)(block->count - 1) << 5 | (block->flags & 31));
		if (block->count > 1) {
			put(out, block->covered);
			put(out, block->longest);
		}
		put(out, block->stack);
		if (shared)
			put(out, block->thread);
		if (block->stack && block->stack != named)
			named = names_use(names, catalog, block->stack);
		previous = block->end;
	}
}

static void add_row(json_t *rows, struct row_key key, const struct zoom *zoom,
                    const struct tile_request *request, const struct catalog *catalog,
                    json_t *names)
{
	const struct zoom_row *row = zoom_find(zoom, key.gil, key.thread);
	g_autoptr(GString) bytes = g_string_new(NULL);
	bool shared = !key.thread || key.gil == ZOOM_CPUS;

	put(bytes, shared);
	for (int kind = 0; row && kind < LANE_KINDS; kind++) {
		struct lane part = { 0 };
		lane_extract(&row->lanes[kind], request->window, request->cell, &part);
		if (part.count)
			put_lane(bytes, kind, &part, shared, catalog, names);
		lane_deinit(&part);
	}
	g_autofree char *name = g_strdup_printf("%u.%u", key.gil, key.thread);
	g_autofree char *text = g_base64_encode((const guchar *)bytes->str, bytes->len);
	json_object_set_new(rows, name, json_string_nocheck(text));
}

json_t *tile_json(const struct zoom *zoom, const struct tile_request *request,
                  const struct catalog *catalog, json_t *names)
{
	json_t *rows = json_object();

	for (guint i = 0; request->rows && i < request->rows->len; i++)
		add_row(rows, g_array_index(request->rows, struct row_key, i), zoom, request,
		        catalog, names);
	for (guint i = 0; !request->rows && i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		add_row(rows, (struct row_key){ row->gil, row->thread }, zoom, request, catalog,
		        names);
	}
	return json_pack("{sI sI sI sI so}", "axis", (json_int_t)request->axis, "from",
	                 (json_int_t)request->window.from, "to", (json_int_t)request->window.to,
	                 "cell", (json_int_t)MAX(request->cell, zoom->merged ? zoom->cell : 0),
	                 "rows", rows);
}
