/* The report's small timeline: a row of characters for each of the busiest threads. */
#include "output/report/timeline.h"

#include "base/text.h"
#include "output/report/parts.h"
#include "output/text/phrases.h"

enum {
	NAME_COLUMNS = 16,
	COLUMNS = TERMINAL_COLUMNS - NAME_COLUMNS - 4,
};

enum mark {
	MARK_HOLD,
	MARK_RUN,
	MARK_GIL,
	MARK_RUNNABLE,
	MARK_LOCK,
	MARK_OTHER,
	MARKS_OF_SPANS,
	MARK_BRIEF = MARKS_OF_SPANS,
	MARK_GAP,
	MARK_NONE,
};

static const struct {
	const char *style, *ascii, *glyph, *legend;
} marks[] = {
	[MARK_HOLD] = { STYLE_GREEN, "#", "█", "holding the GIL" },
	[MARK_RUN] = { STYLE_GREEN, "=", "▄", "running" },
	[MARK_GIL] = { STYLE_RED, "w", "░", "waiting for the GIL" },
	[MARK_RUNNABLE] = { STYLE_YELLOW, "c", "c", "waiting for a CPU" },
	[MARK_LOCK] = { STYLE_RED, "L", "L", "locked out or stopped" },
	[MARK_OTHER] = { NULL, "-", "-", "I/O or another thread" },
	[MARK_BRIEF] = { STYLE_DIM, ".", "·", "briefly active" },
	[MARK_GAP] = { STYLE_YELLOW, "?", "?", "lost" },
	[MARK_NONE] = { NULL, " ", " ", NULL },
};

struct strips {
	uint64_t start, width; /* of a column */
	/* By column, so that what is being added to lies together. Each is by thread and mark. */
	GArray *columns[COLUMNS];
	int latest;
	GArray *gaps;    /* of span */
	GArray *read_at; /* by thread: its last reading */
};

/* After those of the spans, a cell has the same two by the counters. */
enum {
	COUNTED_RUN = MARKS_OF_SPANS,
	COUNTED_RUNNABLE
};

struct cell {
	uint64_t ns[MARKS_OF_SPANS + 2];
};

struct strips *strips_create(struct window window)
{
	struct strips *strips = g_new0(struct strips, 1);

	strips->start = window.from;
	strips->width = (window.to - MIN(window.from, window.to)) / COLUMNS + 1;
	for (int column = 0; column < COLUMNS; column++)
		strips->columns[column] = id_array_new(struct cell);
	strips->gaps = id_array_new(struct span);
	strips->read_at = id_array_new(uint64_t);
	return strips;
}

void strips_destroy(struct strips *strips)
{
	for (int column = 0; column < COLUMNS; column++)
		g_array_unref(strips->columns[column]);
	g_array_unref(strips->gaps);
	g_array_unref(strips->read_at);
	g_free(strips);
}

static enum mark mark_of(const struct span *span)
{
	static const uint8_t one_more[SPAN_KINDS] = {
		[SPAN_HOLD] = MARK_HOLD + 1,     [SPAN_WAIT] = MARK_GIL + 1,
		[SPAN_RUN] = MARK_RUN + 1,       [SPAN_RUNNABLE] = MARK_RUNNABLE + 1,
		[SPAN_BLOCKED] = MARK_OTHER + 1,
	};

	if (span->flags & (SPAN_IDLE | SPAN_INNER) || !one_more[span->kind])
		return MARK_NONE;
	return span->state == STATE_LOCK || span->state == STATE_WORLD ? MARK_LOCK
	                                                               : one_more[span->kind] - 1;
}

#define CELL(column, thread) id_array_at(strips->columns[column], struct cell, thread)

static void add_across_columns(struct strips *strips, const struct span *span, int mark,
                               double share)
{
	for (uint64_t from = MAX(span->start, strips->start), to; from < span->end; from = to) {
		uint64_t column = (from - strips->start) / strips->width;
		if (column >= COLUMNS)
			return;
		to = MIN(span->end, strips->start + (column + 1) * strips->width);
		CELL(column, span->thread)->ns[mark] += (to - from) * share;
		strips->latest = column;
	}
}

void strips_add(void *context, const struct span *spans, size_t count)
{
	struct strips *strips = context;

	for (const struct span *span = spans; span < spans + count; span++) {
		uint64_t from = strips->start + strips->latest * strips->width;
		enum mark mark = mark_of(span);

		if (G_UNLIKELY(span->kind == SPAN_GAP))
			g_array_append_vals(strips->gaps, span, 1);
		else if (G_LIKELY(span->start >= from && span->end <= from + strips->width))
			CELL(strips->latest, span->thread)->ns[mark % MARKS_OF_SPANS] +=
				mark == MARK_NONE ? 0 : span->end - span->start;
		else if (mark != MARK_NONE)
			add_across_columns(strips, span, mark, 1);
	}
}

void strips_add_counters(void *context, const struct event *events, size_t count)
{
	struct strips *strips = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (G_LIKELY(event->kind != EVENT_CPU_TIME && event->kind != EVENT_RUNQUEUE_TIME))
			continue;

		uint64_t *read_at = id_array_at(strips->read_at, uint64_t, event->thread);
		struct span since = { *read_at ?: event->time - MIN(event->time, event->value),
			              event->time, .thread = event->thread };
		if (since.end > since.start)
			add_across_columns(
				strips, &since,
				event->kind == EVENT_CPU_TIME ? COUNTED_RUN : COUNTED_RUNNABLE,
				MIN((double)event->value / (since.end - since.start), 1));
		if (event->kind == EVENT_RUNQUEUE_TIME)
			*read_at = event->time;
	}
}

static bool is_lost(const struct strips *strips, int column, uint32_t gil)
{
	uint64_t from = strips->start + column * strips->width;

	for (guint i = 0; i < strips->gaps->len; i++) {
		const struct span *gap = &g_array_index(strips->gaps, struct span, i);
		if (gap->start < from + strips->width && gap->end > from &&
		    (!gap->resource || gap->resource == gil))
			return true;
	}
	return false;
}

static enum mark choose_mark(const struct strips *strips, struct cell cell, bool has_gil)
{
	enum mark most = MARK_HOLD;

	/* A free-threaded build uses its GIL only while it starts and imports. */
	if (!has_gil)
		cell.ns[MARK_HOLD] = cell.ns[MARK_GIL] = 0;
	/* A thread's last moments on a CPU are spread over the whole time since its last reading.
	 */
	if (cell.ns[COUNTED_RUN] + cell.ns[COUNTED_RUNNABLE] >= strips->width / 10) {
		cell.ns[MARK_RUN] = MAX(cell.ns[MARK_RUN], cell.ns[COUNTED_RUN]);
		cell.ns[MARK_RUNNABLE] = MAX(cell.ns[MARK_RUNNABLE], cell.ns[COUNTED_RUNNABLE]);
	}
	cell.ns[MARK_RUN] -= MIN(cell.ns[MARK_RUN], cell.ns[MARK_HOLD]);
	for (enum mark mark = MARK_HOLD; mark < MARKS_OF_SPANS; mark++)
		if (cell.ns[mark] > cell.ns[most])
			most = mark;
	return !cell.ns[most] ? MARK_NONE : cell.ns[most] < strips->width / 3 ? MARK_BRIEF : most;
}

static const char *glyph_of(enum mark mark)
{
	return g_get_charset(NULL) ? marks[mark].glyph : marks[mark].ascii;
}

static void print_row(const struct report *report, uint32_t id, const enum mark *row)
{
	g_autofree char *label = thread_label(report, id);
	g_autofree char *name = terminal_fit(label, NAME_COLUMNS);

	fprintf(report->terminal->out, "  %s%*s|", name, (int)(NAME_COLUMNS - text_width(name)),
	        "");
	for (int column = 0; column < COLUMNS; column++)
		terminal_styled(report->terminal, marks[row[column]].style, glyph_of(row[column]));
	fputs("|\n", report->terminal->out);
}

static void print_legend(const struct report *report, unsigned used)
{
	FILE *out = report->terminal->out;
	int listed = 0;

	fprintf(out, "%*s%-*s%*s", NAME_COLUMNS + 3, "", COLUMNS / 2,
	        phrase_amount(report->catalog, report->analysis->start).text, COLUMNS / 2,
	        phrase_amount(report->catalog, report->analysis->end).text);
	for (enum mark mark = MARK_HOLD; mark < MARK_NONE; mark++) {
		if (!(used >> mark & 1))
			continue;
		fputs(listed++ % 3 ? "   " : "\n  ", out);
		terminal_styled(report->terminal, marks[mark].style, glyph_of(mark));
		fprintf(out, " %s", marks[mark].legend);
	}
	fputc('\n', out);
}

void report_timeline(const struct report *report, const struct strips *strips)
{
	bool has_gil = analysis_has_gil(report->analysis);
	unsigned used = 0;

	for (guint i = 0; i < shown(report, report->threads->len, THREADS_SHOWN); i++) {
		uint32_t id = g_array_index(report->threads, uint32_t, i);
		enum mark row[COLUMNS];
		unsigned in_row = 0;

		for (int column = 0; column < COLUMNS; column++) {
			row[column] = is_lost(strips, column, THREAD(id)->gil)
			                      ? MARK_GAP
			                      : choose_mark(strips, *CELL(column, id), has_gil);
			in_row |= row[column] == MARK_NONE ? 0 : 1U << row[column];
		}
		if (!in_row)
			continue;
		if (!used)
			terminal_heading(report->terminal, "Timeline");
		used |= in_row;
		print_row(report, id, row);
	}
	if (used)
		print_legend(report, used);
}
