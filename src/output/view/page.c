#include "output/view/page.h"

#include <string.h>

#include "base/error.h"
#include "output/view/assets.h"
#include "output/view/model.h"
#include "output/view/names.h"

/* A block takes about 12 bytes of the page. A share of the limit is tried until the page fits. */
enum {
	SUMMARY_BLOCKS = 600000,
	TICK_BLOCKS = 200000,
	DETAIL_BLOCKS = 600000,
	SMALLEST_SHARE = 64,
};

static const char *asset_text(const char *name)
{
	const struct asset *asset = assets;
	while (strcmp(asset->name, name) != 0)
		asset++;
	return asset->text;
}

/* "#name" stands for viewer/name.js, as in package.json, so modules need no bundler. */
static void append_import_map(GString *page)
{
	const char *separator = "";

	g_string_append(page, "{\"imports\":{");
	for (const struct asset *asset = assets; asset->name; asset++) {
		if (!g_str_has_suffix(asset->name, ".js"))
			continue;
		g_autofree char *text =
			g_base64_encode((const guchar *)asset->text, strlen(asset->text));
		g_string_append_printf(page, "%s\n\"#%.*s\":\"data:text/javascript;base64,%s\"",
		                       separator, (int)strlen(asset->name) - 3, asset->name, text);
		separator = ",";
	}
	g_string_append(page, "}}");
}

/* "<" occurs only in JSON's strings, where an escape keeps it from ending the element. */
static int append_json(const char *text, size_t size, void *page)
{
	for (const char *mark; (mark = memchr(text, '<', size)); text = mark + 1) {
		g_string_append(g_string_append_len(page, text, mark - text), "\\u003c");
		size -= mark + 1 - text;
	}
	g_string_append_len(page, text, size);
	return 0;
}

static GString *page_create(const json_t *data)
{
	g_autofree char *nonce = g_uuid_string_random();
	GString *page = g_string_new(NULL);

	g_string_printf(page,
	                "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
	                "'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; "
	                "base-uri 'none'%s\">\n"
	                "<meta name=\"viewport\" content=\"width=device-width\">\n"
	                "<link rel=\"icon\" href=\"data:,\">\n<title>treadle</title>\n"
	                "<style nonce=\"%s\">\n%s</style>\n"
	                "<script type=\"importmap\" nonce=\"%s\">",
	                nonce, nonce, data ? "" : "; connect-src 'self'", nonce,
	                asset_text("style.css"), nonce);
	append_import_map(page);
	g_string_append_printf(page, "</script>\n%s", asset_text("body.html"));
	if (data) {
		g_string_append(page, "<script type=\"application/json\" id=\"data\">");
		json_dump_callback(data, append_json, page, JSON_COMPACT);
		g_string_append(page, "</script>\n");
	}
	g_string_append_printf(
		page, "<script type=\"module\" nonce=\"%s\">import \"#main\";</script>\n", nonce);
	return page;
}

GString *page_served(void)
{
	return page_create(NULL);
}

/* Returns whether the summary leaves detail out. */
static bool add_summary(json_t *tiles, struct timeline *timeline, uint32_t axis, size_t budget,
                        json_t *names)
{
	struct zoom *zoom = timeline_summary(timeline, axis);
	struct tile_request request = { .axis = axis, .window = timeline_extent(timeline, axis) };

	while (zoom->blocks > budget && zoom->cell <= request.window.to)
		zoom_coarsen(zoom);
	json_array_append_new(tiles,
	                      tile_json(zoom, &request, trace_catalog(timeline->trace), names));
	return zoom->merged;
}

static void add_tick_summaries(json_t *tiles, struct timeline *timeline, size_t budget,
                               json_t *names)
{
	g_autoptr(GArray) axes = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (uint32_t gil = 1; gil < timeline->tick_axes->len; gil++)
		if (timeline_extent(timeline, gil).to)
			g_array_append_val(axes, gil);
	for (guint i = 0; i < axes->len; i++)
		add_summary(tiles, timeline, g_array_index(axes, uint32_t, i), budget / axes->len,
		            names);
}

/* Each stall and as long again on both sides. The worst may use half of what is left. */
static void add_stalls(json_t *tiles, struct timeline *timeline, size_t budget, json_t *names)
{
	const GArray *stalls = timeline->analysis->stalls;

	for (guint i = 0; i < stalls->len; i++) {
		const struct stall *stall = &g_array_index(stalls, struct stall, i);
		struct tile_request request = {
			.window = { stall->start - MIN(stall->start, stall->wait_ns),
			            stall->start + 2 * stall->wait_ns },
		};
		size_t allowed = budget / MIN(stalls->len - i, 2);
		g_autoptr(zoom_t) zoom = timeline_replay(timeline, &request, allowed);
		/* Once the rest of the budget is no finer than the summary, replays are wasted. */
		if (zoom->merged && zoom->cell >= timeline->summary->cell)
			break;
		json_array_append_new(
			tiles, tile_json(zoom, &request, trace_catalog(timeline->trace), names));
		budget -= MIN(budget, zoom->blocks);
	}
}

GString *page_offline(struct timeline *timeline, GError **error)
{
	g_autoptr(json_t) model_names = names_create();
	g_autoptr(json_t) model = model_json(timeline, model_names);

	for (size_t share = 1; share <= SMALLEST_SHARE; share *= 2) {
		json_t *tiles = json_array(), *names = json_deep_copy(model_names);
		g_autoptr(json_t) data =
			json_pack("{sO so so}", "model", model, "tiles", tiles, "names", names);

		if (add_summary(tiles, timeline, 0, SUMMARY_BLOCKS / share, names))
			add_stalls(tiles, timeline, DETAIL_BLOCKS / share, names);
		add_tick_summaries(tiles, timeline, TICK_BLOCKS / share, names);
		GString *page = page_create(data);
		if (page->len <= PAGE_LIMIT)
			return page;
		g_string_free(page, TRUE);
	}
	g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
	            "%s has too many threads and stacks for a page of %d MB\n"
	            "Leave out -o to serve it instead.",
	            timeline->title, PAGE_LIMIT / 1000000);
	return NULL;
}
