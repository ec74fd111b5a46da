#include "output/top/screen.h"

#include <curses.h>
#include <math.h>
#include <string.h>

#include "output/top/paint.h"

enum {
	MIN_COLUMNS = 40,
	MIN_LINES = 8,
	CPU_LINES_MAX = 4,
	CPU_FIGURE_WIDTH = 11,
};

/* Rows from `y` up to before `end`. */
struct band {
	int y, end;
};

static int draw_cpu(int y, int x, const struct load_meter *meter, int cpu, bool figures)
{
	struct cpu_load load = { 0 };
	bool known = load_meter_get(meter, cpu, &load);

	if (figures)
		x = paint_format(y, x, 3, STYLE_FAINT, "%2d", cpu);
	paint_level(y, x++, STYLE_PLAIN, ceil(CLAMP(load.busy, 0, 1) * TOP_LEVELS));
	if (figures)
		x = paint_format(y, x, CPU_FIGURE_WIDTH - 5, STYLE_PLAIN, " %s",
		                 known ? format_share(load.busy * 1000, 1000).text : "-");
	return x;
}

static int draw_cpus(int y, const struct scene *scene)
{
	int count = scene->topology->size, end = y + CPU_LINES_MAX;
	int left = paint(y, 0, 5, STYLE_STRONG, "CPUs"), x = left;
	bool figures = left + count * CPU_FIGURE_WIDTH <= COLS;
	bool gaps = !figures && count * 2 <= (COLS - left) * CPU_LINES_MAX;

	for (int i = 0; i < count; i++) {
		const struct treadle_cpu *cpu = &scene->topology->cpus[i];
		enum level parting = i ? cpu_parting(cpu - 1, cpu) : LEVEL_COUNT;
		if (parting < LEVEL_CORE)
			x = paint(y, x, 1, STYLE_FAINT, "|");
		else if (parting == LEVEL_CORE && gaps)
			x++;
		if (x >= COLS && y + 1 == end) {
			paint(y, COLS - 3, 0, STYLE_FAINT, "...");
			break;
		}
		if (x >= COLS) {
			x = left;
			y++;
		}
		x = draw_cpu(y, x, scene->load, cpu->logical, figures);
	}
	return y + 1;
}

/* They take at most an eighth of the screen. */
static int draw_loops(int y, const struct top_snapshot *snapshot)
{
	g_autoptr(GPtrArray) loops = table_loops(snapshot);

	for (int i = 0; i < MIN((int)loops->len, LINES / 8); i++, y++)
		paint(y, paint(y, 0, 5, STYLE_STRONG, i ? "" : "Loop"), 0, STYLE_PLAIN,
		      loops->pdata[i]);
	return y;
}

/* The width of each column; 0 leaves it out. */
struct layout {
	int pid, tid, name, figures[COLUMN_FIGURES], state, line, timeline;
};

static int digits(uint32_t number)
{
	return snprintf(NULL, 0, "%u", number);
}

/* Widths change in steps, and shrink late, so that the columns do not jump with each refresh. */
static int steady(struct steady_width *kept, int needed, uint64_t now)
{
	needed = (needed + 3) / 4 * 4;
	if (needed >= kept->width || now > kept->needed_at + 3 * NS_PER_S)
		*kept = (struct steady_width){ needed, now };
	return kept->width;
}

static struct layout plan(struct view *view, const struct scene *scene, const GPtrArray *rows)
{
	struct layout layout = { .pid = 3, .tid = 3, .name = 10, .state = 8, .line = 8 };
	int room = COLS;

	for (size_t i = 0; i < rows->len; i++) {
		const struct top_row *row = rows->pdata[i];
		g_autofree char *place =
			catalog_place(scene->catalog, catalog_site(scene->catalog, row->stack));
		g_autofree char *state = table_brief_state(row);
		layout.line = MAX(layout.line, row->stack ? (int)g_utf8_strlen(place, -1) : 0);
		layout.state = MAX(layout.state, (int)g_utf8_strlen(state, -1));
		layout.pid = MAX(layout.pid, digits(row->pid));
		layout.tid = MAX(layout.tid, digits(row->tid));
		layout.name = MAX(layout.name, (int)g_utf8_strlen(row->name, -1));
	}
	for (int column = 0; column < COLUMN_FIGURES; column++) {
		bool fits = COLS >= 100 || column == (int)view->selection.sort ||
		            (column != COLUMN_RUNQUEUE && (COLS >= 70 || column < COLUMN_LONGEST));
		if (fits && table_has_column(scene->snapshot, column))
			room -= (layout.figures[column] = table_columns[column].width) + 1;
	}
	layout.pid = COLS >= 130 ? layout.pid + 1 : 0;
	layout.tid = COLS >= 100 ? layout.tid + 1 : 0;
	room -= layout.pid + layout.tid;
	layout.name = MIN(layout.name, MAX(room / 4, 10));
	room -= layout.name + 1;
	layout.state =
		steady(&view->state, MIN(layout.state, MAX(COLS / 4, 32)), scene->snapshot->time);
	layout.line = steady(&view->line, layout.line, scene->snapshot->time);
	layout.state = CLAMP(MAX(room - 1 - layout.line, room * 3 / 5), 0, layout.state);
	room -= layout.state + 1;
	layout.line = CLAMP(room, 0, layout.line);
	room -= layout.line + 1;
	layout.timeline = room < 8 ? 0 : MIN(room, TOP_CELLS);
	return layout;
}

static void draw_heading(int y, const struct layout *layout, enum column sort)
{
	int x = 0;

	paint(y, 0, 0, STYLE_BAR, "");
	if (layout->pid)
		x = paint_format(y, x, layout->pid, STYLE_BAR, "%*s", layout->pid - 1, "PID");
	if (layout->tid)
		x = paint_format(y, x, layout->tid, STYLE_BAR, "%*s", layout->tid - 1, "TID");
	x = paint(y, x, layout->name, sort == COLUMN_NAME ? STYLE_SORTED : STYLE_BAR, "THREAD");
	for (enum column column = 0; column < COLUMN_FIGURES; column++) {
		const struct column_info *info = &table_columns[column];
		if (layout->figures[column])
			x = paint_format(y, x + 1, info->width,
			                 sort == column ? STYLE_SORTED : STYLE_BAR, "%*s",
			                 info->width, info->title);
	}
	if (layout->state)
		x = paint(y, x + 1, layout->state, STYLE_BAR, "STATE");
	if (layout->line)
		x = paint(y, x + 1, layout->line, STYLE_BAR, "LINE");
	if (layout->timeline)
		paint_format(y, x + 1, 0, STYLE_BAR, "LAST %g s",
		             (double)(layout->timeline * TOP_CELL_NS) / NS_PER_S);
}

static void draw_timeline(int y, int x, int width, const struct top_timeline *timeline)
{
	for (int cell = TOP_CELLS - width; cell < TOP_CELLS; cell++, x++) {
		/* Level 1 is any wait at all, and every busy thread has some. */
		if (timeline->waited[cell] > MAX(timeline->worked[cell], 1))
			paint_shade(y, x, STYLE_WAITING, timeline->waited[cell]);
		else
			paint_level(y, x, STYLE_HELD, timeline->worked[cell]);
	}
}

static enum style style_of_state(const struct top_row *row)
{
	if (row->idle || row->ended)
		return STYLE_FAINT;
	if (row->state == STATE_GIL || row->state == STATE_LOCK || row->state == STATE_WORLD)
		return STYLE_WAITING;
	return row->holding_ns || row->state == STATE_RUNNING ? STYLE_HELD : STYLE_PLAIN;
}

static void draw_row(int y, const struct layout *layout, const struct scene *scene,
                     const struct top_row *row, bool chosen)
{
	enum style style = chosen ? STYLE_BAR : row->idle || row->ended ? STYLE_FAINT : STYLE_PLAIN;
	enum style state = chosen ? STYLE_BAR : style_of_state(row);
	g_autofree char *doing = table_brief_state(row);
	int x = 0;

	paint(y, 0, COLS - layout->timeline, style, "");
	if (layout->pid)
		x = paint_format(y, x, layout->pid, style, "%*u", layout->pid - 1, row->pid);
	if (layout->tid)
		x = paint_format(y, x, layout->tid, style, "%*u", layout->tid - 1, row->tid);
	x = paint(y, x, layout->name, state, row->name);
	for (int column = 0; column < COLUMN_FIGURES; column++) {
		int width = layout->figures[column];
		if (width)
			x = paint_format(y, x + 1, width, style, "%*s", width,
			                 table_figure(scene->snapshot, row, column).text);
	}
	if (layout->state)
		x = paint(y, x + 1, layout->state, state, doing);
	if (layout->line) {
		g_autofree char *place =
			catalog_place(scene->catalog, catalog_site(scene->catalog, row->stack));
		x = paint(y, x + 1, layout->line, style, row->stack ? place : "-");
	}
	draw_timeline(y, x + 1, layout->timeline, &row->timeline);
}

/* Returns the chosen thread's row, if it is in the table. */
static const struct top_row *draw_table(struct band band, struct view *view,
                                        const struct scene *scene, const GPtrArray *rows)
{
	struct layout layout = plan(view, scene, rows);
	const struct top_row *chosen = NULL;
	int count = rows->len, shown = band.end - band.y - 1;

	shown -= count > shown && shown > 1;
	for (int i = 0; i < count; i++) {
		if (((const struct top_row *)rows->pdata[i])->thread == view->chosen) {
			chosen = rows->pdata[i];
			view->first_row = CLAMP(view->first_row, i - shown + 1, i);
		}
	}
	view->first_row = CLAMP(view->first_row, 0, MAX(count - shown, 0));
	view->page_rows = shown;
	draw_heading(band.y++, &layout, view->selection.sort);
	for (int i = view->first_row; i < MIN(count, view->first_row + shown); i++)
		draw_row(band.y++, &layout, scene, rows->pdata[i], rows->pdata[i] == chosen);
	if (count > shown && band.y < band.end)
		paint_format(band.y, 0, 0, STYLE_FAINT,
		             "threads %d-%d of %d; the arrow keys scroll", view->first_row + 1,
		             view->first_row + shown, count);
	else if (!count && view->typed->len)
		paint(band.y, 0, 0, STYLE_FAINT, "no thread matches the filter; Esc clears it");
	return chosen;
}

static void draw_frame(int y, int x, const struct catalog *catalog, uint32_t frame)
{
	g_autofree char *text = table_frame(catalog, frame);
	bool own = catalog_frame(catalog, frame)->flags & FRAME_USER;
	paint(y, x, 0, own ? STYLE_PLAIN : STYLE_FAINT, text);
}

static void draw_stack(struct band band, const struct scene *scene, const struct top_row *row)
{
	const struct catalog *catalog = scene->catalog;
	g_autofree char *state =
		row ? table_state(row) : g_strdup("No thread keeps another waiting now");

	paint(band.y++, 0, 0, STYLE_STRONG, state);
	if (!row || band.y == band.end)
		return;
	if (row->native && band.y + 1 < band.end)
		draw_frame(band.y++, 2, catalog, row->native);
	if (!row->stack)
		paint(band.y, 2, 0, STYLE_FAINT, "no stack could be read");

	uint32_t site = catalog_site(catalog, row->stack);
	bool site_shown = false;
	for (uint32_t at = row->stack; at && band.y < band.end; band.y++) {
		uint32_t frame = catalog_stack(catalog, at)->frame;
		/* However deep a library has gone, the user's own line gets the last row. */
		if (band.y + 1 == band.end && !site_shown && frame != site)
			draw_frame(band.y, paint(band.y, 2, 4, STYLE_FAINT, "..."), catalog, site);
		else
			draw_frame(band.y, 2, catalog, frame);
		site_shown |= frame == site;
		at = catalog_stack(catalog, at)->caller;
	}
}

static void draw_blame(struct band band, const struct scene *scene)
{
	g_autoptr(GPtrArray) list = sums_ranked(scene->snapshot->blame);

	paint_format(band.y++, 0, 0, STYLE_STRONG, "%s in the last %d s",
	             list->len ? "Made others wait" : "No line made others wait", TOP_LATELY_S);
	for (size_t i = 0; i < list->len && band.y < band.end; i++, band.y++) {
		const struct sum *site = list->pdata[i];
		int x = paint_format(band.y, 0, 11, STYLE_WAITING, "%9s",
		                     format_duration(site->total).text);
		draw_frame(band.y, x, scene->catalog, site->key.ids[0]);
	}
}

static void draw_findings(struct band band, const struct top_snapshot *snapshot, bool advice)
{
	const GArray *list = snapshot->findings;

	if (list->len)
		paint(band.y++, 0, 0, STYLE_STRONG,
		      advice ? "Latest findings" : "Latest findings (f shows the advice)");
	else
		paint_format(band.y++, 0, 0, STYLE_STRONG, "No findings in the last %d s",
		             TOP_LATELY_S);
	for (int i = 0; i < (int)list->len && band.y < band.end; i++) {
		const struct recent_finding *finding =
			&g_array_index(list, struct recent_finding, i);
		int fair_end = band.y + MAX((band.end - band.y) / ((int)list->len - i), 1);
		int x = paint(band.y, 2, strlen(finding->kind) + 2, STYLE_FINDING, finding->kind);
		band.y = paint_wrapped(band.y, advice ? band.end : fair_end, x, STYLE_PLAIN,
		                       finding->text);
		if (advice)
			band.y =
				paint_wrapped(band.y, band.end, x, STYLE_HELD, finding->advice) + 1;
	}
}

static void draw_threads(struct band band, struct view *view, const struct scene *scene)
{
	g_autoptr(GPtrArray) rows = table_rows(scene->snapshot, &view->selection);
	int height = band.end - band.y;
	/* The panes keep their places as their contents change, and get what the table can spare.
	 */
	int spare = height - MAX((int)scene->snapshot->rows->len + 2, height / 3);
	int panes = height < 12 ? 0 : MAX(spare, MIN(height * 3 / 5, 18));
	int stack = band.end - panes, blame = stack + panes * 2 / 5;
	int findings = blame + panes * 3 / 10;

	const struct top_row *chosen =
		draw_table((struct band){ band.y, stack }, view, scene, rows);
	if (panes) {
		draw_stack((struct band){ stack, blame }, scene,
		           chosen ?: table_holder(scene->snapshot));
		draw_blame((struct band){ blame, findings }, scene);
		draw_findings((struct band){ findings, band.end }, scene->snapshot, false);
	}
}

static void draw_output(struct band band, const char *output)
{
	paint(band.y++, 0, 0, STYLE_BAR,
	      output ? "The program's latest output" : "The program's output does not come here");
	if (!output)
		return;

	g_autofree char *text = g_strchomp(g_strdelimit(g_strdup(output), "\t\r", ' '));
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	int count = g_strv_length(lines);
	for (int i = MAX(count - (band.end - band.y), 0); i < count; i++)
		paint(band.y++, 0, 0, STYLE_PLAIN, lines[i]);
}

static void draw_help(struct band band, const struct top_snapshot *snapshot)
{
	static const struct {
		const char *term, *meaning;
	} lines[] = {
		{ "h w", "sort by the share of time holding the GIL, or waiting for it" },
		{ "k l c r n", "sort by LOCK, LONGEST, CPU, RUNQ or name" },
		{ "/", "filter by name, PID or TID; Esc clears" },
		{ "arrows", "choose a thread and show its stack; Esc goes back to the holder" },
		{ "p, space", "pause the screen; recording goes on" },
		{ "s", "save the last seconds as a trace; when paused, those before the pause" },
		{ "f, o", "show the findings with advice, or the program's output" },
		{ "q", "leave; the program goes on" },
		{ "", "" },
		{ "HELD, WAIT", "share of the time holding a GIL, and waiting for one" },
		{ "LOCK", "share of the time waiting for a lock, a pool or a stopped world" },
		{ "LONGEST", "longest such wait in the last 10 s, one in progress included" },
		{ "CPU, RUNQ", "share of the time on a CPU, and ready to run but without one" },
		{ "STATE", "what the thread waits for now, and in brackets who has that" },
		{ "timeline", "a quarter second a column: green bars work, red shades wait" },
	};

	paint(band.y++, 0, 0, STYLE_BAR, "Keys and columns");
	for (size_t i = 0; i < G_N_ELEMENTS(lines) && band.y < band.end; i++) {
		if (!snapshot->gils && strstr(lines[i].meaning, "GIL"))
			continue;
		int x = paint(band.y, 1, 12, STYLE_STRONG, lines[i].term);
		band.y = MAX(paint_wrapped(band.y, band.end, x, STYLE_PLAIN, lines[i].meaning),
		             band.y + 1);
	}
}

static void draw_footer(int y, const struct view *view)
{
	if (view->typing)
		paint_format(y, 0, 0, STYLE_BAR, "Filter: %s_", view->typed->str);
	else
		paint(y, 0, 0, STYLE_BAR,
		      view->message
		              ?: "q quit  arrows choose  / filter  p pause  s save  f advice  o "
		                 "output  ? help");
}

static void draw_title(const struct view *view, const struct top_snapshot *snapshot)
{
	g_autofree char *summary = table_summary(snapshot);
	int x = paint(0, 0, 8, view->paused ? STYLE_FINDING : STYLE_STRONG,
	              view->paused ? "PAUSED" : "treadle");

	paint_format(0, x, 0, STYLE_PLAIN, "%s%s%s", summary, view->typed->len ? "  filter: " : "",
	             view->typed->str);
}

void screen_draw(struct view *view, const struct scene *scene)
{
	erase();
	if (COLS < MIN_COLUMNS || LINES < MIN_LINES) {
		paint_wrapped(0, LINES, 0, STYLE_PLAIN, "The window is too small.");
		refresh();
		return;
	}
	draw_title(view, scene->snapshot);
	struct band band = { draw_loops(draw_cpus(1, scene), scene->snapshot), LINES - 1 };
	if (view->page == PAGE_THREADS)
		draw_threads(band, view, scene);
	else if (view->page == PAGE_FINDINGS)
		draw_findings(band, scene->snapshot, true);
	else if (view->page == PAGE_OUTPUT)
		draw_output(band, scene->output);
	else
		draw_help(band, scene->snapshot);
	draw_footer(band.end, view);
	refresh();
}
