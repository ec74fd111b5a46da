/* The timeline as one labelled figure. Its size follows the pixels, not the events. */
#include <string.h>

#include "base/text.h"
#include "output/export/drawing.h"
#include "output/export/export.h"
#include "output/text/phrases.h"

enum {
	WIDTH = 1200,
	MARGIN = 24,
	LANES_LEFT = 184,
	LANES_WIDTH = 800,
	NAME_COLUMNS = 21,
	TEXT_COLUMNS = 150,
	ROWS_MAX = 100,
	ROOMY_ROWS = 16,
	REQUESTS_MAX = LANES_WIDTH / 6, /* in a row; more would run together */
	BLOCKS_MAX = 1 << 20,
	FINDINGS_SHOWN = 3,
};

static const char style[] =
	"text{font:12px Helvetica,Arial,'Liberation Sans',sans-serif;fill:#212529}"
	".title{font-size:17px;font-weight:700}.kind{font-weight:700}.faint{fill:#5c636a}"
	".figure{text-anchor:end}.mark{text-anchor:middle;font-size:11px;fill:#5c636a}"
	".inside{text-anchor:middle;font-size:11px;fill:#fff}.axis{stroke:#868e96;fill:none}"
	".idle{fill:#eef0f4}.queued{fill:#c3c9d1}.hold{fill:#0e9180}"
	".wait{fill:#f8935a}.off{fill:#6741d9}"
	".collect{fill:#d6246e}.gap{fill:url(#hatch)}.request{fill:#212529}"
	".inside.dark{fill:#212529}.stall{fill:none;stroke:#212529;stroke-width:1.5}";

/* In the order of drawing; each list ends with an empty entry. */
static const struct paint gil_paints[] = {
	{ "hold", "holds the GIL", SPAN_HOLD, false, "inside" },
	{ "wait", "waits for the GIL", SPAN_WAIT, true, "inside dark" },
	{ "collect", "collects garbage", SPAN_COLLECT, false, "inside" },
	{ "off", "holds it off the CPU", SPAN_HELD_OFF_CPU, false, NULL },
	{ 0 },
};
static const struct paint cpu_paints[] = {
	{ "hold", "runs", SPAN_RUN, false, "inside" },
	{ "wait", "waits for a CPU", SPAN_RUNNABLE, true, "inside dark" },
	{ 0 },
};
static const struct paint queued_paint = { "queued", "waits for a CPU", SPAN_RUNNABLE, false,
	                                   false };
static const struct paint gap_paint = { "gap", "events lost", SPAN_GAP, false, NULL };

struct row {
	const struct zoom_row *lanes;
	uint64_t active, waited, longest;
};

struct figure {
	const struct export_job *job;
	struct drawing drawing;
	struct zoom *zoom;
	const struct paint *paints;
	GArray *rows;
	guint rows_left_out;
	int y;
	bool used[LANE_KINDS];
	bool has_shares, marks_requests, marks_stall;
};

struct tick_range {
	uint32_t gil;
	struct window ticks;
};

static void widen_range(void *context, const struct event *events, size_t count)
{
	struct tick_range *range = context;

	for (const struct event *event = events; event < events + count; event++)
		if (event->kind == EVENT_TICKS && event->resource == range->gil) {
			range->ticks.from = MIN(range->ticks.from, event->value);
			range->ticks.to = MAX(range->ticks.to, event->value);
		}
}

static void summarise(struct figure *figure)
{
	const struct export_job *job = figure->job;
	bool converts = job->ticks && !trace_info(job->trace)->ticks_only;
	struct window window = job->window;

	if (converts) {
		struct tick_range range = { job->gil, { UINT64_MAX, 0 } };
		export_replay(job, NULL, widen_range, &range);
		window = (struct window){ MIN(range.ticks.from, range.ticks.to), range.ticks.to };
	}
	figure->zoom = zoom_create((window.to - window.from) / LANES_WIDTH / 2, BLOCKS_MAX);
	if (converts)
		zoom_replay_ticks(figure->zoom, job->trace, job->gil, window, job->window.from);
	else
		export_replay(job, zoom_add_spans, zoom_add_events, figure->zoom);
	window.to = MAX(window.to, window.from + 1);
	figure->drawing.window = window;
}

static uint64_t lane_total(const struct lane *lane, uint64_t *longest)
{
	uint64_t total = 0;

	*longest = 0;
	for (uint32_t i = 0; i < lane->count; i++) {
		total += lane->blocks[i].covered;
		*longest = MAX(*longest, lane->blocks[i].longest);
	}
	return total;
}

static int compare_weight(const void *a, const void *b)
{
	const struct row *left = a, *right = b;
	uint64_t first = left->active + left->waited, second = right->active + right->waited;
	return (first < second) - (first > second);
}

static int compare_place(const void *a, const void *b)
{
	const struct zoom_row *left = ((const struct row *)a)->lanes;
	const struct zoom_row *right = ((const struct row *)b)->lanes;
	return left->gil != right->gil ? (int)(left->gil - right->gil)
	                               : (int)(left->thread - right->thread);
}

static void choose_rows(struct figure *figure)
{
	const struct export_job *job = figure->job;
	g_autofree char *no_gil = phrase_no_gil(job->analysis);
	bool has_gil = !no_gil;

	figure->paints = has_gil ? gil_paints : cpu_paints;
	figure->marks_requests = true;
	for (guint i = 0; i < figure->zoom->rows->len; i++) {
		struct row row = { .lanes = figure->zoom->rows->pdata[i] };
		uint32_t gil = row.lanes->gil, thread = row.lanes->thread;

		if (!thread || gil == ZOOM_CPUS || has_gil != (gil != 0) ||
		    (job->gil && gil != job->gil) || !analysis_counts_thread(job->analysis, thread))
			continue;
		row.active = lane_total(&row.lanes->lanes[figure->paints[0].lane], &row.longest);
		row.waited = lane_total(&row.lanes->lanes[figure->paints[1].lane], &row.longest);
		figure->marks_requests &= row.lanes->lanes[LANE_REQUESTS].count <= REQUESTS_MAX;
		g_array_append_val(figure->rows, row);
	}
	if (figure->rows->len > ROWS_MAX) {
		figure->rows_left_out = figure->rows->len - ROWS_MAX;
		g_array_sort(figure->rows, compare_weight);
		g_array_set_size(figure->rows, ROWS_MAX);
	}
	g_array_sort(figure->rows, compare_place);
}

static void draw_title(struct figure *figure)
{
	const struct catalog *catalog = figure->job->catalog;
	const char *command = json_string_value(json_object_get(catalog_facts(catalog), "command"));

	draw_text(&figure->drawing, MARGIN, 34, "title",
	          command ?: catalog_process(catalog, 1)->name, 110);
	figure->y = 44;
}

static char *describe_gil(const struct export_job *job, uint32_t id)
{
	const struct resource_entry *gil = catalog_resource(job->catalog, id);
	const struct process_entry *process = catalog_process(job->catalog, gil->process);
	GString *text = g_string_new(NULL);

	if (trace_info(job->trace)->ticks_only)
		g_string_append(text, "Log of a patched interpreter");
	else
		g_string_append_printf(
			text, "Python%s%s%s, process %u", *gil->python ? " " : "", gil->python,
			gil->flags & GIL_SUBINTERPRETER ? " subinterpreter" : "", process->pid);
	if (id < job->analysis->gils->len) {
		const struct gil_figures *figures =
			&g_array_index(job->analysis->gils, struct gil_figures, id);
		if (figures->interval_us)
			g_string_append_printf(
				text, ", switch interval %g ms%s", figures->interval_us / 1e3,
				figures->min_interval_us != figures->max_interval_us ? " at the end"
										     : "");
	}
	return g_string_free(text, FALSE);
}

static void draw_figures(const struct figure *figure, double y, const char *style_names,
                         const char *const texts[3])
{
	static const int rights[] = { LANES_LEFT + LANES_WIDTH + 46, LANES_LEFT + LANES_WIDTH + 96,
		                      WIDTH - MARGIN };
	for (size_t i = 0; i < G_N_ELEMENTS(rights); i++)
		draw_text(&figure->drawing, rights[i], y, style_names, texts[i], 24);
}

static void draw_group_heading(struct figure *figure, uint32_t gil)
{
	g_autofree char *text = gil ? describe_gil(figure->job, gil) : g_strdup("Threads");

	figure->y += 18;
	draw_text(&figure->drawing, MARGIN, figure->y, "faint", text, 120);
	draw_figures(figure, figure->y, "figure faint",
	             (const char *[]){ gil ? "held" : "ran", "waited", "longest wait" });
	figure->y += 14;
}

static void draw_gaps(struct figure *figure, uint32_t gil, int height)
{
	const struct zoom_row *row = zoom_find(figure->zoom, gil, 0);

	if (row && row->lanes[SPAN_GAP].count) {
		draw_lane(&figure->drawing, &row->lanes[SPAN_GAP], &gap_paint, figure->y, height);
		figure->used[SPAN_GAP] = true;
	}
}

/* Beneath the GIL's colours, it explains what would look like time spent released. */
static void draw_queued(struct figure *figure, uint32_t thread, int height)
{
	const struct zoom_row *row = zoom_find(figure->zoom, 0, thread);

	if (figure->paints == gil_paints && row && row->lanes[SPAN_RUNNABLE].count) {
		draw_lane(&figure->drawing, &row->lanes[SPAN_RUNNABLE], &queued_paint, figure->y,
		          height);
		figure->used[SPAN_RUNNABLE] = true;
	}
}

static const struct stall *longest_stall(const struct figure *figure)
{
	const struct export_job *job = figure->job;
	const GArray *stalls = job->analysis->stalls;

	for (guint i = 0; i < stalls->len; i++) {
		const struct stall *stall = &g_array_index(stalls, struct stall, i);
		if (!job->gil || stall->gil == job->gil)
			return stall;
	}
	return NULL;
}

static void outline_stall(struct figure *figure, const struct zoom_row *row, int height)
{
	const struct stall *stall = longest_stall(figure);

	if (!stall || stall->thread != row->thread || stall->gil != row->gil ||
	    figure->job->ticks != trace_info(figure->job->trace)->ticks_only)
		return;
	double left = drawing_x(&figure->drawing, stall->start);
	double right = drawing_x(&figure->drawing, stall->start + stall->wait_ns);
	g_string_append_printf(figure->drawing.svg,
	                       "<rect class=\"stall\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" "
	                       "height=\"%d\" rx=\"2\"/>\n",
	                       left - 1, figure->y - 1, right - left + 2, height + 2);
	figure->marks_stall = true;
}

static void draw_row(struct figure *figure, const struct row *row, int height)
{
	const struct drawing *drawing = &figure->drawing;
	const struct lane *lanes = row->lanes->lanes;
	uint64_t length = drawing->window.to - drawing->window.from;
	double baseline = figure->y + height / 2.0 + 4;

	draw_text(drawing, LANES_LEFT - 10, baseline, "figure",
	          catalog_thread_name(drawing->catalog, row->lanes->thread), NAME_COLUMNS);
	g_string_append_printf(
		drawing->svg,
		"<rect class=\"idle\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>\n", LANES_LEFT,
		figure->y, LANES_WIDTH, height);
	draw_queued(figure, row->lanes->thread, height);
	for (const struct paint *paint = figure->paints; paint->name; paint++) {
		/* A strip, so that the hold and its label stay visible. */
		int part = paint->lane == SPAN_HELD_OFF_CPU ? height / 4 : height;
		figure->has_shares |= draw_lane(drawing, &lanes[paint->lane], paint,
		                                figure->y + height - part, part);
		figure->used[paint->lane] |= lanes[paint->lane].count > 0;
	}
	draw_gaps(figure, 0, height);
	if (row->lanes->gil)
		draw_gaps(figure, row->lanes->gil, height);
	outline_stall(figure, row->lanes, height);
	if (figure->marks_requests && lanes[LANE_REQUESTS].count) {
		draw_instants(drawing, &lanes[LANE_REQUESTS], figure->y);
		figure->used[LANE_REQUESTS] = true;
	}
	draw_figures(
		figure, baseline, "figure",
		(const char *[]){ format_share(row->active, length).text,
	                          format_share(row->waited, length).text,
	                          row->waited ? drawing_amount(drawing, row->longest).text : "-" });
}

static void draw_rows(struct figure *figure)
{
	bool roomy = figure->rows->len <= ROOMY_ROWS;
	int height = roomy ? 32 : 12;
	const struct row *previous = NULL;

	for (guint i = 0; i < figure->rows->len; i++) {
		const struct row *row = &g_array_index(figure->rows, struct row, i);
		if (!previous || previous->lanes->gil != row->lanes->gil)
			draw_group_heading(figure, row->lanes->gil);
		draw_row(figure, row, height);
		figure->y += height + (roomy ? 9 : 5);
		previous = row;
	}
	if (!previous) {
		draw_text(&figure->drawing, LANES_LEFT, figure->y + 24, "faint",
		          "No thread was seen to hold or wait here.", TEXT_COLUMNS);
		figure->y += 44;
	}
	draw_axis(&figure->drawing, figure->y - 3, figure->job->ticks ? "ticks" : "time");
	figure->y += 44;
}

/* Returns where the next key starts. */
static int draw_key(const struct figure *figure, int x, const char *name, const char *meaning)
{
	const char *shape = strcmp(name, "request") ? "v-11h14v11z" : "m7-1l-4-8h8z";

	g_string_append_printf(figure->drawing.svg, "<path class=\"%s\" d=\"M%d %d%s\"/>", name, x,
	                       figure->y + 1, shape);
	draw_text(&figure->drawing, x + 20, figure->y, "faint", meaning, TEXT_COLUMNS);
	return x + 36 + strlen(meaning) * 5.3;
}

static void draw_legend(struct figure *figure)
{
	int x = LANES_LEFT;

	for (const struct paint *paint = figure->paints; paint->name; paint++)
		if (paint < figure->paints + 2 || figure->used[paint->lane])
			x = draw_key(figure, x, paint->name, paint->meaning);
	if (figure->paints == gil_paints && figure->used[SPAN_RUNNABLE])
		x = draw_key(figure, x, queued_paint.name, queued_paint.meaning);
	x = draw_key(figure, x, "idle", figure->paints == gil_paints ? "released" : "asleep");
	if (figure->used[LANE_REQUESTS])
		x = draw_key(figure, x, "request", "asks for a drop");
	if (figure->marks_stall)
		x = draw_key(figure, x, "stall", "longest wait");
	if (figure->used[SPAN_GAP])
		draw_key(figure, x, gap_paint.name, gap_paint.meaning);
	if (figure->has_shares) {
		figure->y += 19;
		draw_text(&figure->drawing, LANES_LEFT, figure->y, "faint",
		          "Where spans are too thin to see, a colour's height is its share of that "
		          "column.",
		          TEXT_COLUMNS);
	}
	figure->y += 30;
}

static void draw_remark(struct figure *figure, const char *kind, const char *text)
{
	draw_text(&figure->drawing, LANES_LEFT - 10, figure->y, "kind figure", kind, NAME_COLUMNS);
	figure->y = draw_paragraph(&figure->drawing, LANES_LEFT, figure->y, "remark", text,
	                           TEXT_COLUMNS) +
	            4;
}

static void draw_remarks(struct figure *figure)
{
	const struct export_job *job = figure->job;
	const GArray *findings = job->analysis->findings;
	const struct stall *stall = longest_stall(figure);

	if (stall) {
		g_autofree char *text = phrase_stall(job->catalog, stall);
		draw_remark(figure, "longest wait", text);
	}
	for (guint i = 0; i < MIN(findings->len, FINDINGS_SHOWN); i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		draw_remark(figure, finding->kind, finding->text);
	}
	if (figure->rows_left_out) {
		g_autofree char *text = g_strdup_printf(
			"%s threads that held and waited less are not drawn. Choose threads with "
			"--thread.",
			format_count(figure->rows_left_out).text);
		draw_remark(figure, "note", text);
	}
	g_autofree char *no_gil = phrase_no_gil(job->analysis);
	if (no_gil)
		draw_remark(figure, "note", no_gil);
	for (const char *const *note = job->notes; *note; note++)
		draw_remark(figure, "note", *note);
}

void export_svg(const struct export_job *job)
{
	g_autoptr(GString) svg = g_string_new(NULL);
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));
	struct figure figure = {
		.job = job,
		.drawing = { .svg = svg,
		             .catalog = job->catalog,
		             .ticks = job->ticks,
		             .left = LANES_LEFT,
		             .width = LANES_WIDTH },
		.rows = rows,
	};

	summarise(&figure);
	choose_rows(&figure);
	draw_title(&figure);
	draw_rows(&figure);
	draw_legend(&figure);
	draw_remarks(&figure);
	zoom_destroy(figure.zoom);

	fprintf(job->out,
	        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
	        "viewBox=\"0 0 %d %d\">\n<style>%s</style>\n"
	        "<pattern id=\"hatch\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\" "
	        "patternTransform=\"rotate(45)\"><path d=\"M0 0h6v6H0z\" fill=\"#fff\"/>"
	        "<path d=\"M0 0h3v6H0z\" fill=\"#868e96\"/></pattern>\n"
	        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n",
	        WIDTH, figure.y, WIDTH, figure.y, style, svg->str);
}
