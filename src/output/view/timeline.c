#include "output/view/timeline.h"

#include "output/view/figures.h"

enum {
	/* A block is 48 bytes, and a lane may have a quarter to spare. */
	SUMMARY_BLOCKS = 3500000,
	DETAIL_BLOCKS = 1000000,
	/* Up to this many events every span is kept; past it, a replay of a few cells is instant.
	 */
	EXACT_EVENTS = 500000,
	SUMMARY_CELLS = 1 << 16,
	HASTY_EVENTS = 2000000,
	TICK_POINTS = 1024,
	CPU_GAPS = 4096,
};

static void take_spans(void *context, const struct span *spans, size_t count)
{
	struct timeline *timeline = context;
	zoom_add_spans(timeline->summary, spans, count);
	caused_add(timeline->caused, spans, count);
}

static struct zoom *summary_create(const struct timeline *timeline, uint32_t axis, size_t budget)
{
	struct window all = timeline_extent(timeline, axis);
	bool exact = trace_info(timeline->trace)->events <= EXACT_EVENTS;
	return zoom_create(exact ? 0 : (all.to - all.from) / SUMMARY_CELLS, budget);
}

static void tick_axis_deinit(void *data)
{
	struct tick_axis *axis = data;
	g_clear_pointer(&axis->points, g_array_unref);
	g_clear_pointer(&axis->summary, zoom_destroy);
}

struct timeline *timeline_create(struct trace *trace, const char *path)
{
	struct timeline *timeline = g_new0(struct timeline, 1);
	const struct catalog *catalog = trace_catalog(trace);
	struct analysis_options options = { .window = WINDOW_ALL,
		                            .spans = take_spans,
		                            .context = timeline };

	timeline->trace = trace;
	timeline->title = g_path_get_basename(path);
	timeline->summary = summary_create(timeline, 0, SUMMARY_BLOCKS);
	timeline->summary->sightings = !g_strcmp0(
		json_string_value(json_object_get(catalog_facts(catalog), "cpu_source")), "proc");
	timeline->caused = caused_create(catalog);
	timeline->cpu_gaps = g_array_new(FALSE, FALSE, sizeof(struct window));
	timeline->tick_axes = g_array_new(FALSE, TRUE, sizeof(struct tick_axis));
	g_array_set_clear_func(timeline->tick_axes, tick_axis_deinit);
	g_array_set_size(timeline->tick_axes, catalog_size(catalog, TABLE_RESOURCE));
	timeline->analysis = analysis_create(catalog, &options);
	return timeline;
}

void timeline_destroy(struct timeline *timeline)
{
	analysis_destroy(timeline->analysis);
	zoom_destroy(timeline->summary);
	g_clear_pointer(&timeline->detail, zoom_destroy);
	g_array_unref(timeline->caused);
	g_array_unref(timeline->cpu_gaps);
	g_array_unref(timeline->tick_axes);
	g_free(timeline->title);
	g_free(timeline);
}

static void note_ticks(struct tick_axis *axis, struct tick_point point)
{
	if (!axis->points) {
		axis->points = g_array_new(FALSE, FALSE, sizeof(point));
		axis->stride = 1;
	}
	/* The last point is provisional unless it fell on the stride. */
	if (axis->seen && (axis->seen - 1) % axis->stride)
		axis->points->len--;
	else if (axis->points->len > TICK_POINTS) {
		struct tick_point *points = (struct tick_point *)axis->points->data;
		for (guint i = 0; i <= TICK_POINTS / 2; i++)
			points[i] = points[2 * i];
		axis->points->len = TICK_POINTS / 2 + 1;
		axis->stride *= 2;
	}
	g_array_append_val(axis->points, point);
	axis->seen++;
}

static struct tick_axis *tick_axis(const struct timeline *timeline, uint32_t gil)
{
	return &g_array_index(timeline->tick_axes, struct tick_axis, gil);
}

/* A gap lasts until the next switch record. Past the limit, the last one takes in the rest. */
static void note_cpu_gap(struct timeline *timeline, bool starts, uint64_t time)
{
	GArray *gaps = timeline->cpu_gaps;

	if (starts && gaps->len < CPU_GAPS)
		g_array_append_val(gaps, ((struct window){ .from = time }));
	g_array_index(gaps, struct window, gaps->len - 1).to =
		starts ? trace_info(timeline->trace)->end : time;
	timeline->in_cpu_gap = starts;
}

static void note_event(struct timeline *timeline, const struct event *event)
{
	if (event->kind == EVENT_TICKS && !trace_info(timeline->trace)->ticks_only)
		note_ticks(tick_axis(timeline, event->resource),
		           (struct tick_point){ event->time, event->value });
	else if (event->kind == EVENT_SWITCHES_LOST && !event->thread && !timeline->in_cpu_gap)
		note_cpu_gap(timeline, true, event->time);
	else if (timeline->in_cpu_gap && event->kind >= EVENT_RUN && event->kind <= EVENT_SLEEP)
		note_cpu_gap(timeline, false, event->time);
}

void timeline_step(struct timeline *timeline)
{
	const struct trace_info *info = trace_info(timeline->trace);
	const struct event *events;
	size_t count = trace_read(timeline->trace, &events);

	if (!count) {
		analysis_finish(timeline->analysis, info->end);
		timeline->loaded = true;
		return;
	}
	analysis_feed(timeline->analysis, events, count);
	zoom_add_events(timeline->summary, events, count);
	timeline->events += count;
	for (size_t i = 0; i < count; i++)
		if (events[i].kind >= EVENT_TICKS)
			note_event(timeline, &events[i]);
}

double timeline_progress(const struct timeline *timeline)
{
	double events = MAX(trace_info(timeline->trace)->events, 1);
	return timeline->loaded ? 1 : MIN(timeline->events / events, 0.99);
}

struct window timeline_extent(const struct timeline *timeline, uint32_t axis)
{
	const struct trace_info *info = trace_info(timeline->trace);

	if (!axis)
		return (struct window){ info->start, info->end };
	const GArray *points =
		axis < timeline->tick_axes->len ? tick_axis(timeline, axis)->points : NULL;
	if (!points)
		return (struct window){ 0, 0 };
	return (struct window){ g_array_index(points, struct tick_point, 0).tick,
		                g_array_index(points, struct tick_point, points->len - 1).tick };
}

static void fill(struct zoom *zoom, struct timeline *timeline, uint32_t axis, struct window window)
{
	if (!axis) {
		zoom_replay(zoom, timeline->trace, window);
		return;
	}
	const GArray *points = tick_axis(timeline, axis)->points;
	uint64_t time = 0;
	for (guint i = 0; i < points->len; i++)
		if (g_array_index(points, struct tick_point, i).tick < window.from)
			time = g_array_index(points, struct tick_point, i).time;
	zoom_replay_ticks(zoom, timeline->trace, axis, window, time);
}

struct zoom *timeline_summary(struct timeline *timeline, uint32_t axis)
{
	if (!axis)
		return timeline->summary;
	struct tick_axis *ticks = tick_axis(timeline, axis);
	if (!ticks->summary) {
		for (guint gil = 0; gil < timeline->tick_axes->len; gil++)
			g_clear_pointer(&tick_axis(timeline, gil)->summary, zoom_destroy);
		ticks->summary = summary_create(timeline, axis, DETAIL_BLOCKS);
		fill(ticks->summary, timeline, axis, timeline_extent(timeline, axis));
	}
	return ticks->summary;
}

struct zoom *timeline_replay(struct timeline *timeline, const struct tile_request *request,
                             size_t budget)
{
	const struct zoom *summary = timeline_summary(timeline, request->axis);
	struct zoom *zoom = zoom_create(request->cell, budget);
	/* With a cell to spare, any span that is cut is long enough to be whole in the summary. */
	struct window wider = { request->window.from - MIN(request->window.from, summary->cell),
		                request->window.to + summary->cell };

	zoom->sightings = summary->sightings;
	fill(zoom, timeline, request->axis, wider);
	zoom_restore_edges(zoom, summary);
	return zoom;
}

static bool detail_serves(const struct timeline *timeline, const struct tile_request *request)
{
	const struct tile_request *scope = &timeline->detail_scope;
	return timeline->detail && scope->axis == request->axis &&
	       scope->window.from <= request->window.from &&
	       scope->window.to >= request->window.to &&
	       (scope->cell <= request->cell || !timeline->detail->merged);
}

json_t *timeline_tile(struct timeline *timeline, const struct tile_request *request, json_t *names)
{
	const struct zoom *zoom = timeline_summary(timeline, request->axis);
	struct window all = timeline_extent(timeline, request->axis);
	double part =
		(double)(request->window.to - request->window.from) / MAX(all.to - all.from, 1);
	bool wanted = timeline->loaded && zoom->merged && zoom->cell > request->cell * 2;
	bool slow = part * trace_info(timeline->trace)->events > HASTY_EVENTS;

	/* A replay of most of the trace would meet the same limit as the summary did. */
	if (wanted && part < 0.25 && !(slow && request->hasty) &&
	    !detail_serves(timeline, request)) {
		g_clear_pointer(&timeline->detail, zoom_destroy);
		timeline->detail = timeline_replay(timeline, request, DETAIL_BLOCKS);
		timeline->detail_scope = *request;
	}
	if (wanted && detail_serves(timeline, request))
		zoom = timeline->detail;
	return tile_json(zoom, request, trace_catalog(timeline->trace), names);
}
