#include "output/view/rows.h"

#include "analysis/sums.h"
#include "output/view/short_names.h"
#include "output/view/wording.h"

enum {
	/* Of each kind in each process. A lock needs a finding, or waiters for this part of the
	 * time. */
	RESOURCE_ROWS = 6,
	CONTENDED_PART = 50,
};

struct main_wait row_main_wait(const struct zoom_row *row)
{
	struct main_wait most = { .lane = LANE_GIL };

	for (int kind = STATE_SPINNING; kind < STATE_UNKNOWN; kind++) {
		struct lane_total total = lane_total(&row->lanes[kind]);
		if (kind == LANE_RUNNABLE)
			total.covered += lane_total(&row->lanes[LANE_QUEUED]).covered;
		if (total.covered > most.time) {
			most.lane = kind;
			most.time = total.covered;
		}
		most.longest = MAX(most.longest, total.longest);
	}
	return most;
}

static bool is_gil_in_use(const struct catalog *catalog, uint32_t resource)
{
	return catalog_is_gil(catalog, resource) &&
	       !(catalog_resource(catalog, resource)->flags & GIL_OFF);
}

static bool describe_thread(struct shown_row *shown, const struct analysis *analysis, bool finished)
{
	uint32_t id = shown->row->key.id;

	if (!id || id >= analysis->threads->len || !analysis_counts_thread(analysis, id))
		return false;
	const struct thread_figures *figures =
		&g_array_index(analysis->threads, struct thread_figures, id);
	shown->process = catalog_thread(analysis->catalog, id)->process;
	shown->gil = is_gil_in_use(analysis->catalog, figures->gil) ? figures->gil : 0;
	if (finished) {
		shown->life = (struct window){ figures->start, figures->end };
		shown->lived = thread_life(figures);
	}
	return true;
}

static bool has_finding(const struct analysis *analysis, uint32_t resource)
{
	for (guint i = 0; i < analysis->findings->len; i++)
		if (g_array_index(analysis->findings, struct finding, i).resource == resource)
			return true;
	return false;
}

static bool describe_resource(struct shown_row *shown, const struct zoom *zoom,
                              const struct analysis *analysis)
{
	const struct resource_entry *entry = catalog_resource(zoom->catalog, shown->row->key.id);

	shown->process = entry->process;
	if (entry->kind == RESOURCE_GIL)
		return is_gil_in_use(zoom->catalog, shown->row->key.id);
	if (resource_traits(entry->kind)->state == STATE_LOCK ||
	    resource_traits(entry->kind)->shape == SHAPE_SIGNALLED)
		return shown->activity > (zoom->window.to - zoom->window.from) / CONTENDED_PART ||
		       (shown->activity && has_finding(analysis, shown->row->key.id));
	return shown->activity;
}

static int by_activity(const void *a, const void *b)
{
	const struct shown_row *left = a, *right = b;
	return (left->activity < right->activity) - (left->activity > right->activity);
}

/* Locks and marks can number thousands; a process has only so many loops or schedulers. */
static void keep_busiest_resources(GArray *rows, const struct catalog *catalog)
{
	g_autoptr(sums_t) counts = sums_create(sizeof(struct sum));
	guint kept = 0;

	for (guint i = 0; i < rows->len; i++) {
		struct shown_row shown = g_array_index(rows, struct shown_row, i);
		if (shown.row->key.type == ROW_RESOURCE &&
		    catalog_traits(catalog, shown.row->key.id)->shape != SHAPE_HELD) {
			uint32_t kind = catalog_resource(catalog, shown.row->key.id)->kind;
			struct sum *same = sums_at(counts, SUM_KEY(shown.process, kind));
			if (++same->count > RESOURCE_ROWS)
				continue;
		}
		g_array_index(rows, struct shown_row, kept++) = shown;
	}
	g_array_set_size(rows, kept);
}

static char *full_name(const struct catalog *catalog, struct row_key key)
{
	if (key.type == ROW_THREAD)
		return g_strdup(catalog_thread_name(catalog, key.id));

	const char *name = catalog_resource(catalog, key.id)->name;
	g_autofree char *title = resource_title(catalog, key.id);
	return g_strdup(*name && strlen(title) > ROW_NAME_COLUMNS ? name : title);
}

/* Threads of one process that have one name get their ids after it. */
static void name_rows(GArray *rows, const struct catalog *catalog)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autoptr(sums_t) namesakes = sums_create(sizeof(struct sum));
	g_autoptr(GPtrArray) counts = g_ptr_array_new();

	for (guint i = 0; i < rows->len; i++) {
		const struct shown_row *shown = &g_array_index(rows, struct shown_row, i);
		g_ptr_array_add(names, full_name(catalog, shown->row->key));
		struct sum *same =
			sums_at(namesakes, SUM_KEY(shown->process, g_str_hash(names->pdata[i])));
		same->count++;
		g_ptr_array_add(counts, same);
	}
	for (guint i = 0; i < rows->len; i++) {
		struct row_key key = g_array_index(rows, struct shown_row, i).row->key;
		if (key.type != ROW_THREAD || ((struct sum *)counts->pdata[i])->count == 1)
			continue;
		g_autofree char *name = names->pdata[i];
		names->pdata[i] =
			g_strdup_printf("%s %u", name, catalog_thread(catalog, key.id)->tid);
	}
	shorten_names(names, ROW_NAME_COLUMNS);
	for (guint i = 0; i < rows->len; i++)
		g_array_index(rows, struct shown_row, i).name = names->pdata[i];
}

static void shown_row_deinit(void *shown)
{
	g_free(((struct shown_row *)shown)->name);
}

GArray *rows_to_show(const struct zoom *zoom, const struct analysis *analysis, bool finished)
{
	GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct shown_row));

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		struct shown_row shown = { .row = row, .activity = zoom_row_activity(row) };
		if ((row->key.type == ROW_THREAD && describe_thread(&shown, analysis, finished)) ||
		    (row->key.type == ROW_RESOURCE && describe_resource(&shown, zoom, analysis)))
			g_array_append_val(rows, shown);
	}
	g_array_sort(rows, by_activity);
	keep_busiest_resources(rows, zoom->catalog);
	name_rows(rows, zoom->catalog);
	g_array_set_clear_func(rows, shown_row_deinit);
	return rows;
}
