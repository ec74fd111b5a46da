/*
 * The lines of a gil-log, sifted from the program's own output.
 *
 * The interpreter logs through C's buffer and the program prints through Python's. Both end up in
 * one file, so output lands before a log line and, when C's buffer fills, in the middle of one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* treadle's own logs mark a gap with this and the number of events lost. */
#define GIL_GAP_LINE "# a gap ends here; events lost = "

enum gil_verb {
	GIL_TAKE,
	GIL_DROP,
	GIL_BUSY,
	GIL_TORN, /* the start of a line whose rest was not found, or a marked gap */
};

struct gil_line {
	enum gil_verb verb;
	uint64_t number; /* in the file, from 1 */
	int64_t thread, tick;
	int64_t interval; /* 0 when the line has none */
	uint32_t lost;    /* the lines that a torn one stands for */
	bool spliced;     /* joined from two pieces */
};

struct gil_line_reader {
	/* Returns false to stop reading. */
	bool (*accept)(void *context, const struct gil_line *line);
	/* Whether a line that was dug out of other text fits what came before it. */
	bool (*is_plausible)(void *context, const struct gil_line *line);
	void *context;
};

/* Reads to the end, or gives up on a file whose first 256 MB hold no log line. */
void gil_lines_read(FILE *log, const struct gil_line_reader *reader);
