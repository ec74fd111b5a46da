/* The timeline as one labelled figure. Its size follows the pixels, not the events. */
#include <string.h>

#include "base/text.h"
#include "output/export/export.h"
#include "output/export/svg_rows.h"
#include "output/text/phrases.h"
#include "output/view/wording.h"

enum {
	WIDTH = 1200,
	MARGIN = 24,
	LANES_LEFT = 184,
	LANES_WIDTH = 780,
	TEXT_COLUMNS = 140,
	TITLE_COLUMNS = 100,
	ROWS_MAX = 100,
	ROOMY_ROWS = 16,
	BLOCKS_MAX = 1 << 20,
	FINDINGS_SHOWN = 3,
};

static const char style[] =
	"text{font:12px Helvetica,Arial,'Liberation Sans',sans-serif;fill:#212529}"
	".title{font-size:17px;font-weight:700}.kind{font-weight:700}.faint{fill:#5c636a}"
	".figure{text-anchor:end}.mark{text-anchor:middle;font-size:11px;fill:#5c636a}"
	".inside{text-anchor:middle;font-size:11px;fill:#fff}.inside.dark{fill:#212529}"
	".axis{stroke:#868e96;fill:none}.track{fill:#f3f4f7}.idle{fill:#e0e3e9}"
	".hold{fill:#0e9180}.released{fill:#9fd8cd}.off-cpu{fill:#0b4a5e}.collect{fill:#ffe14d}"
	".wait{fill:#f8935a}.lock{fill:#f2637e}.signal{fill:#f5b5d0}.world{fill:#b99672}"
	".outside{fill:#86b6ea}.spin{fill:#d9c53f}.runnable{fill:#a78bfa}.holder{fill:#aeb9cc}"
	".gap{fill:url(#hatch)}.request{fill:#212529}"
	".stall{fill:none;stroke:#212529;stroke-width:1.5}";

struct figure {
	const struct export_job *job;
	struct drawing drawing;
	struct zoom *zoom;
	GArray *rows; /* of shown_row */
	guint rows_left_out;
	struct legend legend;
	uint64_t longest_for_lock; /* beside which a slight wait for the GIL is no news */
	bool marks_stall;
	int x, y; /* where the next key of the legend goes, and the next line */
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
	struct window window = job->window;

	if (!axis_is_native(job->axis)) {
		struct tick_range range = { job->axis.gil, { UINT64_MAX, 0 } };
		export_replay(job, NULL, widen_range, &range);
		window = (struct window){ MIN(range.ticks.from, range.ticks.to), range.ticks.to };
	}
	figure->zoom = zoom_create(job->catalog, window,
	                           (window.to - window.from) / LANES_WIDTH / 2, BLOCKS_MAX);
	zoom_replay(figure->zoom, job->trace, job->axis, job->window.from, job->progress);
	window.to = MAX(window.to, window.from + 1);
	figure->drawing.window = window;
}

/* By process; its resources, then its threads as they started. */
static int by_place(const void *a, const void *b)
{
	const struct shown_row *left = a, *right = b;

	if (left->process != right->process)
		return (int)(left->process - right->process);
	if (left->row->key.type != right->row->key.type)
		return left->row->key.type == ROW_RESOURCE ? -1 : 1;
	return (int)(left->row->key.id - right->row->key.id);
}

/* The threads' rows say all that the GIL's would. */
static bool is_drawn(const struct export_job *job, const struct shown_row *shown)
{
	const struct zoom_row *row = shown->row;

	if (row->key.type == ROW_RESOURCE)
		return !job->axis.gil && !catalog_is_gil(job->catalog, row->key.id);
	if (job->axis.gil)
		return row->lanes[LANE_HOLD].count || row->lanes[LANE_GIL].count;
	return shown->activity || row->lanes[LANE_HOLD].count || row->lanes[LANE_IDLE].count;
}

static void choose_rows(struct figure *figure)
{
	GArray *rows = figure->rows = rows_to_show(figure->zoom, figure->job->analysis, true);

	for (guint i = rows->len; i--;)
		if (!is_drawn(figure->job, &g_array_index(rows, struct shown_row, i)))
			g_array_remove_index(rows, i);
	if (rows->len > ROWS_MAX) {
		figure->rows_left_out = rows->len - ROWS_MAX;
		g_array_set_size(rows, ROWS_MAX);
	}
	g_array_sort(rows, by_place);
	for (guint i = 0; i < rows->len; i++) {
		const struct lane *lanes = g_array_index(rows, struct shown_row, i).row->lanes;
		figure->longest_for_lock =
			MAX(figure->longest_for_lock, lane_total(&lanes[STATE_LOCK]).longest);
	}
}

static void draw_title(struct figure *figure)
{
	const struct catalog *catalog = figure->job->catalog;
	const char *command = json_string_value(json_object_get(catalog_facts(catalog), "command"));

	draw_text(&figure->drawing, MARGIN, 34, "title",
	          command ?: catalog_process(catalog, 1)->name, TITLE_COLUMNS);
	figure->y = 44;
}

static void draw_figures(const struct figure *figure, double y, const char *style_names,
                         const char *const texts[3])
{
	static const int rights[] = { LANES_LEFT + LANES_WIDTH + 42, LANES_LEFT + LANES_WIDTH + 136,
		                      WIDTH - MARGIN };
	for (size_t i = 0; i < G_N_ELEMENTS(rights); i++)
		draw_text(&figure->drawing, rights[i], y, style_names, texts[i], 24);
}

/* `first` is the index of the process's first row. */
static void draw_group_heading(struct figure *figure, guint first)
{
	const struct shown_row *rows = (const struct shown_row *)figure->rows->data;
	g_autofree char *title = process_title(figure->job->catalog, rows[first].process);
	uint32_t gil = figure->job->axis.gil;

	for (guint i = first;
	     !gil && i < figure->rows->len && rows[i].process == rows[first].process; i++)
		gil = rows[i].gil;
	g_autofree char *about = gil ? gil_description(figure->job->analysis, gil) : g_strdup("");
	g_autofree char *text = g_strconcat(title, *about ? ": " : "", about, NULL);

	figure->y += 18;
	draw_text(&figure->drawing, MARGIN, figure->y, "faint", text, 120);
	if (!first)
		draw_text(&figure->drawing, LANES_LEFT + LANES_WIDTH + 136, figure->y - 14,
		          "figure faint",
		          axis_is_native(figure->job->axis) ? "of its life here" : "of all ticks",
		          24);
	draw_figures(figure, figure->y, "figure faint",
	             (const char *[]){ gil ? "held" : "ran", "waited most", "longest" });
	figure->y += 14;
}

static const struct stall *longest_stall(const struct figure *figure)
{
	const struct export_job *job = figure->job;
	const GArray *stalls = job->analysis->stalls;

	for (guint i = 0; i < stalls->len; i++) {
		const struct stall *stall = &g_array_index(stalls, struct stall, i);
		if (!job->axis.gil || stall->gil == job->axis.gil)
			return stall->wait_ns > figure->longest_for_lock / 10 ? stall : NULL;
	}
	return NULL;
}

static void outline_stall(struct figure *figure, uint32_t thread, int height)
{
	const struct stall *stall = longest_stall(figure);

	if (!stall || stall->thread != thread || !axis_is_native(figure->job->axis))
		return;
	draw_box(&figure->drawing, "stall",
	         (struct window){ stall->start, stall->start + stall->wait_ns }, figure->y - 1,
	         height + 2);
	figure->marks_stall = true;
}

static void draw_thread_figures(const struct figure *figure, const struct shown_row *shown,
                                double baseline)
{
	const struct lane *lanes = shown->row->lanes;
	struct window window = figure->drawing.window;
	uint64_t life = axis_is_native(figure->job->axis) ? shown->lived : window.to - window.from;
	uint64_t worked = shown->gil ? lane_total(&lanes[LANE_HOLD]).covered
	                             : lane_total(&lanes[LANE_RUNNING]).covered +
	                                       lane_total(&lanes[LANE_CPU_TIME]).covered;
	struct main_wait wait = row_main_wait(shown->row);
	g_autofree char *waited = g_strdup_printf("%s %s", lane_look(wait.lane)->brief,
	                                          format_share(wait.time, life).text);

	draw_figures(figure, baseline, "figure",
	             (const char *[]){ format_share(worked, life).text, wait.time ? waited : "-",
	                               wait.longest
	                                       ? axis_amount(figure->job->axis, wait.longest).text
	                                       : "-" });
}

static void draw_rows(struct figure *figure)
{
	const struct shown_row *rows = (const struct shown_row *)figure->rows->data;
	bool roomy = figure->rows->len <= ROOMY_ROWS;

	for (guint i = 0; i < figure->rows->len; i++) {
		bool is_thread = rows[i].row->key.type == ROW_THREAD;
		int height = !roomy ? 12 : is_thread ? 32 : 18;

		if (!i || rows[i].process != rows[i - 1].process)
			draw_group_heading(figure, i);
		double baseline = figure->y + height / 2.0 + 4;
		draw_text(&figure->drawing, LANES_LEFT - 10, baseline,
		          is_thread ? "figure" : "figure faint", rows[i].name, ROW_NAME_COLUMNS);
		draw_row(&figure->drawing, figure->zoom, &rows[i], figure->y, height,
		         &figure->legend);
		if (is_thread) {
			outline_stall(figure, rows[i].row->key.id, height);
			draw_thread_figures(figure, &rows[i], baseline);
		}
		figure->y += height + (roomy ? 12 : 5);
	}
	if (!figure->rows->len) {
		draw_text(&figure->drawing, LANES_LEFT, figure->y + 24, "faint",
		          "No thread was seen to run or wait here.", TEXT_COLUMNS);
		figure->y += 44;
	}
	draw_axis(&figure->drawing, figure->y - 3);
	figure->y += 44;
}

static void draw_key(struct figure *figure, const char *name, const char *meaning)
{
	const char *shape = strcmp(name, "request") ? "v-11h14v11z" : "m7-1l-4-8h8z";
	int width = 36 + (int)strlen(meaning) * 6;

	if (figure->x + width > WIDTH) {
		figure->x = LANES_LEFT;
		figure->y += 19;
	}
	g_string_append_printf(figure->drawing.svg, "<path class=\"%s\" d=\"M%d %d%s\"/>", name,
	                       figure->x, figure->y + 1, shape);
	draw_text(&figure->drawing, figure->x + 20, figure->y, "faint", meaning, TEXT_COLUMNS);
	figure->x += width;
}

static void draw_legend(struct figure *figure)
{
	const struct legend *legend = &figure->legend;
	g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);

	figure->x = LANES_LEFT;
	for (int step = 0; step < LANE_KINDS; step++) {
		/* Holding comes first, as the waits are for it. */
		int kind = !step ? LANE_HOLD : step - (step <= LANE_HOLD);
		const struct lane_look *look = lane_look(kind);
		if (legend->lanes[kind] && g_hash_table_add(listed, (void *)look->title))
			draw_key(figure, look->colour, look->title);
	}
	if (legend->running_without_gil)
		draw_key(figure, "released", "Running without the GIL");
	if (legend->holders)
		draw_key(figure, "holder", "Held by a thread");
	draw_key(figure, "track", lane_look(STATE_UNKNOWN)->title);
	if (figure->marks_stall)
		draw_key(figure, "stall", "Longest wait for the GIL");
	if (legend->shares) {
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
	draw_text(&figure->drawing, LANES_LEFT - 10, figure->y, "kind figure", kind,
	          ROW_NAME_COLUMNS);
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
		draw_remark(figure, "longest GIL wait", text);
	}
	for (guint i = 0; i < MIN(findings->len, FINDINGS_SHOWN); i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		draw_remark(figure, finding->kind, finding->text);
	}
	if (figure->rows_left_out) {
		g_autofree char *text = g_strdup_printf(
			"%s threads that ran and waited less are not drawn. Choose threads with "
			"--thread.",
			format_count(figure->rows_left_out).text);
		draw_remark(figure, "note", text);
	}

	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_strv_builder_addv(builder, (const char **)job->notes);
	add_picture_notes(figure->zoom, builder);
	g_auto(GStrv) notes = g_strv_builder_end(builder);
	for (char **note = notes; *note; note++)
		draw_remark(figure, "note", *note);
}

void export_svg(const struct export_job *job)
{
	g_autoptr(GString) svg = g_string_new(NULL);
	struct figure figure = {
		.job = job,
		.drawing = { .svg = svg,
		             .catalog = job->catalog,
		             .axis = job->axis,
		             .left = LANES_LEFT,
		             .width = LANES_WIDTH },
	};

	summarise(&figure);
	choose_rows(&figure);
	draw_title(&figure);
	draw_rows(&figure);
	draw_legend(&figure);
	draw_remarks(&figure);
	g_array_unref(figure.rows);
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
