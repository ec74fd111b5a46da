#include "output/view/model.h"

#include <math.h>

#include "output/text/phrases.h"
#include "output/view/figures.h"
#include "output/view/names.h"

enum {
	OVERVIEW_COLUMNS = 2048
};

struct lane_total {
	uint64_t covered, longest;
};

static struct lane_total lane_total(const struct lane *lane)
{
	struct lane_total total = { 0 };
	for (uint32_t i = 0; i < lane->count; i++) {
		total.covered += lane->blocks[i].covered;
		total.longest = MAX(total.longest, lane->blocks[i].longest);
	}
	return total;
}

/* [gil, thread, time held or run, time waiting, longest wait] for each row. */
static json_t *rows_json(const struct zoom *zoom)
{
	json_t *list = json_array();

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		bool of_gil = row->gil && row->gil != ZOOM_CPUS;
		struct lane_total busy = lane_total(&row->lanes[of_gil ? SPAN_HOLD : SPAN_RUN]);
		struct lane_total wait = lane_total(&row->lanes[SPAN_WAIT]);
		json_array_append_new(
			list, json_pack("[IIIII]", (json_int_t)row->gil, (json_int_t)row->thread,
		                        (json_int_t)busy.covered, (json_int_t)wait.covered,
		                        (json_int_t)wait.longest));
	}
	return list;
}

static json_t *lane_kinds_json(const struct zoom *zoom)
{
	json_t *list = json_array();

	for (int kind = 0; kind < LANE_KINDS; kind++) {
		bool used = false;
		for (guint i = 0; i < zoom->rows->len && !used; i++)
			used = ((const struct zoom_row *)zoom->rows->pdata[i])->lanes[kind].count;
		if (used)
			json_array_append_new(list, json_integer(kind));
	}
	return list;
}

/* The mean number of waiting threads in each column, in thousandths. */
static json_t *waiters_json(const struct zoom *zoom, struct window all)
{
	double waiters[OVERVIEW_COLUMNS] = { 0 };
	json_t *list = json_array();

	for (guint i = 0; i < zoom->rows->len; i++) {
		const struct zoom_row *row = zoom->rows->pdata[i];
		lane_shares(&row->lanes[SPAN_WAIT], all, OVERVIEW_COLUMNS, waiters);
	}
	for (int x = 0; x < OVERVIEW_COLUMNS; x++)
		json_array_append_new(list, json_integer(llround(waiters[x] * 1000)));
	return list;
}

static json_t *threads_json(const struct timeline *timeline)
{
	const struct catalog *catalog = trace_catalog(timeline->trace);
	const GArray *figures = timeline->analysis->threads;
	json_t *list = json_array();

	for (uint32_t id = 0; id < catalog_size(catalog, TABLE_THREAD); id++) {
		struct window life = { 0 };
		if (timeline->loaded && id < figures->len) {
			const struct thread_figures *thread =
				&g_array_index(figures, struct thread_figures, id);
			life = (struct window){ thread->start, thread->end };
		}
		json_array_append_new(
			list, json_pack("{so sI sI sI}", "name",
		                        printable_json(catalog_thread_name(catalog, id)),
		                        NUMBER("tid", catalog_thread(catalog, id)->tid),
		                        NUMBER("start", life.from), NUMBER("end", life.to)));
	}
	return list;
}

static json_t *processes_json(const struct catalog *catalog)
{
	json_t *list = json_array();

	for (uint32_t id = 0; id < catalog_size(catalog, TABLE_PROCESS); id++) {
		const struct process_entry *process = catalog_process(catalog, id);
		json_array_append_new(list,
		                      json_pack("{so sI}", "name", printable_json(process->name),
		                                NUMBER("pid", process->pid)));
	}
	return list;
}

static json_t *gil_json(const struct timeline *timeline, uint32_t id)
{
	const struct resource_entry *gil = catalog_resource(trace_catalog(timeline->trace), id);
	const GArray *points = g_array_index(timeline->tick_axes, struct tick_axis, id).points;
	const GArray *figures = timeline->analysis->gils;
	json_t *ticks = json_array();

	for (guint i = 0; timeline->loaded && points && i < points->len; i++) {
		const struct tick_point *point = &g_array_index(points, struct tick_point, i);
		json_array_append_new(
			ticks, json_pack("[II]", (json_int_t)point->time, (json_int_t)point->tick));
	}
	uint32_t interval =
		id < figures->len ? g_array_index(figures, struct gil_figures, id).interval_us : 0;
	return json_pack("{sI so sb sI so}", NUMBER("process", gil->process), "python",
	                 printable_json(gil->python), "subinterpreter",
	                 gil->flags & GIL_SUBINTERPRETER, NUMBER("intervalUs", interval), "ticks",
	                 ticks);
}

static json_t *windows_json(const GArray *windows)
{
	json_t *list = json_array();

	for (guint i = 0; i < windows->len; i++) {
		struct window window = g_array_index(windows, struct window, i);
		json_array_append_new(
			list, json_pack("[II]", (json_int_t)window.from, (json_int_t)window.to));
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

json_t *model_json(const struct timeline *timeline, json_t *names)
{
	const struct catalog *catalog = trace_catalog(timeline->trace);
	const struct trace_info *info = trace_info(timeline->trace);
	g_autofree char *command = command_text(catalog);
	json_t *gils = json_array(), *notes = json_array(), *figures = json_null();

	for (uint32_t id = 0; id < timeline->tick_axes->len; id++)
		json_array_append_new(gils, gil_json(timeline, id));
	if (timeline->loaded) {
		g_auto(GStrv) gaps = phrase_gaps(timeline->analysis, info);
		g_autofree char *no_gil = phrase_no_gil(timeline->analysis);
		if (no_gil)
			json_array_append_new(notes, printable_json(no_gil));
		for (char **gap = gaps; *gap; gap++)
			json_array_append_new(notes, printable_json(*gap));
		figures = figures_json(timeline->analysis, timeline->caused, names);
	}
	return json_pack("{so so sI sI sI sb sf so so so so so so so so so so}", "title",
	                 printable_json(timeline->title), "command", printable_json(command),
	                 NUMBER("start", info->start), NUMBER("end", info->end),
	                 NUMBER("events", info->events), "ticksOnly", info->ticks_only, "progress",
	                 timeline_progress(timeline), "processes", processes_json(catalog), "gils",
	                 gils, "threads", threads_json(timeline), "cpus", cpus_json(catalog),
	                 "cpuGaps", windows_json(timeline->cpu_gaps), "rows",
	                 rows_json(timeline->summary), "laneKinds",
	                 lane_kinds_json(timeline->summary), "waiters",
	                 waiters_json(timeline->summary, timeline_extent(timeline, 0)), "notes",
	                 notes, "figures", figures);
}
