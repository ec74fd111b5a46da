/* The report's small timeline: a row of characters for each of the busiest threads. */
#include "base/text.h"
#include "output/report/parts.h"
#include "output/text/phrases.h"

enum {
	NAME_COLUMNS = 16,
	TIMELINE_COLUMNS = TERMINAL_COLUMNS - NAME_COLUMNS - 4,
};

struct zoom *report_zoom_create(const struct catalog *catalog, struct window window)
{
	enum {
		BLOCKS = 1 << 19
	};
	return zoom_create(catalog, window, (window.to - window.from) / TIMELINE_COLUMNS / 4,
	                   BLOCKS);
}

enum {
	MARK_HOLD,
	MARK_WAIT,
	MARK_BRIEF,
	MARK_GAP,
	MARK_NONE
};

static void print_mark(const struct report *report, int mark)
{
	static const char *const marks[][3] = {
		{ STYLE_GREEN, "#", "█" },  { STYLE_RED, "w", "░" }, { STYLE_DIM, ".", "·" },
		{ STYLE_YELLOW, "?", "?" }, { NULL, " ", " " },
	};
	terminal_styled(report->terminal, marks[mark][0], marks[mark][1 + g_get_charset(NULL)]);
}

static void add_shares(const struct report *report, const struct zoom_row *row, int lane,
                       double *shares)
{
	if (row)
		lane_shares(&row->lanes[lane],
		            (struct window){ report->analysis->start, report->analysis->end },
		            TIMELINE_COLUMNS, shares);
}

static void print_timeline_row(const struct report *report, const struct zoom *zoom, uint32_t id,
                               uint32_t gil)
{
	double held[TIMELINE_COLUMNS] = { 0 }, waiting[TIMELINE_COLUMNS] = { 0 },
	       lost[TIMELINE_COLUMNS] = { 0 };
	g_autofree char *label = thread_label(report, id);
	g_autofree char *name = terminal_fit(label, NAME_COLUMNS);

	add_shares(report, zoom_find(zoom, ROW_THREAD, id), gil ? LANE_HOLD : LANE_RUNNING, held);
	add_shares(report, zoom_find(zoom, ROW_THREAD, id), gil ? LANE_GIL : LANE_RUNNABLE,
	           waiting);
	if (!gil) {
		add_shares(report, zoom_find(zoom, ROW_THREAD, id), LANE_CPU_TIME, held);
		add_shares(report, zoom_find(zoom, ROW_THREAD, id), LANE_QUEUED, waiting);
	}
	add_shares(report, zoom_find(zoom, ROW_RESOURCE, gil), LANE_GAP, lost);
	add_shares(report, zoom_find(zoom, ROW_TRACE, 0), LANE_GAP, lost);
	fprintf(report->terminal->out, "  %s%*s|", name, (int)(NAME_COLUMNS - text_width(name)),
	        "");
	for (int i = 0; i < TIMELINE_COLUMNS; i++) {
		double most = MAX(held[i], waiting[i]);
		print_mark(report, lost[i] > 0       ? MARK_GAP
		                   : most >= 1 / 3.0 ? (held[i] < most ? MARK_WAIT : MARK_HOLD)
		                   : most > 0        ? MARK_BRIEF
		                                     : MARK_NONE);
	}
	fputs("|\n", report->terminal->out);
}

void report_timeline(const struct report *report, const struct zoom *zoom)
{
	const struct analysis *analysis = report->analysis;
	g_autofree char *no_gil = phrase_no_gil(analysis);
	guint rows = 0;
	bool python = false;

	for (guint i = 0; i < shown(report, report->threads->len, THREADS_SHOWN); i++) {
		uint32_t id = g_array_index(report->threads, uint32_t, i);
		/* A free-threaded build uses its GIL only while it starts and imports. */
		uint32_t gil = no_gil ? 0 : THREAD(id)->gil;
		python |= gil != 0;
		if (!(python ? gil != 0 : THREAD(id)->has_switches) ||
		    analysis->end == analysis->start)
			continue;
		if (!rows++)
			terminal_heading(report->terminal, "Timeline");
		print_timeline_row(report, zoom, id, gil);
	}
	if (!rows)
		return;
	fprintf(report->terminal->out, "%*s%-*s%*s\n%*s", NAME_COLUMNS + 3, "",
	        TIMELINE_COLUMNS / 2, phrase_amount(report->catalog, analysis->start).text,
	        TIMELINE_COLUMNS / 2, phrase_amount(report->catalog, analysis->end).text,
	        NAME_COLUMNS + 3, "");
	for (int mark = 0; mark < MARK_NONE; mark++) {
		static const char *const legends[][2] = { { "running", "holding" },
			                                  { "runnable", "waiting" },
			                                  { "briefly either", "briefly either" },
			                                  { "lost", "lost" } };
		print_mark(report, mark);
		fprintf(report->terminal->out, " %s%s", legends[mark][python],
		        mark == MARK_GAP ? "\n" : "   ");
	}
}
