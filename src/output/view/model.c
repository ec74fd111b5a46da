#include "output/view/model.h"

#include <math.h>

#include "analysis/rules/wording.h"
#include "output/text/phrases.h"
#include "output/view/rows.h"
#include "output/view/wording.h"

enum {
	OVERVIEW_COLUMNS = 1024
};

/* The shortest wait worth a mark. Any wait behind a busy thread takes one switch interval. */
static uint64_t remarkable_wait(const struct analysis *analysis, uint32_t gil)
{
	if (catalog_counts_ticks(analysis->catalog))
		return 1;
	if (!gil || gil >= analysis->gils->len)
		return 10 * NS_PER_MS;
	return 2 * NS_PER_US * g_array_index(analysis->gils, struct gil_figures, gil).interval_us;
}

static json_t *row_json(const struct shown_row *shown, const struct analysis *analysis,
                        struct names *names)
{
	struct row_key key = shown->row->key;
	json_t *row =
		json_pack("{ss ss sI sI so}", "key", row_key_text(key).text, "name", shown->name,
	                  NUMBER("process", shown->process), NUMBER("activity", shown->activity),
	                  "totals", totals_json(shown->row));

	if (key.type == ROW_THREAD) {
		json_object_update_new(
			row, json_pack("{sI sI sI sI ss s[II]}", NUMBER("lived", shown->lived),
		                       NUMBER("thread", names_thread(names, key.id)),
		                       NUMBER("gil", shown->gil),
		                       NUMBER("remarkable", remarkable_wait(analysis, shown->gil)),
		                       "mainWait", lane_look(row_main_wait(shown->row).lane)->name,
		                       "life", (json_int_t)shown->life.from,
		                       (json_int_t)shown->life.to));
		return row;
	}
	json_object_set_new(row, "resource", json_integer(names_resource(names, key.id)));
	if (catalog_is_gil(names->catalog, key.id)) {
		g_autofree char *description = gil_description(analysis, key.id);
		json_object_set_new(row, "description", printable_json(description));
	}
	return row;
}

static json_t *rows_json(const struct timeline *timeline, struct names *names)
{
	const struct zoom *zoom = timeline->gathered.zoom;
	g_autoptr(GArray) rows = rows_to_show(zoom, timeline->analysis, timeline->loaded);
	json_t *list = json_array();

	for (guint i = 0; i < rows->len; i++)
		json_array_append_new(list, row_json(&g_array_index(rows, struct shown_row, i),
		                                     timeline->analysis, names));
	return list;
}

static json_t *used_cpus_json(const struct zoom *zoom)
{
	json_t *list = json_array();

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		if (row->key.type == ROW_CPU)
			json_array_append_new(list, json_integer(row->key.id));
	}
	return list;
}

/* The mean number of threads in a lane in each column, in thousandths. */
static json_t *waiters_json(const struct zoom *zoom, int kind)
{
	double waiters[OVERVIEW_COLUMNS] = { 0 };
	json_t *list = json_array();

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		lane_shares(&row->lanes[kind], zoom->window, OVERVIEW_COLUMNS, waiters);
	}
	for (int x = 0; x < OVERVIEW_COLUMNS; x++)
		json_array_append_new(list, json_integer(llround(waiters[x] * 1000)));
	return list;
}

static json_t *lanes_json(const struct zoom *zoom)
{
	json_t *list = json_array();

	for (int kind = 0; kind < LANE_KINDS; kind++) {
		const struct lane_look *look = lane_look(kind);
		bool used = false;
		for (guint i = 0; i < zoom->rows->len && !used; i++) {
			const struct zoom_row *row = zoom->rows->pdata[i];
			used = row->lanes[kind].count &&
			       (kind != LANE_HOLD || row->key.type == ROW_THREAD);
		}
		json_array_append_new(
			list,
			json_pack("{ss ss ss ss ss sb sb so*}", "name", look->name, "verb",
		                  kind < STATE_UNKNOWN ? describe_state(kind) : "", "title",
		                  look->title, "brief", look->brief, "colour", look->colour,
		                  "waiting", lane_is_waiting(kind), "used", used, "waiters",
		                  used && lane_is_waiting(kind) ? waiters_json(zoom, kind) : NULL));
	}
	return list;
}

static json_t *tick_maps_json(const struct timeline *timeline, struct names *names)
{
	json_t *list = json_array();

	for (guint gil = 0; timeline->loaded && gil < timeline->tick_maps->len; gil++) {
		const GArray *points =
			g_array_index(timeline->tick_maps, struct tick_map, gil).points;
		if (!points)
			continue;
		json_t *times = json_array(), *ticks = json_array();
		for (guint i = 0; i < points->len; i++) {
			const struct tick_point *point =
				&g_array_index(points, struct tick_point, i);
			json_array_append_new(times, json_integer((json_int_t)point->time));
			json_array_append_new(ticks, json_integer((json_int_t)point->tick));
		}
		json_array_append_new(list, json_pack("{sI so so}",
		                                      NUMBER("gil", names_resource(names, gil)),
		                                      "times", times, "ticks", ticks));
	}
	return list;
}

static char *command_text(const struct catalog *catalog)
{
	const json_t *command = json_object_get(catalog_facts(catalog), "command");
	GString *text = g_string_new(json_string_value(command));

	for (size_t i = 0; i < json_array_size(command); i++)
		g_string_append_printf(text, "%s%s", i ? " " : "",
		                       json_string_value(json_array_get(command, i)) ?: "");
	return g_string_free(text, FALSE);
}

/* Only numbers pass, since the facts come from the file. */
static json_t *cpus_json(const struct catalog *catalog)
{
	const json_t *topology = json_object_get(catalog_facts(catalog), "topology");
	const json_t *cpus = json_object_get(topology, "cpus");
	json_t *list = json_array();

	for (size_t i = 0; i < json_array_size(cpus); i++) {
		json_t *cpu = json_array_get(cpus, i);
		json_array_append_new(
			list, json_pack("{sI sI sI sI}", "cpu",
		                        json_integer_value(json_object_get(cpu, "cpu")), "core",
		                        json_integer_value(json_object_get(cpu, "core")), "package",
		                        json_integer_value(json_object_get(cpu, "package")), "node",
		                        json_integer_value(json_object_get(cpu, "node"))));
	}
	return list;
}

static json_t *notes_json(const struct timeline *timeline)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) gaps = phrase_gaps(timeline->analysis, trace_info(timeline->trace));
	json_t *list = json_array();

	g_strv_builder_addv(builder, (const char **)gaps);
	add_picture_notes(timeline->gathered.zoom, builder);
	g_auto(GStrv) notes = g_strv_builder_end(builder);
	for (char **note = notes; *note; note++)
		json_array_append_new(list, printable_json(*note));
	return list;
}

/* [time, milliseconds since midnight where the program ran] at the start and after each jump. */
static json_t *wall_clock_json(const struct catalog *catalog)
{
	const json_t *jumps = json_object_get(catalog_facts(catalog), "wall_clock");
	json_t *list = json_array();

	for (size_t i = 0; i < json_array_size(jumps); i++) {
		json_t *jump = json_array_get(jumps, i);
		double seconds = json_number_value(json_object_get(jump, "unix_ns")) / NS_PER_S +
		                 json_number_value(json_object_get(jump, "utc_offset_s"));
		json_array_append_new(
			list,
			json_pack("[If]", json_integer_value(json_object_get(jump, "time_ns")),
		                  fmod(seconds, 24 * 3600) * 1000));
	}
	return list;
}

static json_t *all_clear_json(const struct timeline *timeline)
{
	g_autofree char *text =
		timeline->loaded ? phrase_all_clear(timeline->analysis, trace_info(timeline->trace))
				 : g_strdup("They follow once the whole trace is read.");
	return printable_json(text);
}

static uint64_t count_threads(const struct analysis *analysis)
{
	uint64_t count = 0;

	for (guint id = 1; id < analysis->threads->len; id++)
		count += THREAD_FIGURES(id)->seen ? 1 + THREAD_FIGURES(id)->successors : 0;
	return count;
}

json_t *model_json(const struct timeline *timeline, struct names *names)
{
	const struct zoom *zoom = timeline->gathered.zoom;
	const struct trace_info *info = trace_info(timeline->trace);
	g_autofree char *command = command_text(zoom->catalog);

	return json_pack(
		"{so so sI sI sI sI ss sf so so so so so so so so so}", "title",
		printable_json(timeline->title), "command", printable_json(command),
		NUMBER("start", timeline->window.from), NUMBER("end", timeline->window.to),
		NUMBER("events", info->events),
		NUMBER("threads", count_threads(timeline->analysis)), "unit",
		axis_name(axis_of_trace(timeline->trace)), "progress", timeline_progress(timeline),
		"noFindings", all_clear_json(timeline), "wallClock", wall_clock_json(zoom->catalog),
		"tickMaps", tick_maps_json(timeline, names), "cpus", cpus_json(zoom->catalog),
		"usedCpus", used_cpus_json(zoom), "rows", rows_json(timeline, names), "lanes",
		lanes_json(zoom), "notes", timeline->loaded ? notes_json(timeline) : json_array(),
		"figures",
		timeline->loaded ? figures_json(timeline->analysis, &timeline->gathered, names)
				 : json_null());
}
