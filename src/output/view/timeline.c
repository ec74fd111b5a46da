#include "output/view/timeline.h"

#include "base/array.h"

enum {
	/* A block is 64 bytes, and a lane may have a quarter to spare. */
	SUMMARY_BLOCKS = 3000000,
	DETAIL_BLOCKS = 1000000,
	/* Up to here every span is kept; past it, a replay of a few cells is instant. */
	EXACT_EVENTS = 500000,
	SUMMARY_CELLS = 1 << 16,
	HASTY_EVENTS = 2000000,
};

#define TICK_MAP(gil) id_array_at(timeline->tick_maps, struct tick_map, gil)

static struct zoom *summary_create(const struct timeline *timeline, struct axis axis, size_t budget)
{
	struct window all = timeline_extent(timeline, axis);
	bool exact = trace_info(timeline->trace)->events <= EXACT_EVENTS;

	return zoom_create(trace_catalog(timeline->trace), all,
	                   exact ? 0 : (all.to - all.from) / SUMMARY_CELLS, budget);
}

struct timeline *timeline_create(struct trace *trace, const char *path, struct window window,
                                 GHashTable *chosen_marks)
{
	const struct trace_info *info = trace_info(trace);
	struct timeline *timeline = g_new0(struct timeline, 1);

	timeline->trace = trace;
	timeline->title = g_path_get_basename(path);
	timeline->window =
		(struct window){ MAX(window.from, info->start), MIN(window.to, info->end) };
	timeline->chosen_marks = chosen_marks;
	timeline->tick_maps = id_array_new(struct tick_map);
	g_array_set_clear_func(timeline->tick_maps, (GDestroyNotify)tick_map_deinit);

	struct analysis_options options =
		gathered_init(&timeline->gathered,
	                      summary_create(timeline, axis_of_trace(trace), SUMMARY_BLOCKS));
	options.chosen_marks = chosen_marks;
	timeline->analysis = analysis_create(trace_catalog(trace), &options);
	if (chosen_marks)
		trace_seek(trace, timeline->window.from);
	return timeline;
}

void timeline_destroy(struct timeline *timeline)
{
	analysis_destroy(timeline->analysis);
	gathered_deinit(&timeline->gathered);
	g_clear_pointer(&timeline->tick_summary, zoom_destroy);
	g_clear_pointer(&timeline->detail, zoom_destroy);
	g_array_unref(timeline->tick_maps);
	g_free(timeline->title);
	g_free(timeline);
}

/* A count is recorded only when it has changed, so a drop says that it stood still until then. */
static void note_ticks(struct timeline *timeline, const struct event *event)
{
	if (event->kind == EVENT_TICKS && event->resource)
		tick_map_add(TICK_MAP(event->resource),
		             (struct tick_point){ event->time, event->value });
	else if (event->kind == EVENT_DROP && TICK_MAP(event->resource)->points)
		tick_map_add(TICK_MAP(event->resource), (struct tick_point){ event->time, 0 });
}

static struct zoom *fill(struct zoom *zoom, struct timeline *timeline, struct axis axis)
{
	zoom_replay(zoom, timeline->trace, axis,
	            tick_map_time_before(TICK_MAP(axis.gil), zoom->window.from), NULL);
	return zoom;
}

/* The analysis gave out only the chosen spans' waits, but a culprit's row needs its own too. */
static void draw_all_waits(struct timeline *timeline)
{
	struct axis axis = axis_of_trace(timeline->trace);

	zoom_destroy(timeline->gathered.zoom);
	timeline->gathered.zoom =
		fill(summary_create(timeline, axis, SUMMARY_BLOCKS), timeline, axis);
}

void timeline_step(struct timeline *timeline)
{
	const struct trace_info *info = trace_info(timeline->trace);
	const struct event *events;
	size_t count = trace_read(timeline->trace, &events);

	if (!count) {
		analysis_finish(timeline->analysis, info->end);
		zoom_finish(timeline->gathered.zoom);
		if (timeline->chosen_marks)
			draw_all_waits(timeline);
		timeline->loaded = true;
		return;
	}
	analysis_feed(timeline->analysis, events, count);
	timeline->events += count;
	for (size_t i = 0; info->has_ticks && !info->ticks_only && i < count; i++)
		note_ticks(timeline, &events[i]);
}

double timeline_progress(const struct timeline *timeline)
{
	double events = MAX(trace_info(timeline->trace)->events, 1);
	return timeline->loaded ? 1 : MIN(timeline->events / events, 0.99);
}

struct axis timeline_axis(const struct timeline *timeline, uint32_t gil)
{
	return gil ? (struct axis){ AXIS_GIL_TICKS, gil } : axis_of_trace(timeline->trace);
}

struct window timeline_extent(const struct timeline *timeline, struct axis axis)
{
	if (axis_is_native(axis))
		return timeline->window;
	return axis.gil < timeline->tick_maps->len ? tick_map_extent(TICK_MAP(axis.gil))
	                                           : (struct window){ 0, 0 };
}

struct zoom *timeline_summary(struct timeline *timeline, struct axis axis)
{
	if (axis_is_native(axis))
		return timeline->gathered.zoom;
	if (timeline->tick_summary_gil != axis.gil) {
		g_clear_pointer(&timeline->tick_summary, zoom_destroy);
		timeline->tick_summary =
			fill(summary_create(timeline, axis, DETAIL_BLOCKS), timeline, axis);
		timeline->tick_summary_gil = axis.gil;
	}
	return timeline->tick_summary;
}

struct zoom *timeline_replay(struct timeline *timeline, const struct tile_request *request,
                             size_t budget)
{
	const struct zoom *summary = timeline_summary(timeline, request->axis);
	/* With a cell to spare, any span that is cut is long enough to be whole in the summary. */
	struct window wider = { request->window.from - MIN(request->window.from, summary->cell),
		                request->window.to + summary->cell };
	struct zoom *zoom = fill(zoom_create(summary->catalog, wider, request->cell, budget),
	                         timeline, request->axis);

	zoom_restore_edges(zoom, summary);
	return zoom;
}

static bool detail_serves(const struct timeline *timeline, const struct tile_request *request)
{
	const struct tile_request *scope = &timeline->detail_scope;
	return timeline->detail && scope->axis.gil == request->axis.gil &&
	       scope->window.from <= request->window.from &&
	       scope->window.to >= request->window.to &&
	       (scope->cell <= request->cell || !timeline->detail->merged);
}

json_t *timeline_tile(struct timeline *timeline, const struct tile_request *request,
                      struct names *names)
{
	const struct zoom *summary = timeline_summary(timeline, request->axis);
	struct window all = summary->window;
	double part =
		(double)(request->window.to - request->window.from) / MAX(all.to - all.from, 1);
	bool wanted = timeline->loaded && summary->merged && summary->cell > request->cell * 2;
	bool slow = part * trace_info(timeline->trace)->events > HASTY_EVENTS;

	/* A replay of most of the trace would meet the same limit as the summary did. */
	if (wanted && part < 0.25 && !(slow && request->hasty) &&
	    !detail_serves(timeline, request)) {
		g_clear_pointer(&timeline->detail, zoom_destroy);
		timeline->detail = timeline_replay(timeline, request, DETAIL_BLOCKS);
		timeline->detail_scope = *request;
	}
	return tile_json(wanted && detail_serves(timeline, request) ? timeline->detail : summary,
	                 summary, request, names);
}
