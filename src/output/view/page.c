#include "output/view/page.h"

#include <string.h>

#include "base/error.h"
#include "output/view/assets.h"
#include "output/view/model.h"

/* A block takes about 12 bytes of the page. A share of the limit is tried until the page fits. */
enum {
	SUMMARY_BLOCKS = 600000,
	TICK_BLOCKS = 200000,
	DETAIL_BLOCKS = 600000,
	DETAIL_ROWS = 40000, /* in all replays, each of which must visit every live thread */
	SMALLEST_SHARE = 64,
	ROW_BYTES = 600, /* for its name and totals, however coarse its spans */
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

/* The page's data as it grows. */
struct contents {
	struct timeline *timeline;
	struct names *names;
	json_t *tiles;
};

/* Returns whether the summary leaves detail out. */
static bool add_summary(struct contents *contents, uint32_t gil, size_t budget)
{
	struct axis axis = timeline_axis(contents->timeline, gil);
	struct zoom *zoom = timeline_summary(contents->timeline, axis);
	struct tile_request request = { .axis = axis, .window = zoom->window };

	while (zoom->blocks > budget && zoom->cell <= request.window.to)
		zoom_coarsen(zoom);
	json_array_append_new(contents->tiles, tile_json(zoom, zoom, &request, contents->names));
	return zoom->merged;
}

static void add_tick_summaries(struct contents *contents, const json_t *maps, size_t budget)
{
	for (size_t i = 0; i < json_array_size(maps); i++)
		add_summary(contents,
		            json_integer_value(json_object_get(json_array_get(maps, i), "gil")),
		            budget / json_array_size(maps));
}

/* Each stall and as long again on both sides. The worst may use half of what is left. */
static void add_stalls(struct contents *contents, const json_t *stalls, size_t budget)
{
	const struct zoom *summary = contents->timeline->gathered.zoom;
	size_t count = MIN(json_array_size(stalls), DETAIL_ROWS / MAX(summary->rows->len, 1));

	for (size_t i = 0; i < count; i++) {
		uint64_t start =
			json_integer_value(json_object_get(json_array_get(stalls, i), "start"));
		uint64_t end =
			json_integer_value(json_object_get(json_array_get(stalls, i), "end"));
		struct tile_request request = {
			.axis = timeline_axis(contents->timeline, 0),
			.window = { start - MIN(start, end - start), 2 * end - start },
		};
		size_t allowed = budget / MIN(count - i, 2);
		g_autoptr(zoom_t) zoom = timeline_replay(contents->timeline, &request, allowed);
		/* Once the rest of the budget is no finer than the summary, replays are wasted. */
		if (zoom->merged && zoom->cell >= summary->cell)
			break;
		json_array_append_new(contents->tiles,
		                      tile_json(zoom, summary, &request, contents->names));
		budget -= MIN(budget, zoom->blocks);
	}
}

GString *page_offline(struct timeline *timeline, GError **error)
{
	bool may_fit = timeline->gathered.zoom->rows->len < PAGE_LIMIT / ROW_BYTES;

	/* A page that is far too large is not tried again with only a little less. */
	for (size_t share = 1; may_fit && share <= SMALLEST_SHARE;) {
		g_autoptr(names_t) names = names_create(timeline->analysis);
		struct contents contents = { timeline, names, json_array() };
		json_t *model = model_json(timeline, names);
		g_autoptr(json_t) data = json_pack("{so so sO}", "model", model, "tiles",
		                                   contents.tiles, "names", names->json);

		if (add_summary(&contents, 0, SUMMARY_BLOCKS / share))
			add_stalls(&contents,
			           json_object_get(json_object_get(model, "figures"), "stalls"),
			           DETAIL_BLOCKS / share);
		add_tick_summaries(&contents, json_object_get(model, "tickMaps"),
		                   TICK_BLOCKS / share);
		GString *page = page_create(data);
		if (page->len <= PAGE_LIMIT)
			return page;
		share *= page->len / PAGE_LIMIT + 1;
		g_string_free(page, TRUE);
	}
	g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
	            "%s has too many threads and stacks for a page of %d MB\n"
	            "Leave out -o to serve it instead.",
	            timeline->title, PAGE_LIMIT / 1000000);
	return NULL;
}
